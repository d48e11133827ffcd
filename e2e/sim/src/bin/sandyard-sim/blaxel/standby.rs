//! A sandbox that nothing holds up goes into standby, and any call inside brings it back.

use std::time::Duration;

use axum::http::StatusCode;
use sandyard_sim::VmState;

use super::error::{ApiError, Result};
use super::gate::At;
use super::record::{named, record, status};
use crate::cloud::{AtDeadline, Cloud, Locked, Spec, clock};

pub const DELAY: Duration = Duration::from_secs(15);

/// Passes the gateway, and gives the sandbox's id.
pub async fn enter(cloud: &'static Cloud, at: &At) -> Result<String> {
    let id = {
        let fleet = cloud.lock();
        let missing = |_| ApiError::of_gateway(StatusCode::NOT_FOUND, "WORKLOAD_NOT_FOUND");
        let vm = named(&fleet, at).map_err(missing)?;
        // It is deployed before it can be reached.
        if status(vm) != "DEPLOYED" || clock::now() < vm.boot.ready_at {
            return Err(ApiError::unavailable());
        }
        vm.id.clone()
    };
    cloud.thaw(&id).await?;
    rearm(&mut cloud.lock(), &id)?;
    Ok(id)
}

/// Counts the delay afresh, unless a process holds the sandbox up.
pub fn rearm(fleet: &mut Locked, id: &str) -> Result<()> {
    let vm = fleet.vm_mut(id)?;
    if vm.session().state != VmState::Running {
        return Ok(());
    }
    let is_held = record(vm).processes.iter().any(|it| it.asked.keep_alive && it.runs());
    let at_deadline = if is_held { AtDeadline::Nothing } else { AtDeadline::Pause };
    vm.spec = Spec { at_deadline, ..Spec::clone(&vm.spec) }.into();
    vm.session_mut().started_at = clock::now();
    Ok(fleet.lease(id, DELAY)?)
}
