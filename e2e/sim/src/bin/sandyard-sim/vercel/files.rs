//! Files in a running session.

use std::path::PathBuf;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Sim;
use super::error::{ApiError, Result, require};
use super::extract::{Body, InSession};
use crate::guest::Refusal;
use crate::traffic::drain;

pub async fn write(State(cloud): Sim, at: InSession, request: Request) -> Result<Json<Value>> {
    let (parts, archive) = request.into_parts();
    let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
    let entered = async {
        let gzip = header("content-type") == Some("application/gzip");
        require(gzip, "the body must be application/gzip")?;
        Ok(cloud.enter(&at.team, &at.session).await?)
    };
    let (guest, mut into) = match entered.await {
        Ok(entered) => entered,
        Err(error) => {
            drain(archive).await;
            return Err(error);
        }
    };
    into.extend(header("x-cwd"));
    let unpacked = guest.unpack(&into, archive).await;
    unpacked.map_err(|refusal| ApiError::refused("write_file_failed", refusal))?;
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
pub struct Target {
    path: PathBuf,
    cwd: Option<PathBuf>,
    #[serde(default)]
    recursive: bool,
}

impl Target {
    fn resolve(&self, mut base: PathBuf) -> PathBuf {
        base.extend(&self.cwd);
        base.join(&self.path)
    }
}

pub async fn read(State(cloud): Sim, at: InSession, Body(file): Body<Target>) -> Result<Response> {
    let (guest, cwd) = cloud.enter(&at.team, &at.session).await?;
    let content = guest.read(file.resolve(cwd)).await.map_err(|refusal| match refusal {
        Refusal::NotFound => ApiError::not_found(refusal),
        _ => ApiError::refused("file_error", refusal),
    })?;
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], content).into_response())
}

pub async fn mkdir(
    State(cloud): Sim,
    at: InSession,
    Body(dir): Body<Target>,
) -> Result<Json<Value>> {
    let (guest, cwd) = cloud.enter(&at.team, &at.session).await?;
    let made = guest.make_dir(dir.resolve(cwd), dir.recursive).await;
    made.map_err(|refusal| ApiError::refused("file_error", refusal))?;
    Ok(Json(json!({})))
}
