//! Previews, which are the core's routes. No token is simulated, so a private one admits nobody.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result, require};
use super::gate::At;
use super::record::{named, record, record_mut};
use crate::cloud::{Error, Locked, Spec, Vm};
use crate::table::Sim;

#[derive(Deserialize)]
pub struct Preview {
    metadata: Metadata,
    spec: PreviewSpec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PreviewSpec {
    port: u16,
    #[serde(default)]
    public: bool,
}

fn show(vm: &Vm, name: &str) -> Value {
    let port = record(vm).previews[name];
    let url = vm.routes.iter().find(|route| route.port == port).map(|route| &route.url);
    json!({
        "metadata": {"name": name, "resourceName": vm.name, "resourceType": "sandbox"},
        "spec": {"port": port, "public": !vm.spec.private_ports.contains(&port), "url": url},
    })
}

pub async fn list(State(cloud): Sim, at: At) -> Result<Json<Vec<Value>>> {
    let fleet = cloud.lock();
    let vm = named(&fleet, &at)?;
    Ok(Json(record(vm).previews.keys().map(|name| show(vm, name)).collect()))
}

pub async fn create(State(cloud): Sim, at: At, Json(asked): Json<Preview>) -> Result<Json<Value>> {
    let mut fleet = cloud.lock();
    if record(named(&fleet, &at)?).previews.contains_key(&asked.metadata.name) {
        return Err(ApiError::new(StatusCode::CONFLICT, "the preview already exists"));
    }
    put(&mut fleet, &at, asked)
}

pub async fn replace(State(cloud): Sim, at: At, Json(asked): Json<Preview>) -> Result<Json<Value>> {
    let mut fleet = cloud.lock();
    require(asked.metadata.name == at.preview, "a name cannot change")?;
    record(named(&fleet, &at)?).previews.get(&at.preview).ok_or(Error::NotFound("preview"))?;
    put(&mut fleet, &at, asked)
}

fn put(fleet: &mut Locked, at: &At, Preview { metadata, spec }: Preview) -> Result<Json<Value>> {
    require(![80, 443, 8080].contains(&spec.port), "that port is reserved")?;
    let id = named(fleet, at)?.id.clone();
    record_mut(fleet.vm_mut(&id)?).previews.insert(metadata.name.clone(), spec.port);
    route(fleet, &id, spec.port, spec.public)?;
    Ok(Json(show(fleet.vm(&id)?, &metadata.name)))
}

pub async fn delete(State(cloud): Sim, at: At) -> Result<Json<Value>> {
    let mut fleet = cloud.lock();
    let id = named(&fleet, &at)?.id.clone();
    let port = record_mut(fleet.vm_mut(&id)?).previews.remove(&at.preview);
    route(&mut fleet, &id, port.ok_or(Error::NotFound("preview"))?, true)?;
    Ok(Json(json!({"metadata": {"name": at.preview}, "spec": {"port": port}})))
}

/// Brings the routes into line with the previews, of which that of `port` has just changed.
fn route(fleet: &mut Locked, id: &str, port: u16, public: bool) -> Result<()> {
    let vm = fleet.vm(id)?;
    let ports = record(vm).previews.values().copied().collect();
    let mut spec = Spec { ports, ..Spec::clone(&vm.spec) };
    spec.private_ports.retain(|private| *private != port);
    spec.private_ports.extend((!public).then_some(port));
    fleet.update(id, spec)?;
    fleet.vm_mut(id)?.routes.sort_by_key(|route| route.port);
    Ok(())
}
