//! Reading, stopping and changing a session. None of these wakes a sandbox.

use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use sandyard_sim::VmState;
use serde::Deserialize;

use super::Sim;
use super::error::{Result, require};
use super::extract::{Body, InSession};
use super::policy::Policy;
use super::wire::{self, Answer};
use crate::cloud::Stop;

pub async fn get(State(cloud): Sim, at: InSession) -> Result<Response> {
    let fleet = cloud.lock();
    let (vm, session) = fleet.session(&at.team, &at.session)?;
    Ok(Answer { routes: Some(wire::routes(cloud, vm)), ..Answer::session(vm, session) }.send())
}

/// Answers while the session is still `stopping`, and with the snapshot from before.
pub async fn stop(State(cloud): Sim, at: InSession) -> Result<Response> {
    let mut fleet = cloud.lock();
    if fleet.session(&at.team, &at.session)?.1.state != VmState::Stopped {
        let id = fleet.running(&at.team, &at.session)?.id.clone();
        fleet.stop(&id, Stop::Plain);
    }
    let (vm, session) = fleet.session(&at.team, &at.session)?;
    let snapshot = vm.current_snapshot.as_ref().map(|id| fleet.snapshot(&at.team, id));
    let snapshot = snapshot.transpose()?.map(Into::into);
    Ok(Answer { sandbox: Some(vm.into()), snapshot, ..Answer::session(vm, session) }.send())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Extension {
    duration: u64,
}

pub async fn extend(
    State(cloud): Sim,
    at: InSession,
    Body(Extension { duration }): Body<Extension>,
) -> Result<Response> {
    require(duration >= 1000, "`duration` must be at least 1000")?;
    let mut fleet = cloud.lock();
    let id = fleet.running(&at.team, &at.session)?.id.clone();
    fleet.extend(&id, Duration::from_millis(duration))?;
    let vm = fleet.vm(&id)?;
    Ok(Answer::session(vm, vm.session()).send())
}

/// Changes this session only. The next one has the sandbox's policy again.
pub async fn set_policy(
    State(cloud): Sim,
    at: InSession,
    Body(policy): Body<Policy>,
) -> Result<Response> {
    let mut fleet = cloud.lock();
    let id = fleet.running(&at.team, &at.session)?.id.clone();
    let vm = fleet.vm_mut(&id)?;
    vm.session_mut().firewall = policy.into_firewall()?;
    Ok(Answer::session(vm, vm.session()).send())
}
