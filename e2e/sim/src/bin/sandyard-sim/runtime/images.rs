//! Images that keep a sandbox's disk. They are the core's snapshots, and outlive their sandbox.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use parking_lot::Mutex;
use sandyard_sim::SnapshotStatus;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Sim;
use super::error::Result;
use super::gate::TEAM;
use super::page::Paging;
use super::sandboxes::{Labels, reach};
use crate::cloud::clock::{self, Millis};
use crate::cloud::{Cloud, Error};

/// By id, and so oldest first.
#[derive(Clone, Default)]
pub struct Images(Arc<Mutex<BTreeMap<String, Image>>>);

struct Image {
    name: String,
    labels: Labels,
    has_failed: bool,
    /// It is `making` until then.
    made_at: Millis,
}

impl Image {
    fn describe(&self, id: &str) -> Value {
        let state = match self.has_failed {
            _ if clock::now() < self.made_at => "making",
            true => "failed",
            false => "ready",
        };
        json!({"id": id, "object": "image", "name": self.name, "state": state, "labels": self.labels})
    }
}

/// Without `image` it would be a snapshot with memory, which is not simulated.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    image: String,
    #[serde(default)]
    labels: Labels,
}

/// Each call makes a further version of the name.
pub async fn keep(
    cloud: &'static Cloud,
    images: &Images,
    sandbox: &str,
    Request { image: name, labels }: Request,
) -> Result<Json<Value>> {
    reach(cloud, sandbox).await?;
    let (id, switches) = (cloud.snapshot_live(sandbox, false).await?, cloud.switches());
    let has_failed = cloud.lock().snapshot(TEAM, &id)?.status() == SnapshotStatus::Failed;
    let made_at = match switches.never_snapshot {
        true => Millis::MAX,
        false => clock::now() + clock::millis(switches.stop_delay),
    };
    let image = Image { name, labels, has_failed, made_at };
    let mut answer = image.describe(&id);
    answer["state"] = json!("making");
    images.0.lock().insert(id, image);
    Ok(Json(answer))
}

pub async fn list(
    State(cloud): Sim,
    Extension(images): Extension<Images>,
    Query(paging): Query<Paging>,
) -> Result<Json<Value>> {
    let images = images.0.lock();
    let wanted = images.iter().rev().filter(|(id, image)| {
        paging.cursor.as_ref().is_none_or(|cursor| *id < cursor)
            && paging.name.as_ref().is_none_or(|name| *name == image.name)
    });
    paging.page(cloud, wanted.map(|(id, image)| image.describe(id)))
}

pub async fn get(
    Extension(images): Extension<Images>,
    Path(id): Path<String>,
) -> Result<Json<Value>> {
    Ok(Json(images.0.lock().get(&id).ok_or(Error::NotFound("image"))?.describe(&id)))
}

pub async fn delete(
    State(cloud): Sim,
    Extension(images): Extension<Images>,
    Path(id): Path<String>,
) -> Result<Json<Value>> {
    let mut answer = images.0.lock().remove(&id).ok_or(Error::NotFound("image"))?.describe(&id);
    cloud.lock().delete_snapshot(TEAM, &id)?;
    answer["state"] = json!("deleted");
    Ok(Json(answer))
}
