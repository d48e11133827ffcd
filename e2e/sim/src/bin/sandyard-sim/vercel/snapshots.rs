//! Taking, reading and deleting snapshots.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;

use super::Sim;
use super::error::{ApiError, Result};
use super::extract::{Body, InSession};
use super::gate::Team;
use super::wire::Answer;
use crate::cloud::{Fleet, Stop};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    expiration: Option<u64>,
}

/// Ends the session, and answers when that is over.
pub async fn take(
    State(cloud): Sim,
    at: InSession,
    Body(request): Body<Request>,
) -> Result<(StatusCode, Response)> {
    let settled = {
        let mut fleet = cloud.lock();
        let vm = fleet.running(&at.team, &at.session)?;
        let (id, settled) = (vm.id.clone(), vm.boot.settled.clone());
        let expiration = request.expiration.map(Duration::from_millis);
        fleet.stop(&id, Stop::Snapshot { expiration });
        settled
    };
    settled.cancelled().await;
    let fleet = cloud.lock();
    let (vm, session) = fleet.session(&at.team, &at.session)?;
    let id = session.snapshot.as_ref().ok_or(ApiError::of(StatusCode::INTERNAL_SERVER_ERROR))?;
    let snapshot = Some(fleet.snapshot(&at.team, id)?.into());
    Ok((StatusCode::CREATED, Answer { snapshot, ..Answer::session(vm, session) }.send()))
}

pub async fn get(State(cloud): Sim, Team(team): Team, Path(id): Path<String>) -> Result<Response> {
    answer(&cloud.lock(), &team, &id)
}

pub async fn delete(
    State(cloud): Sim,
    Team(team): Team,
    Path(id): Path<String>,
) -> Result<Response> {
    let mut fleet = cloud.lock();
    fleet.delete_snapshot(&team, &id)?;
    answer(&fleet, &team, &id)
}

fn answer(fleet: &Fleet, team: &str, id: &str) -> Result<Response> {
    Ok(Answer { snapshot: Some(fleet.snapshot(team, id)?.into()), ..Answer::default() }.send())
}
