//! The objects in Vercel's answers. Unset fields are left out: its SDK refuses a `null`.

use std::collections::BTreeMap;
use std::path::Path;

use axum::Json;
use axum::response::{IntoResponse, Response};
use sandyard_sim::{SnapshotStatus, VmState};
use serde::Serialize;
use serde_with::skip_serializing_none;
use sha2::{Digest, Sha256};

use super::config::MEMORY_PER_VCPU;
use super::policy::Redacted;
use crate::cloud::clock::{Millis, millis};
use crate::cloud::{self, Cloud, Vm};

/// The port of the platform's own terminal.
const SYSTEM_PORT: u16 = 26661;

/// Every answer about one sandbox is some selection of these.
#[skip_serializing_none]
#[derive(Default, Serialize)]
pub struct Answer<'a> {
    pub sandbox: Option<Sandbox<'a>>,
    pub session: Option<Session<'a>>,
    pub routes: Option<Vec<Route>>,
    pub snapshot: Option<Snapshot<'a>>,
    pub resumed: Option<bool>,
}

impl<'a> Answer<'a> {
    /// The sandbox, its latest session and its routes.
    pub fn envelope(cloud: &Cloud, vm: &'a Vm) -> Self {
        Self {
            sandbox: Some(vm.into()),
            routes: Some(routes(cloud, vm)),
            ..Self::session(vm, vm.session())
        }
    }

    pub fn session(vm: &'a Vm, session: &'a cloud::Session) -> Self {
        Self { session: Some(Session::of(vm, session)), ..Self::default() }
    }

    pub fn send(self) -> Response {
        Json(self).into_response()
    }
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sandbox<'a> {
    name: &'a str,
    persistent: bool,
    status: &'static str,
    current_session_id: &'a str,
    current_snapshot_id: Option<&'a str>,
    created_at: Millis,
    updated_at: Millis,
    status_updated_at: Millis,
    expires_at: Option<Millis>,
    region: &'a str,
    failover_regions: Option<&'a [String]>,
    vcpus: u32,
    memory: u32,
    image: String,
    timeout: u64,
    cwd: &'a Path,
    tags: Option<&'a BTreeMap<String, String>>,
    network_policy: Redacted<'a>,
    snapshot_expiration: u64,
    keep_last_snapshots: Option<KeepLast>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct KeepLast {
    count: usize,
    expiration: Option<u64>,
    delete_evicted: bool,
}

impl<'a> From<&'a Vm> for Sandbox<'a> {
    fn from(vm: &'a Vm) -> Self {
        let (spec, session) = (&vm.spec, vm.session());
        Self {
            name: &vm.name,
            persistent: spec.persistent,
            status: sandbox_status(vm),
            current_session_id: &session.id,
            current_snapshot_id: vm.current_snapshot.as_deref(),
            created_at: vm.created_at,
            updated_at: vm.updated_at,
            status_updated_at: session.state_changed_at(),
            expires_at: (session.state == VmState::Running).then(|| session.deadline()),
            region: &spec.region,
            failover_regions: Some(&spec.failover_regions[..]).filter(|list| !list.is_empty()),
            vcpus: spec.vcpus,
            memory: spec.vcpus * MEMORY_PER_VCPU,
            image: pinned_image(vm),
            timeout: millis(spec.timeout),
            cwd: &spec.cwd,
            tags: Some(&spec.tags).filter(|tags| !tags.is_empty()),
            network_policy: Redacted::of_sandbox(&spec.firewall),
            snapshot_expiration: millis(spec.snapshot_expiration),
            keep_last_snapshots: spec.retention.map(|keep| KeepLast {
                count: keep.count,
                expiration: keep.expiration.map(millis),
                delete_evicted: keep.delete_evicted,
            }),
        }
    }
}

pub fn sandbox_status(vm: &Vm) -> &'static str {
    match vm.session().state {
        VmState::Snapshotting => session_status(VmState::Stopping),
        state => session_status(state),
    }
}

