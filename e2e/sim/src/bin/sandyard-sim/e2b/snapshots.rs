//! Snapshots, which are templates with a name.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result, require};
use super::record::{self, Sandbox, TEAM};
use crate::cloud::clock;
use crate::table::Sim;

static TEMPLATES: Mutex<BTreeMap<String, Template>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Template {
    pub name: String,
    /// Of which it was taken.
    pub sandbox: String,
    /// The core's.
    pub snapshot: String,
}

impl Template {
    pub fn describe(&self) -> Value {
        let name = format!("{TEAM}/{}", self.name);
        json!({"snapshotID": format!("{name}:default"), "names": [name]})
    }
}

pub fn all() -> Vec<Template> {
    TEMPLATES.lock().values().cloned().collect()
}

/// The team and the tag may be left out.
pub fn find(reference: &str) -> Option<Template> {
    let name = reference.strip_prefix(&format!("{TEAM}/")).unwrap_or(reference);
    TEMPLATES.lock().get(name.trim_end_matches(":default")).cloned()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Named {
    name: String,
}

/// It always holds the memory. A name that is used again comes to mean the new snapshot.
pub async fn take(
    State(cloud): Sim,
    Path(sandbox): Path<String>,
    Json(Named { name }): Json<Named>,
) -> Result<(StatusCode, Json<Value>)> {
    let is_allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
    require(!name.is_empty() && name.chars().all(is_allowed), "Invalid name")?;
    let id = {
        let mut fleet = cloud.lock();
        let id = record::steady(&fleet, &sandbox)?;
        if cloud.switches().fail_snapshots {
            let message = "Error creating snapshot template";
            return Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, message));
        }
        Sandbox::of_mut(fleet.vm_mut(&id)?).is_being_snapshotted = true;
        id
    };
    clock::pause(cloud.switches().stop_delay).await;
    let snapshot = cloud.snapshot_live(&id, true).await;
    Sandbox::of_mut(cloud.lock().vm_mut(&id)?).is_being_snapshotted = false;
    let template = Template { name: name.clone(), sandbox, snapshot: snapshot? };
    let answer = template.describe();
    TEMPLATES.lock().insert(name, template);
    Ok((StatusCode::CREATED, Json(answer)))
}

pub async fn delete(State(cloud): Sim, Path(reference): Path<String>) -> Result<StatusCode> {
    let template = find(&reference).ok_or_else(|| ApiError::no_template(&reference))?;
    let mut fleet = cloud.lock();
    let is_used = fleet.vms().any(|vm| vm.spec.image == template.name);
    require(!is_used, "cannot delete the template because there are sandboxes using it")?;
    TEMPLATES.lock().remove(&template.name).ok_or_else(|| ApiError::no_template(&reference))?;
    fleet.delete_snapshot(TEAM, &template.snapshot)?;
    Ok(StatusCode::NO_CONTENT)
}
