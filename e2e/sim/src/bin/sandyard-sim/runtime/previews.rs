//! Previews. A port is shut until it has a public one; private ones are not simulated.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Sim;
use super::error::{ApiError, Result, parse, require};
use super::page::Paging;
use super::sandboxes::{ID_PREFIX, find};
use crate::cloud::{Route, Spec, Vm};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    port: u16,
    visibility: Option<String>,
}

pub async fn create(
    State(cloud): Sim,
    Path(sandbox): Path<String>,
    body: Bytes,
) -> Result<Json<Value>> {
    let Request { port, visibility } = parse(&body)?;
    require(visibility.as_deref() == Some("public"), "only public previews are simulated")?;
    let mut fleet = cloud.lock();
    let vm = find(&fleet, &sandbox)?;
    let (id, mut spec) = (vm.id.clone(), Spec::clone(&vm.spec));
    if let Err(place) = spec.ports.binary_search(&port) {
        spec.ports.insert(place, port);
        fleet.update(&id, spec)?;
    }
    let vm = fleet.vm_mut(&id)?;
    vm.routes.sort_by_key(|route| route.port);
    let route = vm.routes.iter().find(|route| route.port == port).expect("it was just opened");
    Ok(Json(describe(vm, route)))
}

/// This route takes an id only, and no name.
pub async fn list(State(cloud): Sim, Query(paging): Query<Paging>) -> Result<Json<Value>> {
    let id = paging.sandbox_id.as_ref().ok_or_else(|| ApiError::invalid("sandboxId is needed"))?;
    let fleet = cloud.lock();
    let vm = fleet.vm(id.trim_start_matches(ID_PREFIX))?;
    let previews = vm.routes.iter().map(|route| describe(vm, route));
    paging.page(cloud, previews.filter(|preview| preview["id"].as_str() > paging.cursor.as_deref()))
}

fn describe(vm: &Vm, route: &Route) -> Value {
    json!({
        "id": format!("prv_{}{:05}", vm.id, route.port),
        "object": "preview",
        "sandboxId": format!("{ID_PREFIX}{}", vm.id),
        "port": route.port,
        "visibility": "public",
        "url": format!("{}/", route.url),
        "state": "ready",
    })
}
