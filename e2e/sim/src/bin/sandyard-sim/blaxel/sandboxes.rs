//! Making, changing, archiving and deleting sandboxes.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result, require};
use super::gate::At;
use super::record::{Record, expires_at, named, record, record_mut, show, status};
use super::{processes, standby};
use crate::cloud::clock::{self, pause};
use crate::cloud::{AtDeadline, Cloud, Retention, Source, Spec, Stop};
use crate::table::Sim;

const DEFAULT_IMAGE: &str = "blaxel/base-image:latest";
const DEFAULT_REGION: &str = "us-pdx-1";
const MAX_NAME_CHARS: usize = 49;

/// The edge gives up on a create that takes this long. Here it does so without the wait.
const EDGE_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Deserialize)]
pub struct Sandbox {
    pub metadata: Value,
    pub spec: Value,
}

impl Sandbox {
    fn labels(&self) -> Result<BTreeMap<String, String>> {
        let labels = Option::deserialize(&self.metadata["labels"]);
        Ok(labels.map_err(|it| ApiError::new(StatusCode::BAD_REQUEST, it))?.unwrap_or_default())
    }

    fn to_spec(&self) -> Result<Spec> {
        let (runtime, text) = (&self.spec["runtime"], |it: &Value| it.as_str().map(str::to_owned));
        let memory = runtime["memory"].as_u64().and_then(|it| u32::try_from(it).ok());
        let unsimulated = [&self.spec["network"], &self.spec["lifecycle"], &runtime["ttl"]];
        require(unsimulated.iter().all(|it| it.is_null()), "no proxy or expiry is simulated")?;
        let variables = runtime["envs"].as_array().into_iter().flatten();
        Ok(Spec {
            image: text(&runtime["image"]).unwrap_or_default(),
            vcpus: memory.unwrap_or_default() / 2048,
            region: text(&self.spec["region"]).unwrap_or_default(),
            cwd: "/blaxel".into(),
            env: variables.filter_map(|it| text(&it["name"]).zip(text(&it["value"]))).collect(),
            tags: self.labels()?,
            timeout: standby::DELAY,
            at_deadline: AtDeadline::Pause,
            wakes_on_traffic: true,
            // An archive is the core's stop snapshot.
            persistent: true,
            retention: Some(Retention { count: 1, expiration: None, delete_evicted: true }),
            ..Spec::default()
        })
    }
}

pub async fn create(State(cloud): Sim, at: At, Json(mut asked): Json<Sandbox>) -> Result<Response> {
    require(asked.metadata.is_object() && asked.spec.is_object(), "not a sandbox")?;
    let image = asked.spec["runtime"]["image"].as_str().unwrap_or_default();
    if image != DEFAULT_IMAGE {
        cloud.check_image(image)?;
    }
    if asked.spec["region"].is_null() {
        asked.spec["region"] = json!(DEFAULT_REGION);
    }
    let delay = cloud.switches().create_delay;
    deploy(cloud, &at, asked, Source::Image, delay, |sandbox| sandbox).await
}

/// `answer` makes the route's own answer of the sandbox.
pub async fn deploy(
    cloud: &'static Cloud,
    at: &At,
    asked: Sandbox,
    source: Source,
    deploy_time: Duration,
    answer: impl FnOnce(Value) -> Value,
) -> Result<Response> {
    let name = asked.metadata["name"].as_str().unwrap_or_default().to_owned();
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    require(is_plain && (1..=MAX_NAME_CHARS).contains(&name.len()), "invalid name")?;
    let (id, guest) = {
        let mut fleet = cloud.lock();
        let is_full = cloud.switches().vm_quota.is_some_and(|quota| fleet.vms().count() >= quota);
        if is_full && fleet.named(&at.account(), &name).is_err() {
            let message = "the workspace has all the sandboxes that its tier allows";
            return Err(ApiError::of_create(StatusCode::BAD_REQUEST, "QUOTA_EXCEEDED", message));
        }
        let id = fleet.create(at.account(), Some(name), asked.to_spec()?, source)?.id.clone();
        let (vm, Sandbox { metadata, spec }) = (fleet.vm_mut(&id)?, asked);
        *record_mut(vm) = Record { metadata, spec, deploy_time, ..Record::default() };
        (id, vm.boot.guest.clone())
    };
    guest.started().await?;
    if deploy_time >= EDGE_TIMEOUT {
        let page = Html("<html><body><h1>504 Gateway Timeout</h1></body></html>");
        return Ok((StatusCode::GATEWAY_TIMEOUT, page).into_response());
    }
    pause(deploy_time).await;
    Ok(Json(answer(show(cloud, cloud.lock().vm(&id)?))).into_response())
}

