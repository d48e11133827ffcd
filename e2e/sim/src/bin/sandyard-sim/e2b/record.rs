//! A sandbox is one of the core's VMs, whose name is its id. A pause without memory is a stop.

use axum::http::StatusCode;
use jiff::Timestamp;
use sandyard_sim::VmState;
use serde_json::{Value, json};

use super::error::{ApiError, Result};
use super::network::Network;
use crate::cloud::clock::Millis;
use crate::cloud::{Account, AtDeadline, Fleet, Vm};

pub const TEAM: &str = "acme";
const ENVD_VERSION: &str = "0.6.13";

/// What the core does not keep.
#[derive(Clone)]
pub struct Sandbox {
    pub token: String,
    pub network: Network,
    pub is_being_snapshotted: bool,
}

impl Sandbox {
    pub fn of(vm: &Vm) -> &Self {
        vm.extra.get().expect("it was put there at creation")
    }

    pub fn of_mut(vm: &mut Vm) -> &mut Self {
        vm.extra.get_mut().expect("it was put there at creation")
    }
}

pub fn account() -> Account {
    Account { team: TEAM.into(), project: String::new() }
}

/// Whatever follows a hyphen once named a node, and is ignored.
pub fn find<'a>(fleet: &'a Fleet, id: &str) -> Result<&'a Vm> {
    Ok(fleet.named(&account(), id.split('-').next().unwrap_or_default())?)
}

/// The core's id for a sandbox that runs and is in no transition.
pub fn steady(fleet: &Fleet, id: &str) -> Result<String> {
    let vm = find(fleet, id)?;
    match vm.session().state {
        VmState::Running if !Sandbox::of(vm).is_being_snapshotted => Ok(vm.id.clone()),
        VmState::Paused | VmState::Stopped => Err(ApiError::no_sandbox()),
        _ => Err(ApiError::new(StatusCode::CONFLICT, "Sandbox is changing state")),
    }
}

/// One that is still being paused already reads as paused.
pub fn state(vm: &Vm) -> &'static str {
    if vm.session().state == VmState::Running { "running" } else { "paused" }
}

/// The answer to a create or a connect.
pub fn started(vm: &Vm) -> Value {
    let mut started = identity(vm);
    started["envdAccessToken"] = json!(Sandbox::of(vm).token);
    started["domain"] = Value::Null;
    started
}

pub fn listed(vm: &Vm) -> Value {
    let session = vm.session();
    let runs = session.state == VmState::Running;
    let mut listed = identity(vm);
    listed["state"] = json!(state(vm));
    listed["startedAt"] = time(session.started_at);
    listed["endAt"] = time(if runs { session.deadline() } else { session.updated_at });
    listed["cpuCount"] = json!(vm.spec.vcpus);
    listed["memoryMB"] = json!(2048);
    listed["diskSizeMB"] = json!(10_240);
    listed["metadata"] = json!(vm.spec.tags);
    listed
}

/// The rules come back whole, with the values of their headers.
pub fn detail(vm: &Vm) -> Value {
    let Sandbox { token, network, .. } = Sandbox::of(vm);
    let on_timeout = if vm.spec.at_deadline == AtDeadline::Delete { "kill" } else { "pause" };
    let mut detail = listed(vm);
    detail["envdAccessToken"] = json!(token);
    detail["network"] = json!(network);
    detail["lifecycle"] = json!({"onTimeout": on_timeout, "autoResume": vm.spec.wakes_on_traffic});
    detail
}

fn identity(vm: &Vm) -> Value {
    json!({
        "sandboxID": vm.name,
        "templateID": hex::encode(&vm.spec.image),
        "alias": vm.spec.image,
        "clientID": "6532622b",
        "envdVersion": ENVD_VERSION,
    })
}

fn time(instant: Millis) -> Value {
    json!(Timestamp::from_millisecond(instant as i64).unwrap_or(Timestamp::MAX))
}
