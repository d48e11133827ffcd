//! What Blaxel keeps about a sandbox beyond the core's record, and how it shows one.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use sandyard_sim::VmState;
use serde_json::{Value, json};

use super::GATEWAY;
use super::error::Result;
use super::files::Upload;
use super::gate::At;
use super::processes::Process;
use crate::cloud::clock::{self, Millis};
use crate::cloud::{Cloud, Fleet, Vm};

#[derive(Clone, Default)]
pub struct Record {
    /// Both as they were last sent.
    pub metadata: Value,
    pub spec: Value,
    /// How long after its creation it is deployed.
    pub deploy_time: Duration,
    pub unarchiving: bool,
    /// The port of each, by name.
    pub previews: BTreeMap<String, u16>,
    /// Of this boot, oldest first.
    pub processes: Vec<Process>,
    pub uploads: BTreeMap<String, Upload>,
}

pub fn record(vm: &Vm) -> &Record {
    vm.extra.get().expect("every sandbox is made with a record")
}

pub fn record_mut(vm: &mut Vm) -> &mut Record {
    vm.extra.get_or_insert_default()
}

pub fn named<'a>(fleet: &'a Fleet, at: &At) -> Result<&'a Vm> {
    Ok(fleet.named(&at.account(), &at.name)?)
}

pub fn status(vm: &Vm) -> &'static str {
    let deployed_at = vm.created_at + clock::millis(record(vm).deploy_time);
    match vm.session().state {
        _ if record(vm).unarchiving => "UNARCHIVING",
        _ if clock::now() < deployed_at => "DEPLOYING",
        VmState::Running | VmState::Paused => "DEPLOYED",
        VmState::Stopping | VmState::Snapshotting => "ARCHIVING",
        VmState::Stopped => "ARCHIVED",
    }
}

pub fn expires_at(cloud: &Cloud, vm: &Vm) -> Option<Millis> {
    Some(vm.created_at.saturating_add(clock::millis(cloud.switches().forced_expiry?)))
}

pub fn show(cloud: &Cloud, vm: &Vm) -> Value {
    let (record, status) = (record(vm), status(vm));
    let mut sandbox = json!({
        "metadata": record.metadata,
        "spec": record.spec,
        "status": status,
        "lastUsedAt": time(vm.session().updated_at),
        "events": [],
    });
    let metadata = &mut sandbox["metadata"];
    metadata["url"] = json!(format!("{}{GATEWAY}/{}", cloud.origin, vm.name));
    metadata["workspace"] = json!(vm.account.team);
    metadata["createdAt"] = time(vm.created_at);
    if status == "DEPLOYED" {
        let is_awake = vm.session().state == VmState::Running;
        sandbox["state"] = json!(if is_awake { "RUNNING" } else { "STANDBY" });
    }
    if let Some(end) = expires_at(cloud, vm) {
        sandbox["expiresIn"] = json!(end.saturating_sub(clock::now()) / 1000);
    }
    sandbox
}

pub fn time(instant: Millis) -> Value {
    json!(humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(instant)).to_string())
}
