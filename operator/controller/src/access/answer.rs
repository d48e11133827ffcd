//! Looks at the VM, without waking it, and mints the grant. An error that is not `Stalled` means "not yet".

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use sandyard_api::conditions::{Summarized, Summary, Verdict};
use sandyard_api::record::{Standing, VmRecord, VmState};
use sandyard_api::workspace::{Power, WorkspacePhase};
use sandyard_api::{AccessRequest, GoldenImage, Health, Reason, Workspace};
use sandyard_protocol::grant::{Grant, Recipient};
use sandyard_protocol::launch::PREVIEW_PORTS;
use sandyard_protocol::token::Claims;
use sandyard_protocol::{scope, services, terminal};
use sandyard_providers::{Role, State, Vm};
use secrecy::ExposeSecret;

use crate::cluster::Stored;
use crate::context::Context;
use crate::machine::{Identity, vendor_trouble};
use crate::{provider, workspace};

pub struct Answer {
    pub url: Option<String>,
    /// Only a Workspace runs or sleeps.
    pub running: Option<bool>,
    pub sealed: String,
    pub expires_at: Timestamp,
}

impl Answer {
    fn new(recipient: &Recipient, grant: Grant, running: Option<bool>) -> Self {
        let expires_at = Timestamp::UNIX_EPOCH + Duration::from_secs(grant.expires_at);
        Self { sealed: recipient.seal(&grant), url: grant.url, running, expires_at }
    }
}

pub async fn answer(
    cx: &Context,
    request: &AccessRequest,
    workspace: &Workspace,
    ttl: Duration,
) -> Result<Answer, Verdict> {
    let recipient = recipient(request)?;
    let wake = request.spec.wake == Some(true);
    let record = provisioned(workspace)?;
    let previews = preview_ports(cx, request, workspace)?;
    let owner = Identity::new(workspace, Role::Workspace, 1).owner();
    if !previews.is_empty()
        && !provider::reach(cx, record, &owner)?.1.vendor.capabilities().previews
    {
        return Err(no_previews(&record.provider));
    }
    let (vm, running) = look(cx, workspace, record).await?;
    if wake && !running {
        may_wake(workspace)?;
        return Err(not_yet(workspace, Reason::Waking, "Waking"));
    }

    let claims = |scopes: &[&str]| {
        Claims::new(workspace.uid_str(), request.uid_str(), scopes, SystemTime::now(), ttl)
    };
    let mint = |claims: &Claims| cx.agents.mint(claims).expose_secret().to_owned();
    let mut links = BTreeMap::new();
    if let Some(url) =
        vm.url().filter(|_| request.spec.scopes.iter().any(|asked| asked == scope::TERMINAL))
    {
        links.insert(
            scope::TERMINAL.to_owned(),
            format!("{url}{}#token={}", terminal::PAGE, mint(&claims(&[scope::TERMINAL]))),
        );
    }
    for (scope, url) in
        previews.into_iter().filter_map(|(scope, port)| Some((scope, vm.routes.get(&port)?)))
    {
        links.insert(
            scope.to_owned(),
            format!("{url}{}?token={}", services::PREVIEW_LINK, mint(&claims(&[scope]))),
        );
    }
    let all = claims(&request.spec.scopes.iter().map(String::as_str).collect::<Vec<_>>());
    let grant = Grant { url: vm.url().cloned(), token: mint(&all), links, expires_at: all.exp };
    Ok(Answer::new(&recipient, grant, Some(running)))
}

/// One token serves for all its builders and trials, which come and go, so it has no address.
pub fn for_golden(
    cx: &Context,
    request: &AccessRequest,
    golden: &GoldenImage,
    ttl: Duration,
) -> Result<Answer, Verdict> {
    let claims =
        Claims::new(golden.uid_str(), request.uid_str(), &[scope::LOG], SystemTime::now(), ttl);
    let token = cx.agents.mint(&claims).expose_secret().to_owned();
    let grant = Grant { url: None, token, links: BTreeMap::new(), expires_at: claims.exp };
    Ok(Answer::new(&recipient(request)?, grant, None))
}

fn recipient(request: &AccessRequest) -> Result<Recipient, Verdict> {
    Recipient::parse(&request.spec.public_key).map_err(|error| {
        let message = format!("spec.publicKey is {error}. Generate one with libsodium.");
        Verdict::new(Reason::InvalidData, message)
    })
}

/// The record of a VM that has been served, as stored.
fn provisioned(workspace: &Workspace) -> Result<&VmRecord, Verdict> {
    let phase = workspace.status.as_ref().and_then(|status| status.phase);
    let record = workspace::record(workspace)
        .filter(|record| record.standing.is_some_and(Standing::holds_work));
    match (record, current_verdict(workspace)) {
        (_, Some(verdict)) if phase == Some(WorkspacePhase::Failed) => Err(verdict),
        (Some(record), _) => Ok(record),
        (None, _) => may_wake(workspace).and(Err(not_yet(
            workspace,
            Reason::Provisioning,
            "Waiting for the first boot of",
        ))),
    }
}

