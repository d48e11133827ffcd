//! Snapshots, which hold memory and outlive their sandbox, and the forks made of them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use parking_lot::Mutex;
use sandyard_sim::SnapshotStatus;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result, require};
use super::gate::At;
use super::record::{Record, record, status, time};
use super::sandboxes::{Sandbox, deploy};
use crate::cloud::{Cloud, Error, Fleet, Source, clock};
use crate::table::Sim;

/// By id. The core's other snapshots are archives, which the API does not show as such.
static TAKEN: Mutex<BTreeMap<String, Taken>> = Mutex::new(BTreeMap::new());

/// Whether a fork begins with the labels of its source is not known, so every other one does.
static INHERITS_LABELS: AtomicBool = AtomicBool::new(true);

#[derive(Clone)]
struct Taken {
    name: String,
    metadata: Value,
    spec: Value,
}

fn show(cloud: &Cloud, fleet: &Fleet, workspace: &str, id: &str) -> Option<Value> {
    let (snapshot, taken) = (fleet.snapshot(workspace, id).ok()?, TAKEN.lock().get(id)?.clone());
    let ready_at = snapshot.created_at + clock::millis(cloud.switches().stop_delay);
    let status = match snapshot.status() {
        SnapshotStatus::Deleted => return None,
        _ if clock::now() < ready_at => "pending",
        SnapshotStatus::Created => "ready",
        SnapshotStatus::Failed => "failed",
    };
    Some(json!({
        "id": id,
        "name": taken.name,
        "status": status,
        "workspace": workspace,
        "createdAt": time(snapshot.created_at),
        "source": {"kind": "sandbox", "name": snapshot.vm_name},
        "spec": {
            "image": snapshot.image,
            "region": snapshot.region,
            "memory": taken.spec["runtime"]["memory"],
        },
    }))
}

/// Those of a workspace, by name.
pub fn all(cloud: &'static Cloud, workspace: &str) -> BTreeMap<String, Value> {
    let ids: Vec<_> = TAKEN.lock().keys().cloned().collect();
    let fleet = cloud.lock();
    let shown = ids.iter().filter_map(|id| show(cloud, &fleet, workspace, id));
    shown.map(|it| (it["name"].as_str().unwrap_or_default().to_owned(), it)).collect()
}

fn find(cloud: &'static Cloud, workspace: &str, id: &str) -> Result<Value> {
    Ok(show(cloud, &cloud.lock(), workspace, id).ok_or(Error::NotFound("snapshot"))?)
}

#[derive(Deserialize)]
pub struct Request {
    name: String,
    source: Named,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

pub async fn take(State(cloud): Sim, at: At, Json(asked): Json<Request>) -> Result<Json<Value>> {
    let conflict = |why| Err(ApiError::new(StatusCode::CONFLICT, why));
    if all(cloud, &at.workspace).contains_key(&asked.name) {
        return conflict("a snapshot of that name exists");
    }
    let (id, Record { metadata, spec, .. }) = {
        let fleet = cloud.lock();
        let vm = fleet.named(&at.account(), &asked.source.name)?;
        if status(vm) != "DEPLOYED" {
            return conflict("the sandbox is not deployed");
        }
        (vm.id.clone(), record(vm).clone())
    };
    let snapshot = cloud.snapshot_live(&id, true).await?;
    TAKEN.lock().insert(snapshot.clone(), Taken { name: asked.name, metadata, spec });
    find(cloud, &at.workspace, &snapshot).map(Json)
}

pub async fn get(State(cloud): Sim, at: At) -> Result<Json<Value>> {
    find(cloud, &at.workspace, &at.snapshot).map(Json)
}

pub async fn delete(State(cloud): Sim, at: At) -> Result<StatusCode> {
    find(cloud, &at.workspace, &at.snapshot)?;
    cloud.lock().delete_snapshot(&at.workspace, &at.snapshot)?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Fork {
    target_name: String,
    target_type: String,
    #[serde(default)]
    envs: Vec<Value>,
}

pub async fn fork(State(cloud): Sim, at: At, Json(asked): Json<Fork>) -> Result<Response> {
    let Fork { target_name: name, target_type, mut envs } = asked;
    require(target_type == "sandbox", "only a fork to a sandbox is simulated")?;
    require(find(cloud, &at.workspace, &at.snapshot)?["status"] == "ready", "it is not ready")?;
    let Taken { metadata: source, mut spec, .. } = TAKEN.lock()[&at.snapshot].clone();
    let mut metadata = json!({"name": name});
    if INHERITS_LABELS.fetch_not(Ordering::Relaxed) {
        metadata["labels"] = source["labels"].clone();
    }
    let mut inherited = spec["runtime"]["envs"].as_array().cloned().unwrap_or_default();
    inherited.retain(|old| envs.iter().all(|new| new["name"] != old["name"]));
    envs.append(&mut inherited);
    spec["runtime"]["envs"] = json!(envs);

    let answer = json!({"name": name, "type": "sandbox", "snapshotId": at.snapshot});
    let (source, delay) = (Source::Snapshot(at.snapshot.clone()), cloud.switches().fork_delay);
    deploy(cloud, &at, Sandbox { metadata, spec }, source, delay, |_| answer).await
}