pub async fn get(State(cloud): Sim, at: At) -> Result<Json<Value>> {
    Ok(Json(show(cloud, named(&cloud.lock(), &at)?)))
}

/// Whatever is left out is lost.
pub async fn replace(State(cloud): Sim, at: At, Json(asked): Json<Sandbox>) -> Result<Json<Value>> {
    let mut fleet = cloud.lock();
    let (vm, Spec { tags, env, .. }) = (named(&fleet, &at)?, asked.to_spec()?);
    let kept = |field| record(vm).spec["runtime"][field] == asked.spec["runtime"][field];
    require(kept("image") && kept("memory"), "a new image or size would wipe the sandbox")?;
    require(asked.metadata["name"] == *vm.name, "a name cannot change")?;
    let (id, spec) = (vm.id.clone(), Spec { tags, env, ..Spec::clone(&vm.spec) });
    fleet.update(&id, spec)?;
    let record = record_mut(fleet.vm_mut(&id)?);
    (record.metadata, record.spec) = (asked.metadata, asked.spec);
    Ok(Json(show(cloud, fleet.vm(&id)?)))
}

pub async fn delete(State(cloud): Sim, at: At) -> Result<Json<Value>> {
    let vm = {
        let mut fleet = cloud.lock();
        let id = named(&fleet, &at)?.id.clone();
        fleet.delete(&id, true)?
    };
    vm.boot.guest.clone().halt().await;
    let mut sandbox = show(cloud, &vm);
    sandbox["status"] = json!("DELETING");
    Ok(Json(sandbox))
}

pub fn enforce_expiry(cloud: &'static Cloud) {
    if cloud.switches().forced_expiry.is_none() {
        return;
    }
    let mut fleet = cloud.lock();
    let due = fleet.vms().filter(|vm| expires_at(cloud, vm) <= Some(clock::now()));
    for id in due.map(|vm| vm.id.clone()).collect::<Vec<_>>() {
        if let Ok(vm) = fleet.delete(&id, true) {
            tokio::spawn(vm.boot.guest.halt());
        }
    }
}

/// One in standby counts as not running.
pub async fn archive(State(cloud): Sim, at: At) -> Result<Json<Value>> {
    let mut fleet = cloud.lock();
    let vm = named(&fleet, &at)?;
    if show(cloud, vm)["state"] != "RUNNING" {
        return Err(ApiError::new(StatusCode::CONFLICT, "the sandbox is archived or not running"));
    }
    let id = vm.id.clone();
    record_mut(fleet.vm_mut(&id)?).processes.retain(processes::Process::runs);
    fleet.stop(&id, Stop::Plain);
    Ok(Json(show(cloud, fleet.vm(&id)?)))
}

/// The processes that ran at the archive are started again.
pub async fn unarchive(State(cloud): Sim, at: At) -> Result<Json<Value>> {
    let mut fleet = cloud.lock();
    let vm = named(&fleet, &at)?;
    if status(vm) != "ARCHIVED" {
        return Err(ApiError::new(StatusCode::CONFLICT, "the sandbox is not archived"));
    }
    let id = vm.id.clone();
    let record = record_mut(fleet.vm_mut(&id)?);
    record.unarchiving = true;
    let saved = std::mem::take(&mut record.processes);
    let answer = show(cloud, fleet.vm(&id)?);
    tokio::spawn(async move {
        // After a failure it is archived again.
        if cloud.resume(&id).await.is_ok() {
            standby::rearm(&mut cloud.lock(), &id).ok();
            for process in saved {
                processes::start(cloud, &id, process.asked).await.ok();
            }
        }
        cloud.lock().vm_mut(&id).map(|vm| record_mut(vm).unarchiving = false)
    });
    Ok(Json(answer))
}