fn session_status(state: VmState) -> &'static str {
    match state {
        VmState::Running => "running",
        VmState::Stopping => "stopping",
        VmState::Snapshotting => "snapshotting",
        VmState::Paused | VmState::Stopped => "stopped",
    }
}

/// An image never reads back as it was asked for.
fn pinned_image(vm: &Vm) -> String {
    let image = &vm.spec.image;
    let repository = image.split([':', '@']).next().unwrap_or(image);
    let digest = hex::encode(Sha256::digest(image));
    format!("{}/{}/{repository}@sha256:{digest}", vm.account.team, vm.account.project)
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Session<'a> {
    id: &'a str,
    source_sandbox_name: &'a str,
    project_id: &'a str,
    status: &'static str,
    vcpus: u32,
    memory: u32,
    region: &'a str,
    timeout: u64,
    cwd: &'a Path,
    network_policy: Redacted<'a>,
    source_snapshot_id: Option<&'a str>,
    requested_at: Millis,
    created_at: Millis,
    started_at: Millis,
    updated_at: Millis,
    requested_stop_at: Option<Millis>,
    stopped_at: Option<Millis>,
    snapshotted_at: Option<Millis>,
    duration: Option<u64>,
}

impl<'a> Session<'a> {
    pub fn of(vm: &'a Vm, session: &'a cloud::Session) -> Self {
        Self {
            id: &session.id,
            source_sandbox_name: &vm.name,
            project_id: &vm.account.project,
            status: session_status(session.state),
            vcpus: session.spec.vcpus,
            memory: session.spec.vcpus * MEMORY_PER_VCPU,
            region: &session.spec.region,
            timeout: millis(session.timeout),
            cwd: &session.spec.cwd,
            network_policy: Redacted::of_session(&session.firewall),
            source_snapshot_id: session.source_snapshot.as_deref(),
            requested_at: session.started_at,
            created_at: session.started_at,
            started_at: session.started_at,
            updated_at: session.updated_at,
            requested_stop_at: session.stop_requested_at,
            stopped_at: session.stopped_at,
            snapshotted_at: session.snapshotted_at,
            duration: session.stopped_at.map(|end| end.saturating_sub(session.started_at)),
        }
    }
}

#[skip_serializing_none]
#[derive(Serialize)]
pub struct Route {
    url: String,
    subdomain: String,
    port: u16,
    system: Option<bool>,
}

pub fn routes(cloud: &Cloud, vm: &Vm) -> Vec<Route> {
    let route = |url, port, system| Route {
        url,
        subdomain: format!("sb-{}{port:04x}", vm.id),
        port,
        system,
    };
    let system = cloud.switches().system_routes;
    let system =
        system.then(|| route(format!("{}/_system", cloud.origin), SYSTEM_PORT, Some(true)));
    let own =
        vm.routes.iter().map(|cloud::Route { url, port, .. }| route(url.clone(), *port, None));
    system.into_iter().chain(own).collect()
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot<'a> {
    id: &'a str,
    source_session_id: &'a str,
    parent_id: Option<&'a str>,
    region: &'a str,
    status: &'static str,
    creation_method: &'static str,
    /// The SDK insists on it, but usage is not metered.
    size_bytes: u64,
    created_at: Millis,
    updated_at: Millis,
    last_used_at: Millis,
    expires_at: Option<Millis>,
}

impl<'a> From<&'a cloud::Snapshot> for Snapshot<'a> {
    fn from(snapshot: &'a cloud::Snapshot) -> Self {
        Self {
            id: &snapshot.id,
            source_session_id: &snapshot.session,
            parent_id: snapshot.parent.as_deref(),
            region: &snapshot.region,
            status: match snapshot.status() {
                SnapshotStatus::Created => "created",
                SnapshotStatus::Failed => "failed",
                SnapshotStatus::Deleted => "deleted",
            },
            creation_method: if snapshot.manual { "manual" } else { "automatic" },
            size_bytes: 0,
            created_at: snapshot.created_at,
            updated_at: snapshot.last_used_at,
            last_used_at: snapshot.last_used_at,
            expires_at: snapshot.expires_at(),
        }
    }
}
