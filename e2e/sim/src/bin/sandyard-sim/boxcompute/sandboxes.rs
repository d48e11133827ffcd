//! Creating, reading, starting, stopping and deleting sandboxes.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use sandyard_sim::VmState;
use serde::Deserialize;
use serde_json::{Value, json};

use super::books::Books;
use super::error::{ApiError, Result};
use super::extract::{Body, WORKSPACE};
use super::random_id;
use super::sandbox::{self, Details, IDLE_STOP, Phase, Size, details, find, view};
use crate::cloud::{Cloud, Retention, Source, Spec, Stop, Vm, clock};
use crate::table::Sim;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewSandbox {
    workspace_id: String,
    name: Option<String>,
    #[serde(default)]
    size: Size,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    auto_resume: Option<bool>,
}

#[derive(Deserialize)]
pub struct Empty {}

pub async fn create(
    State(cloud): Sim,
    Extension(books): Extension<Arc<Books>>,
    headers: HeaderMap,
    Body(new): Body<NewSandbox>,
) -> Result<(StatusCode, Json<Value>)> {
    if !books.has_workspace(&new.workspace_id) {
        return Err(ApiError::of(StatusCode::NOT_FOUND));
    }
    let (mut sandbox, is_replay) =
        books.once(&headers, format!("{new:?}"), || accept(cloud, new))?;
    let id = sandbox["id"].as_str().unwrap_or_default();
    let status = match find(&cloud.lock(), id).map(|vm| details(vm).phase) {
        _ if !is_replay => StatusCode::ACCEPTED,
        Ok(Phase::Pending) => StatusCode::ACCEPTED,
        Ok(Phase::Expired) => {
            let words = "The account's Sandbox limit is reached";
            return Err(ApiError::of(StatusCode::TOO_MANY_REQUESTS).saying(words));
        }
        Ok(Phase::Provisioned) | Err(_) => StatusCode::CREATED,
    };
    if status == StatusCode::CREATED {
        sandbox["state"] = json!("running");
    }
    Ok((status, Json(json!({"sandbox": sandbox}))))
}

/// Even a sandbox for which the account has no room is accepted, and expires later.
fn accept(cloud: &'static Cloud, new: NewSandbox) -> Result<Value> {
    let name = new.name.unwrap_or_else(|| "Sandbox".to_owned());
    if !(1..=80).contains(&name.trim().chars().count()) {
        return Err(ApiError::invalid("A name has 1 to 80 characters"));
    }
    let (switches, mut fleet) = (cloud.switches(), cloud.lock());
    let counted = || fleet.vms().filter(|vm| details(vm).phase != Phase::Expired).count();
    let fits = switches.vm_quota.is_none_or(|quota| counted() < quota);
    let spec = Spec {
        timeout: IDLE_STOP,
        traffic_is_use: true,
        cwd: WORKSPACE.into(),
        tags: if switches.drop_tags { BTreeMap::new() } else { new.metadata },
        persistent: true,
        retention: Some(Retention { count: 1, expiration: None, delete_evicted: true }),
        ..Spec::default()
    };
    let id = format!("sbx_{}", random_id());
    let vm = fleet.create(sandbox::account(), Some(id), spec, Source::Image)?.id.clone();
    fleet.vm_mut(&vm)?.extra.insert(Details {
        workspace: new.workspace_id,
        name,
        size: new.size,
        auto_resume: new.auto_resume != Some(false),
        phase: Phase::Pending,
        was_used: false,
        preview: None,
    });
    let receipt = view(fleet.vm(&vm)?);
    tokio::spawn(async move {
        clock::pause(switches.create_delay).await;
        if fits {
            sandbox::bring_up(cloud, vm).await
        } else {
            sandbox::expire(&mut cloud.lock(), &vm)
        }
    });
    Ok(receipt)
}

/// The whole account at once, newest first.
pub async fn list(State(cloud): Sim, Query(query): Query<Vec<(String, String)>>) -> Json<Value> {
    let pairs = query.iter().filter(|(name, _)| name == "metadata");
    let pairs: Vec<_> = pairs.filter_map(|(_, pair)| pair.split_once('=')).collect();
    let matches = |vm: &&Vm| {
        pairs.iter().all(|(key, value)| vm.spec.tags.get(*key).is_some_and(|held| held == value))
    };
    let mut sandboxes: Vec<_> = cloud.lock().vms().filter(matches).map(view).collect();
    sandboxes.reverse();
    Json(json!({"sandboxes": sandboxes}))
}

pub async fn get(State(cloud): Sim, Path(id): Path<String>) -> Result<Json<Value>> {
    Ok(Json(json!({"sandbox": view(find(&cloud.lock(), &id)?)})))
}

pub async fn start(
    State(cloud): Sim,
    Path(id): Path<String>,
    _: Body<Empty>,
) -> Result<(StatusCode, Json<Value>)> {
    let mut fleet = cloud.lock();
    let found = find(&fleet, &id)?;
    let vm = found.id.clone();
    match (details(found).phase, found.session().state) {
        (Phase::Expired, _) => return Err(ApiError::of(StatusCode::SERVICE_UNAVAILABLE)),
        (Phase::Pending, _) => {}
        (_, VmState::Running) => fleet.lease(&vm, IDLE_STOP)?,
        // The vendor has lost its disk.
        (_, VmState::Stopped) if found.current_snapshot.is_none() => {
            sandbox::expire(&mut fleet, &vm)?;
            return Err(ApiError::of(StatusCode::SERVICE_UNAVAILABLE));
        }
        (_, VmState::Stopped) => {
            sandbox::details_mut(&mut fleet, &vm)?.phase = Phase::Pending;
            tokio::spawn(sandbox::bring_up(cloud, vm.clone()));
        }
        _ => return Err(ApiError::of(StatusCode::CONFLICT)),
    }
    Ok((StatusCode::CREATED, Json(json!({"sandbox": view(fleet.vm(&vm)?)}))))
}

/// Refused for a stop's delay after any use, and again while the stop is under way.
pub async fn stop(
    State(cloud): Sim,
    Path(id): Path<String>,
    _: Body<Empty>,
) -> Result<Json<Value>> {
    let (delay, mut fleet) = (clock::millis(cloud.switches().stop_delay), cloud.lock());
    let found = find(&fleet, &id)?;
    let is_in_use = clock::now() < sandbox::last_used(found).saturating_add(delay)
        || found.boot.commands.iter().any(|command| command.exit().is_none());
    let stopped = match (details(found).phase, found.session().state) {
        (Phase::Expired, _) | (Phase::Provisioned, VmState::Stopped) => false,
        (Phase::Provisioned, VmState::Running) if !is_in_use => true,
        _ => return Err(ApiError::of(StatusCode::CONFLICT).saying("The VM is busy")),
    };
    let vm = found.id.clone();
    fleet.stop(&vm, Stop::Plain);
    sandbox::set_preview(&mut fleet, &vm, None)?;
    Ok(Json(json!({"sandbox": view(fleet.vm(&vm)?), "stopped": stopped})))
}

pub async fn delete(State(cloud): Sim, Path(id): Path<String>) -> Result<StatusCode> {
    let guest = {
        let mut fleet = cloud.lock();
        let vm = find(&fleet, &id)?.id.clone();
        fleet.delete(&vm, true)?.boot.guest
    };
    guest.halt().await;
    Ok(StatusCode::NO_CONTENT)
}
