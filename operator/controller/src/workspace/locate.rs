//! Finds the account that holds a Workspace's VM, or that is to.

use std::sync::Arc;
use std::time::Duration;

use sandyard_api::conditions::Verdict;
use sandyard_api::provider::ProviderPhase;
use sandyard_api::record::VmRecord;
use sandyard_api::{Environment, Provider, Reason, Workspace};
use sandyard_providers::Role;

use crate::cluster::Stored;
use crate::context::Context;
use crate::environment;
use crate::inventory::{Account, Entry, Owner};
use crate::provider::{admits, is_retired, listed_account, reach};

/// How long a new Workspace waits for another Provider's first list, which might show its old VM.
/// It is bounded, because one dead vendor must not hold up the rest.
const FIRST_LIST_PATIENCE: Duration = Duration::from_secs(10);

pub struct Site {
    pub provider: Arc<Provider>,
    pub account: Arc<Account>,
    /// The recorded VM, or one that an earlier Workspace of this name left.
    pub listed: Option<Entry>,
    /// Providers at which an earlier VM could be, had they only been listed.
    pub unchecked: Vec<String>,
}

pub fn locate(
    cx: &Context,
    workspace: &Workspace,
    environment: Option<&Environment>,
    record: Option<&VmRecord>,
) -> Result<Site, Verdict> {
    let owner = Owner::new(Role::Workspace, workspace.ns(), workspace.name_str());
    if let Some(record) = record {
        let (provider, account) = reach(cx, record, &owner)?;
        let listed = record.id.as_ref().and_then(|id| account.inventory.find(&owner, id));
        return Ok(Site { provider, account, listed, unchecked: Vec::new() });
    }

    let home = environment::provider(cx, environment.ok_or_else(|| no_environment(workspace))?)?;
    admits(cx, &home, workspace.ns())?;
    let mut best = site(cx, home.clone(), &owner)?;
    // The Environment may have named another Provider when the VM was made.
    let is_sibling = |other: &Provider| {
        other.spec.installation_id == home.spec.installation_id
            && other.name_str() != home.name_str()
            && !is_retired(other)
    };
    for sibling in cx
        .providers
        .filter(is_sibling)
        .into_iter()
        .filter(|other| admits(cx, other, workspace.ns()).is_ok())
    {
        match site(cx, sibling.clone(), &owner) {
            Ok(site) if number(&site) > number(&best) => best = site,
            Err(verdict) if is_worth_waiting_for(cx, &sibling) => {
                return Err(Verdict { reason: Reason::Connecting, ..verdict });
            }
            // Unless its status shows that it was listed once, and held no orphan.
            Err(_)
                if sibling
                    .status
                    .as_ref()
                    .and_then(|status| status.vms)
                    .is_none_or(|vms| vms.orphans > 0) =>
            {
                best.unchecked.push(sibling.name_str().to_owned());
            }
            Ok(_) | Err(_) => {}
        }
    }
    Ok(best)
}

fn site(cx: &Context, provider: Arc<Provider>, owner: &Owner) -> Result<Site, Verdict> {
    let account = listed_account(cx, &provider)?;
    let listed = account.inventory.owned_by(owner).into_iter().max_by_key(|entry| entry.number);
    Ok(Site { provider, account, listed, unchecked: Vec::new() })
}

fn number(site: &Site) -> Option<u32> {
    site.listed.as_ref().map(|entry| entry.number)
}

fn is_worth_waiting_for(cx: &Context, provider: &Provider) -> bool {
    // A new Provider may lack its Secret for a moment. One that was failing before a restart still is.
    let was_failing = provider
        .status
        .as_ref()
        .is_some_and(|status| status.phase == Some(ProviderPhase::Unavailable));
    let since = if was_failing { provider.created() } else { provider.created().max(cx.started) };
    cx.now() < since + FIRST_LIST_PATIENCE
}

pub fn no_environment(workspace: &Workspace) -> Verdict {
    let name = &workspace.spec.environment_ref.name;
    Verdict::new(
        Reason::EnvironmentNotFound,
        format!("Environment {name} does not exist in this namespace. Apply it."),
    )
}
