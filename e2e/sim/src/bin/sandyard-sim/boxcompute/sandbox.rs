//! A sandbox: what is kept about it beside the core's VM, how it reads, and how it comes up.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use futures::StreamExt;
use sandyard_sim::VmState;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::{ApiError, Result};
use crate::cloud::clock::{self, Millis};
use crate::cloud::{Account, Cloud, Fleet, Locked, Spec, Stop, Vm};
use crate::guest::{Exec, Guest};

pub const IDLE_STOP: Duration = Duration::from_mins(30);
pub const TEAM: &str = "account";

/// Takes away what an earlier boot left outside `/workspace`. A guest has one user, so that there
/// is no root shows as a folder that it may not write to.
const AS_NEW: &str = "find /home /root /tmp /var/tmp -mindepth 1 -delete; chmod 555 /var/lib";

#[derive(Clone)]
pub struct Details {
    pub workspace: String,
    pub name: String,
    pub size: Size,
    pub auto_resume: bool,
    pub phase: Phase,
    pub was_used: bool,
    pub preview: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    #[default]
    Small,
    Large,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Pending,
    /// It is whatever the core's VM is.
    Provisioned,
    Expired,
}

pub fn account() -> Account {
    Account { team: TEAM.to_owned(), project: String::new() }
}

pub fn find<'a>(fleet: &'a Fleet, id: &str) -> Result<&'a Vm> {
    Ok(fleet.named(&account(), id)?)
}

pub fn details(vm: &Vm) -> &Details {
    vm.extra.get().expect("a sandbox is made with its details")
}

/// Here and below, `vm` is the core's id.
pub fn details_mut<'a>(fleet: &'a mut Fleet, vm: &str) -> Result<&'a mut Details> {
    Ok(fleet.vm_mut(vm)?.extra.get_mut().expect("a sandbox is made with its details"))
}

pub fn last_used(vm: &Vm) -> Millis {
    vm.session().deadline().saturating_sub(clock::millis(IDLE_STOP))
}

pub fn view(vm: &Vm) -> Value {
    let details = details(vm);
    let state = match (details.phase, vm.session().state) {
        (Phase::Pending, _) => "pending",
        (Phase::Expired, _) => "expired",
        (_, VmState::Stopped) => "cold",
        _ => "running",
    };
    let mut view = json!({
        "id": vm.name,
        "workspaceId": details.workspace,
        "name": details.name,
        "state": state,
        "vmSandbox": true,
        "blockNetwork": false,
        "size": details.size,
        "createdAt": vm.created_at,
        "lastUsedAt": details.was_used.then(|| last_used(vm)),
    });
    if !vm.spec.tags.is_empty() {
        view["metadata"] = json!(vm.spec.tags);
    }
    view
}

/// Cuts the connections through the last one.
pub fn set_preview(fleet: &mut Locked, vm: &str, preview: Option<(String, u16)>) -> Result<()> {
    let (id, port) = preview.unzip();
    details_mut(fleet, vm)?.preview = id;
    let spec = Spec { ports: Vec::from_iter(port), ..Spec::clone(&fleet.vm(vm)?.spec) };
    Ok(fleet.update(vm, spec)?)
}

/// Takes a new or a cold sandbox through `pending`.
pub async fn bring_up(cloud: &'static Cloud, vm: String) -> Result<()> {
    cloud.resume(&vm).await?;
    let session = cloud.lock().vm(&vm)?.session().id.clone();
    let (guest, cwd) = cloud.enter(TEAM, &session).await?;
    let args = vec!["-c".to_owned(), AS_NEW.to_owned()];
    let exec = Exec { program: "/bin/sh".to_owned(), args, env: Default::default(), cwd };
    guest.run(exec).await?.events.count().await;

    let mut fleet = cloud.lock();
    set_preview(&mut fleet, &vm, None)?;
    let details = details_mut(&mut fleet, &vm)?;
    (details.phase, details.was_used) = (Phase::Provisioned, true);
    Ok(fleet.lease(&vm, IDLE_STOP)?)
}

pub fn expire(fleet: &mut Locked, vm: &str) -> Result<()> {
    details_mut(fleet, vm)?.phase = Phase::Expired;
    fleet.stop(vm, Stop::Plain);
    Ok(())
}

/// Counts as use, and wakes the sandbox unless it was made not to. Gives its session and its guest.
pub async fn enter(cloud: &'static Cloud, id: &str) -> Result<(String, Arc<Guest>)> {
    let (vm, wakes) = {
        let fleet = cloud.lock();
        let vm = find(&fleet, id)?;
        if details(vm).phase != Phase::Provisioned {
            return Err(ApiError::of(StatusCode::SERVICE_UNAVAILABLE));
        }
        (vm.id.clone(), details(vm).auto_resume && vm.session().state != VmState::Running)
    };
    if wakes {
        bring_up(cloud, vm.clone()).await?;
    }
    let session = {
        let mut fleet = cloud.lock();
        let session = fleet.vm(&vm)?.session().id.clone();
        fleet.running(TEAM, &session)?;
        fleet.lease(&vm, IDLE_STOP)?;
        session
    };
    let (guest, _) = cloud.enter(TEAM, &session).await?;
    Ok((session, guest))
}
