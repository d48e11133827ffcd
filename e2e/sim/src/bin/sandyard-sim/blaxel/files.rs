//! Uploads in parts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{OriginalUri, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result, require};
use super::gate::At;
use super::record::record_mut;
use super::standby;
use crate::cloud::Error;
use crate::table::Sim;

#[derive(Clone)]
pub struct Upload {
    path: PathBuf,
    mode: u32,
    parts: BTreeMap<u32, Bytes>,
}

#[derive(Deserialize)]
pub struct Beginning {
    permissions: String,
}

pub async fn initiate(
    State(cloud): Sim,
    at: At,
    OriginalUri(uri): OriginalUri,
    Json(Beginning { permissions }): Json<Beginning>,
) -> Result<Json<Value>> {
    let id = standby::enter(cloud, &at).await?;
    let mode = u32::from_str_radix(&permissions, 8);
    let mode = mode.map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, error))?;
    let (upload, mut fleet) = (cloud.new_id("upload-"), cloud.lock());
    let vm = fleet.vm_mut(&id)?;
    // A path is relative unless a slash in it is doubled or escaped.
    let base = if uri.path().contains("%2F") { Path::new("/") } else { &vm.spec.cwd };
    let path = base.join(at.path);
    let answer = json!({"uploadId": upload, "path": path});
    record_mut(vm).uploads.insert(upload, Upload { path, mode, parts: BTreeMap::new() });
    Ok(Json(answer))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    part_number: u32,
    #[serde(default)]
    etag: String,
}

fn etag(number: u32, content: &[u8]) -> String {
    format!("{number}-{}", content.len())
}

pub async fn part(
    State(cloud): Sim,
    at: At,
    Query(Part { part_number, .. }): Query<Part>,
    headers: HeaderMap,
    form: Bytes,
) -> Result<Json<Value>> {
    let id = standby::enter(cloud, &at).await?;
    require((1..=10_000).contains(&part_number), "partNumber must be from 1 to 10000")?;
    let no_file = || ApiError::new(StatusCode::BAD_REQUEST, "the form must have just a file");
    let content = form.slice_ref(only_file(&headers, &form).ok_or_else(no_file)?);
    let (etag, size) = (etag(part_number, &content), content.len());
    let mut fleet = cloud.lock();
    let upload = record_mut(fleet.vm_mut(&id)?).uploads.get_mut(&at.upload);
    upload.ok_or(Error::NotFound("upload"))?.parts.insert(part_number, content);
    Ok(Json(json!({"partNumber": part_number, "etag": etag, "size": size})))
}

fn only_file<'a>(headers: &HeaderMap, form: &'a [u8]) -> Option<&'a [u8]> {
    let kind = headers.get(header::CONTENT_TYPE)?.to_str().ok()?;
    let boundary = kind.strip_prefix("multipart/form-data; boundary=")?;
    let field = form.strip_prefix(format!("--{boundary}\r\n").as_bytes())?;
    let field = field.trim_ascii_end().strip_suffix(format!("\r\n--{boundary}--").as_bytes())?;
    let (head, rest) = field.split_at(field.windows(4).position(|it| it == b"\r\n\r\n")?);
    str::from_utf8(head).ok()?.contains(r#"name="file"; filename="#).then_some(&rest[4..])
}

#[derive(Deserialize)]
pub struct Completion {
    parts: Vec<Part>,
}

pub async fn complete(
    State(cloud): Sim,
    at: At,
    Json(Completion { parts }): Json<Completion>,
) -> Result<Json<Value>> {
    let id = standby::enter(cloud, &at).await?;
    let (upload, guest) = {
        let mut fleet = cloud.lock();
        let vm = fleet.vm_mut(&id)?;
        let upload = record_mut(vm).uploads.remove(&at.upload).ok_or(Error::NotFound("upload"))?;
        (upload, vm.boot.guest.clone())
    };
    let mut content = Vec::new();
    for Part { part_number, etag: sent } in parts {
        let part = upload.parts.get(&part_number).filter(|it| etag(part_number, it) == sent);
        content.extend_from_slice(part.ok_or(Error::NotFound("part"))?);
    }
    guest.started().await?.write(&upload.path, upload.mode, &content).await?;
    Ok(Json(json!({"path": upload.path, "message": "Multipart upload completed successfully"})))
}
