//! The control API, through which tests steer and inspect the simulator.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use sandyard_sim::{Aging, Call, Effect, Fault, SnapshotView, Switches, VmState, VmView, routes};

use crate::cloud::{Cloud, Snapshot, Vm};
use crate::table::Sim;

type Refusal = (StatusCode, String);

pub fn api(cloud: &'static Cloud) -> Router {
    Router::new()
        .route(routes::SWITCHES, get(switches).put(set_switches))
        .route(routes::FAULTS, post(add_fault).delete(clear_faults))
        .route(routes::CALLS, get(calls).delete(clear_calls))
        .route(routes::VMS, get(vms))
        .route(routes::SNAPSHOTS, get(snapshots))
        .route(routes::AGE, post(age))
        .with_state(cloud)
}

async fn switches(State(cloud): Sim) -> Json<Switches> {
    Json(Switches::clone(&cloud.switches()))
}

async fn set_switches(State(cloud): Sim, Json(switches): Json<Switches>) -> Result<(), Refusal> {
    if switches.page_size == Some(0) {
        return Err((StatusCode::BAD_REQUEST, "page_size must be at least 1".into()));
    }
    cloud.set_switches(switches);
    Ok(())
}

async fn add_fault(State(cloud): Sim, Json(fault): Json<Fault>) -> Result<(), Refusal> {
    if let Effect::Status { status, .. } | Effect::Html(status) = fault.effect
        && !(200..600).contains(&status)
    {
        return Err((StatusCode::BAD_REQUEST, format!("{status} is not the status of an answer")));
    }
    cloud.traffic.add_fault(fault);
    Ok(())
}

async fn clear_faults(State(cloud): Sim) {
    cloud.traffic.clear_faults();
}

async fn calls(State(cloud): Sim) -> Json<Vec<Call>> {
    Json(cloud.traffic.calls())
}

async fn clear_calls(State(cloud): Sim) {
    cloud.traffic.clear_calls();
}

async fn vms(State(cloud): Sim) -> Json<Vec<VmView>> {
    Json(cloud.lock().vms().map(vm_view).collect())
}

async fn snapshots(State(cloud): Sim) -> Json<Vec<SnapshotView>> {
    Json(cloud.lock().snapshots().map(snapshot_view).collect())
}

async fn age(State(cloud): Sim, Json(aging): Json<Aging>) -> Result<(), Refusal> {
    let mut fleet = cloud.lock();
    let named: Vec<_> =
        fleet.vms().filter(|vm| vm.name == aging.vm).map(|vm| vm.id.clone()).collect();
    if named.is_empty() {
        return Err((StatusCode::NOT_FOUND, format!("no VM is called {}", aging.vm)));
    }
    named.iter().for_each(|id| fleet.age(id, aging.by));
    Ok(())
}

fn vm_view(vm: &Vm) -> VmView {
    let session = vm.session();
    VmView {
        name: vm.name.clone(),
        project: vm.account.project.clone(),
        state: session.state,
        session: session.id.clone(),
        boots: vm.sessions.len(),
        image: vm.spec.image.clone(),
        ports: vm.spec.ports.clone(),
        tags: vm.spec.tags.clone(),
        env: vm.spec.env.clone(),
        commands: vm.asked.clone(),
        current_snapshot: vm.current_snapshot.clone(),
        source_snapshot: session.source_snapshot.clone(),
        vcpus: vm.spec.vcpus,
        region: vm.spec.region.clone(),
        expires_at_ms: (session.state == VmState::Running).then(|| session.deadline()),
        snapshot_expiration: vm.spec.snapshot_lifetime(),
        url: vm.routes.first().map(|route| route.url.clone()),
        disk: vm.boot.disk.folder().map(Into::into),
    }
}

fn snapshot_view(snapshot: &Snapshot) -> SnapshotView {
    SnapshotView {
        id: snapshot.id.clone(),
        vm: snapshot.vm_name.clone(),
        status: snapshot.status(),
        processes: snapshot.processes,
        published_at_ms: snapshot.created_at,
        disk: snapshot.disk().and_then(|disk| disk.folder()).map(Into::into),
    }
}
