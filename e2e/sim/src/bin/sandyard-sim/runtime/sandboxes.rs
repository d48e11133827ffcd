//! Making, reading, changing and deleting sandboxes.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use sandyard_sim::VmState;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result, parse, require};
use super::gate::{TEAM, account};
use super::network::{Rules, Secrets};
use super::page::Paging;
use super::{Sim, VENDOR};
use crate::cloud::clock::{self, Millis};
use crate::cloud::{AtDeadline, Cloud, Fleet, Seek, Source, Spec, Vm};

pub const ID_PREFIX: &str = "sbx_";
const DEFAULT_IDLE_SECONDS: u64 = 300;

pub type Labels = BTreeMap<String, String>;

/// What the core has no place for.
#[derive(Clone)]
pub struct Extra {
    /// The only secrets that it may get, if not all.
    pub secrets: Option<Vec<String>>,
    memory_gb: f64,
    /// It is `starting` until then.
    running_at: Millis,
}

impl Extra {
    pub fn of(vm: &Vm) -> &Self {
        vm.extra.get().expect("it is set with the create")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Config {
    name: Option<String>,
    #[serde(default)]
    labels: Labels,
    image: Option<String>,
    vcpu: Option<u32>,
    #[serde(rename = "memoryGB")]
    memory_gb: Option<f64>,
    idle_pause_seconds: Option<u64>,
    auto_wake: Option<bool>,
    #[serde(default)]
    network: Rules,
    secrets: Option<Vec<String>>,
    /// A guest has but one.
    #[serde(rename = "user")]
    _user: Option<User>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum User {
    Runtime,
    Root,
}

pub fn find<'a>(fleet: &'a Fleet, id_or_name: &str) -> Result<&'a Vm> {
    Ok(match id_or_name.strip_prefix(ID_PREFIX) {
        Some(id) => fleet.vm(id)?,
        None => fleet.named(&account(), id_or_name)?,
    })
}

/// Idleness is counted from the start or the last resume, whatever the guest does.
pub async fn create(
    State(cloud): Sim,
    Extension(secrets): Extension<Secrets>,
    body: Bytes,
) -> Result<Json<Value>> {
    let (config, switches): (Config, _) = (parse(&body)?, cloud.switches());
    let (vcpus, memory_gb) = (config.vcpu.unwrap_or(2), config.memory_gb.unwrap_or(4.0));
    let idle = config.idle_pause_seconds.unwrap_or(DEFAULT_IDLE_SECONDS);
    require(vcpus >= 1 && memory_gb >= 1.0, "vcpu and memoryGB must be at least 1")?;
    require(idle == 0 || (60..=86_400).contains(&idle), "idlePauseSeconds is out of range")?;
    require(config.secrets.as_ref().is_none_or(|it| it.len() <= 64), "too many secrets")?;
    check(&config.labels)?;
    let (source, delay) = match &config.image {
        Some(kept) if kept.starts_with(VENDOR.ids.snapshot) => {
            (Source::Snapshot(kept.clone()), switches.fork_delay)
        }
        image => {
            image.as_deref().map(|image| cloud.check_image(image)).transpose()?;
            (Source::Image, switches.create_delay)
        }
    };
    let spec = Spec {
        image: config.image.unwrap_or_default(),
        timeout: Duration::from_secs(idle),
        at_deadline: if idle == 0 { AtDeadline::Nothing } else { AtDeadline::Pause },
        vcpus,
        cwd: "/root".into(),
        tags: config.labels,
        firewall: config.network.into(),
        wakes_on_traffic: config.auto_wake.unwrap_or(true),
        ..Spec::default()
    };
    let (answer, guest) = {
        let mut fleet = cloud.lock();
        if config.name.as_ref().is_none_or(|name| find(&fleet, name).is_err()) {
            check_quota(cloud, &fleet)?;
        }
        let id = fleet.create(account(), config.name, spec, source)?.id.clone();
        let vm = fleet.vm_mut(&id)?;
        let running_at = clock::now() + clock::millis(switches.boot_delay);
        vm.extra.insert(Extra { secrets: config.secrets, memory_gb, running_at });
        secrets.apply(vm);
        (describe_as(vm, "starting"), vm.boot.guest.clone())
    };
    guest.started().await?;
    clock::pause(delay).await;
    Ok(Json(answer))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LongPoll {
    if_state: Option<String>,
    #[serde(default)]
    wait: u64,
}

pub async fn get(
    State(cloud): Sim,
    Path(sandbox): Path<String>,
    Query(poll): Query<LongPoll>,
) -> Result<Json<Value>> {
    require(poll.wait <= 60, "wait must be at most 60")?;
    if poll.if_state.as_deref() == Some("starting") {
        let running_at = Extra::of(find(&cloud.lock(), &sandbox)?).running_at;
        clock::pause_until(running_at.min(clock::now() + poll.wait * 1000)).await;
    }
    Ok(Json(describe(find(&cloud.lock(), &sandbox)?)))
}

pub async fn list(State(cloud): Sim, Query(paging): Query<Paging>) -> Result<Json<Value>> {
    let (fleet, label) = (cloud.lock(), paging.label.as_deref());
    let after = paging.cursor.as_deref().map(|cursor| cursor.trim_start_matches(ID_PREFIX));
    let seek = Seek { label, after, descending: true, ..Seek::default() };
    let ids = fleet.project(&account()).into_iter().flat_map(|project| project.by_age.walk(seek));
    paging.page(cloud, ids.filter_map(|(_, id)| fleet.vm(id).ok()).map(describe))
}

/// Its secrets and its images stay.
pub async fn delete(State(cloud): Sim, Path(sandbox): Path<String>) -> Result<Json<Value>> {
    let id = find(&cloud.lock(), &sandbox)?.id.clone();
    let vm = cloud.lock().delete(&id, false)?;
    vm.boot.guest.clone().halt().await;
    Ok(Json(describe_as(&vm, "deleted")))
}

/// Whether a second pause or resume is refused is not known. Refusing is the one that can hurt.
pub async fn pause(cloud: &'static Cloud, id: &str) -> Result<Json<Value>> {
    let freezing = cloud.lock().pause(id)?;
    freezing.await.ok();
    Ok(Json(describe(cloud.lock().vm(id)?)))
}

pub async fn resume(cloud: &'static Cloud, id: &str) -> Result<Json<Value>> {
    if cloud.lock().vm(id)?.session().state != VmState::Paused {
        return Err(ApiError::of(axum::http::StatusCode::CONFLICT));
    }
    check_quota(cloud, &cloud.lock())?;
    cloud.resume(id).await?;
    Ok(Json(describe_as(cloud.lock().vm(id)?, "starting")))
}

/// For a call that needs it to run, and that wakes it if it may. Gives its session.
pub async fn reach(cloud: &'static Cloud, id: &str) -> Result<String> {
    if cloud.lock().vm(id)?.spec.wakes_on_traffic {
        cloud.resume(id).await?;
    }
    let fleet = cloud.lock();
    Ok(fleet.running(TEAM, &fleet.vm(id)?.session().id)?.session().id.clone())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Change {
    /// In place of all that it has.
    labels: Option<Labels>,
    auto_wake: Option<bool>,
}

pub fn update(
    cloud: &'static Cloud,
    secrets: &Secrets,
    id: &str,
    change: Change,
) -> Result<Json<Value>> {
    let mut fleet = cloud.lock();
    let mut spec = Spec::clone(&fleet.vm(id)?.spec);
    spec.tags = change.labels.unwrap_or(spec.tags);
    spec.wakes_on_traffic = change.auto_wake.unwrap_or(spec.wakes_on_traffic);
    check(&spec.tags)?;
    fleet.update(id, spec)?;
    secrets.apply(fleet.vm_mut(id)?);
    Ok(Json(describe(fleet.vm(id)?)))
}

fn check(labels: &Labels) -> Result<()> {
    require(!labels.keys().any(|key| key.starts_with("runtime.")), "runtime. labels are reserved")
}

/// A paused sandbox does not count.
fn check_quota(cloud: &Cloud, fleet: &Fleet) -> Result<()> {
    let running = || fleet.vms().filter(|vm| vm.session().state == VmState::Running).count();
    match cloud.switches().vm_quota {
        Some(limit) if running() >= limit => Err(ApiError::over_quota(limit)),
        _ => Ok(()),
    }
}

fn describe(vm: &Vm) -> Value {
    match vm.session().state {
        VmState::Running if clock::now() < Extra::of(vm).running_at => describe_as(vm, "starting"),
        VmState::Running => describe_as(vm, "running"),
        _ => describe_as(vm, "paused"),
    }
}

fn describe_as(vm: &Vm, state: &str) -> Value {
    let mut sandbox = json!({
        "id": format!("{ID_PREFIX}{}", vm.id),
        "object": "sandbox",
        "name": vm.name,
        "state": state,
        "labels": vm.spec.tags,
        "vcpu": vm.spec.vcpus,
        "memoryGB": Extra::of(vm).memory_gb,
        "idlePauseSeconds": vm.spec.timeout.as_secs(),
        "autoWake": vm.spec.wakes_on_traffic,
    });
    let is_bare = vm.spec.image.starts_with(VENDOR.ids.snapshot) && vm.current_snapshot.is_none();
    if !vm.spec.image.is_empty() && !is_bare {
        sandbox["image"] = json!(vm.spec.image);
    }
    sandbox
}
