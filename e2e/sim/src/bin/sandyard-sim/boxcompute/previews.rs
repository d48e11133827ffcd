//! A sandbox's one address. It lasts an hour, and is told only when it is made.

use std::time::{Duration, SystemTime};

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result};
use super::extract::Body;
use super::random_id;
use super::sandbox::{TEAM, details, find, set_preview};
use crate::cloud::Cloud;
use crate::table::Sim;

const LIFETIME: Duration = Duration::from_hours(1);

#[derive(Deserialize)]
pub struct NewPreview {
    port: u16,
}

pub async fn open(
    State(cloud): Sim,
    Path(id): Path<String>,
    Body(NewPreview { port }): Body<NewPreview>,
) -> Result<(StatusCode, Json<Value>)> {
    let mut fleet = cloud.lock();
    let found = fleet.running(TEAM, &find(&fleet, &id)?.session().id)?;
    if details(found).preview.is_some() {
        return Err(ApiError::of(StatusCode::CONFLICT).saying("The VM already has a preview"));
    }
    let (vm, preview) = (found.id.clone(), random_id());
    set_preview(&mut fleet, &vm, Some((preview.clone(), port)))?;
    let answer = json!({"preview": {
        "previewId": preview,
        "sandboxId": id,
        "port": port,
        "url": format!("{}/", fleet.vm(&vm)?.routes[0].url),
        "expiresAt": humantime::format_rfc3339_millis(SystemTime::now() + LIFETIME).to_string(),
    }});
    tokio::spawn(async move {
        tokio::time::sleep(LIFETIME).await;
        remove(cloud, &id, &preview)
    });
    Ok((StatusCode::CREATED, Json(answer)))
}

pub async fn close(
    State(cloud): Sim,
    Path((id, preview)): Path<(String, String)>,
) -> Result<StatusCode> {
    remove(cloud, &id, &preview).map(|()| StatusCode::NO_CONTENT)
}

fn remove(cloud: &'static Cloud, id: &str, preview: &str) -> Result<()> {
    let mut fleet = cloud.lock();
    let found = find(&fleet, id)?;
    if details(found).preview.as_deref() != Some(preview) {
        return Err(ApiError::of(StatusCode::NOT_FOUND));
    }
    let vm = found.id.clone();
    set_preview(&mut fleet, &vm, None)
}