fn may_wake(workspace: &Workspace) -> Result<(), Verdict> {
    let why = match (workspace.spec.power, workspace.spec.suspend) {
        (_, Some(true)) => "is suspended. Unset spec.suspend.",
        (Some(Power::Stopped), _) => "has power: Stopped. Set it to OnDemand or Running.",
        _ => return Ok(()),
    };
    Err(Verdict::new(Reason::KeptStopped, format!("Workspace {} {why}", workspace.name_str())))
}

/// The Workspace's own trouble, if it has any, or else that we wait for it.
fn not_yet(workspace: &Workspace, reason: Reason, doing: &str) -> Verdict {
    let trouble = current_verdict(workspace).filter(|verdict| verdict.reason.is_trouble());
    trouble.unwrap_or_else(|| {
        Verdict::new(reason, format!("{doing} Workspace {}", workspace.name_str()))
    })
}

fn no_previews(provider: &str) -> Verdict {
    let cure = "Ask for the scope tunnel, or run `kubectl sandyard open`.";
    let message =
        format!("Provider {provider} gives a VM one address, so it has no previews. {cure}");
    Verdict::new(Reason::Unsupported, message)
}

fn current_verdict(workspace: &Workspace) -> Option<Verdict> {
    workspace.current_summary().and_then(Summary::verdict)
}

/// The guest port for each preview scope.
fn preview_ports<'a>(
    cx: &Context,
    request: &'a AccessRequest,
    workspace: &Workspace,
) -> Result<Vec<(&'a str, u16)>, Verdict> {
    let environment = cx.environments.get(workspace.ns(), &workspace.spec.environment_ref.name);
    let services = environment.iter().flat_map(|environment| &environment.spec.services);
    let ports: Vec<_> =
        services.filter(|service| service.port.is_some()).zip(PREVIEW_PORTS).collect();
    let asked = request
        .spec
        .scopes
        .iter()
        .filter_map(|scope| Some((scope, scope.strip_prefix(scope::PREVIEW_PREFIX)?)));
    let port_for = |(scope, name): (&'a String, &str)| match ports
        .iter()
        .find(|(service, _)| service.name == name)
    {
        Some((_, port)) => Ok((scope.as_str(), *port)),
        None => {
            let message = format!(
                "Environment {} has no service {name} with a port.",
                workspace.spec.environment_ref.name
            );
            Err(Verdict::new(Reason::ServiceNotFound, message))
        }
    };
    asked.map(port_for).collect()
}

/// The VM as it is now, and whether it can be used. An address in status may be stale, and on
/// Docker it may even be another VM's.
async fn look(
    cx: &Context,
    workspace: &Workspace,
    record: &VmRecord,
) -> Result<(Vm, bool), Verdict> {
    let identity = Identity::new(workspace, Role::Workspace, 1);
    let (owner, id) = (identity.owner(), record.id.as_deref().unwrap_or_default());
    let (provider, account) = provider::reach(cx, record, &owner)?;
    provider::admits(cx, &provider, workspace.ns())?;
    let vm = account
        .vendor
        .observe(id)
        .await
        .map_err(|error| vendor_trouble(&account.provider, &error))?;
    let mut vm =
        vm.filter(|vm| vm.tags.as_ref().is_some_and(|tags| identity.is_named_by(tags, &account)));
    vm.iter_mut()
        .for_each(|vm| crate::machine::complete(vm, record, &account.vendor.capabilities()));
    let boot_is_over = record.booted
        || current_verdict(workspace)
            .is_some_and(|verdict| verdict.reason.health() == Health::Stalled);
    match vm {
        Some(vm)
            if matches!(vm.state, State::Stopped | State::Stopping | State::Paused)
                && !record.booted =>
        {
            return Ok((vm, false));
        }
        Some(vm)
            if vm.state == State::Running
                && vm.boot == record.boot
                && record.state != Some(VmState::Stopping)
                && boot_is_over
                && is_serving(cx, workspace, &vm).await =>
        {
            return Ok((vm, true));
        }
        _ => {}
    }
    // If it is not as its status says, take away the inventory's word, so that its controller looks.
    if record.booted {
        account.inventory.note(&owner, id, None);
        cx.workspaces.visit(workspace);
    }
    Err(not_yet(workspace, Reason::Provisioning, "Waiting for the agent of"))
}

async fn is_serving(cx: &Context, workspace: &Workspace, vm: &Vm) -> bool {
    let Some(agent) = vm.url().and_then(|url| cx.agents.client(url).ok()) else { return false };
    let trust = cx.agents.trust(workspace.uid_str()).fingerprint();
    agent.health().await.is_ok_and(|health| health.trust == trust && health.generation > 0)
}
