//! The life of a sandbox.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use sandyard_sim::VmState;
use serde::Deserialize;
use serde_json::Value;

use super::error::{ApiError, Result, require};
use super::network::Network;
use super::record::{self, Sandbox};
use super::{edge, snapshots};
use crate::cloud::{AtDeadline, Cloud, Fleet, Retention, Source, Spec, Stop, clock};
use crate::table::Sim;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    #[serde(rename = "templateID")]
    template: String,
    timeout: Option<u32>,
    metadata: BTreeMap<String, String>,
    env_vars: BTreeMap<String, String>,
    auto_pause: bool,
    auto_pause_memory: Option<bool>,
    auto_resume: AutoResume,
    network: Network,
}

#[derive(Default, Deserialize)]
struct AutoResume {
    enabled: bool,
}

impl Config {
    fn at_deadline(&self) -> Result<AtDeadline> {
        match (self.auto_pause, self.auto_pause_memory.unwrap_or(true), self.auto_resume.enabled) {
            (false, true, _) => Ok(AtDeadline::Delete),
            (true, true, _) => Ok(AtDeadline::Pause),
            (true, false, false) => Ok(AtDeadline::Stop),
            _ => Err(ApiError::bad_request(
                "autoPauseMemory=false needs autoPause, without autoResume",
            )),
        }
    }
}

pub async fn create(
    State(cloud): Sim,
    Json(config): Json<Config>,
) -> Result<(StatusCode, Json<Value>)> {
    let switches = cloud.switches();
    let (image, source, delay) = match snapshots::find(&config.template) {
        Some(it) => (it.name, Source::Snapshot(it.snapshot), switches.fork_delay),
        None if cloud.check_image(&config.template).is_ok() => {
            (config.template.clone(), Source::Image, switches.create_delay)
        }
        None => return Err(ApiError::no_template(&config.template)),
    };
    let spec = Spec {
        image,
        timeout: lease(cloud, config.timeout)?,
        at_deadline: config.at_deadline()?,
        vcpus: 1,
        cwd: "/home/user".into(),
        env: config.env_vars,
        tags: config.metadata,
        firewall: config.network.firewall()?,
        wakes_on_traffic: config.auto_resume.enabled,
        persistent: true,
        retention: Some(Retention { count: 1, expiration: None, delete_evicted: true }),
        boot_script: Some(boot_script()),
        ..Spec::default()
    };
    let random = || format!("{:016x}", getrandom::u64().expect("the system has randomness"));
    let sandbox = Sandbox { token: random(), network: config.network, is_being_snapshotted: false };
    let (guest, answer) = {
        let mut fleet = cloud.lock();
        check_quota(cloud, &fleet)?;
        let id = fleet
            .create(record::account(), Some(format!("i{}", random())), spec, source)?
            .id
            .clone();
        let vm = fleet.vm_mut(&id)?;
        vm.extra.insert(sandbox);
        (vm.boot.guest.clone(), record::started(vm))
    };
    guest.started().await?;
    clock::pause(delay).await;
    Ok((StatusCode::CREATED, Json(answer)))
}

/// What a template's kernel and systemd do, as far as it matters here.
fn boot_script() -> String {
    format!(
        r#"set -e
        ip address add {}/32 dev lo
        rm -rf /run/*
        mkdir -p /run/systemd/system
        for unit in /etc/systemd/system/sysinit.target.wants/* /etc/systemd/system/multi-user.target.wants/*; do
            test ! -e "$unit" || sh -c "$(sed -n 's/^ExecStart=//p' "$unit")" || true
        done"#,
        edge::GUEST_ADDRESS
    )
}

/// One beyond the plan's limit is refused here, but cut short by [`set_timeout`].
fn lease(cloud: &Cloud, seconds: Option<u32>) -> Result<Duration> {
    let (lease, cap) =
        (Duration::from_secs(seconds.unwrap_or(300).into()), cloud.switches().session_cap);
    require(!lease.is_zero(), "Timeout must be greater than 0")?;
    require(
        lease <= cap,
        format!("Timeout cannot be greater than {} hours", cap.as_secs() / 3600),
    )?;
    Ok(lease)
}

/// It has the status of a rate limit, but no `Retry-After`.
fn check_quota(cloud: &Cloud, fleet: &Fleet) -> Result<()> {
    let running = || fleet.vms().filter(|vm| vm.session().state == VmState::Running).count();
    match cloud.switches().vm_quota.filter(|quota| running() >= *quota) {
        Some(quota) => Err(ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            format!("you have reached the maximum number of concurrent E2B sandboxes ({quota})"),
        )),
        None => Ok(()),
    }
}

pub async fn get(State(cloud): Sim, Path(id): Path<String>) -> Result<Json<Value>> {
    Ok(Json(record::detail(record::find(&cloud.lock(), &id)?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timeout {
    timeout: Option<u32>,
}

pub async fn connect(
    State(cloud): Sim,
    Path(id): Path<String>,
    Json(Timeout { timeout }): Json<Timeout>,
) -> Result<(StatusCode, Json<Value>)> {
    let lease = lease(cloud, timeout)?;
    let id = {
        let fleet = cloud.lock();
        let vm = record::find(&fleet, &id)?;
        if vm.session().state != VmState::Running {
            check_quota(cloud, &fleet)?;
        }
        vm.id.clone()
    };
    let resumed = cloud.resume(&id).await?;
    let mut fleet = cloud.lock();
    if resumed || fleet.vm(&id)?.session().deadline() < clock::now() + clock::millis(lease) {
        fleet.lease(&id, lease)?;
    }
    let status = if resumed { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(record::started(fleet.vm(&id)?))))
}

pub async fn set_timeout(
    State(cloud): Sim,
    Path(id): Path<String>,
    Json(Timeout { timeout }): Json<Timeout>,
) -> Result<StatusCode> {
    let seconds = timeout.ok_or(ApiError::bad_request("timeout is missing"))?;
    let mut fleet = cloud.lock();
    let id = record::steady(&fleet, &id)?;
    fleet.lease(&id, Duration::from_secs(seconds.into()))?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pause {
    memory: Option<bool>,
}

pub async fn pause(
    State(cloud): Sim,
    Path(id): Path<String>,
    Json(Pause { memory }): Json<Pause>,
) -> Result<StatusCode> {
    let paused = {
        let mut fleet = cloud.lock();
        if record::state(record::find(&fleet, &id)?) == "paused" {
            return Err(ApiError::new(StatusCode::CONFLICT, "Sandbox is already paused"));
        }
        let id = record::steady(&fleet, &id)?;
        if memory == Some(false) {
            fleet.stop(&id, Stop::Plain);
            tokio::spawn(fleet.vm(&id)?.boot.settled.clone().cancelled_owned())
        } else {
            fleet.pause(&id)?
        }
    };
    paused.await.ok();
    Ok(StatusCode::NO_CONTENT)
}

pub async fn delete(State(cloud): Sim, Path(id): Path<String>) -> Result<StatusCode> {
    let vm = {
        let mut fleet = cloud.lock();
        let id = record::find(&fleet, &id)?.id.clone();
        fleet.delete(&id, true)?
    };
    vm.boot.guest.halt().await;
    Ok(StatusCode::NO_CONTENT)
}
