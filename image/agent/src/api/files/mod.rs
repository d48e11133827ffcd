//! Listing, and files that are small enough for one JSON body.

mod path;
pub mod transfer;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use sandyard_protocol::files::{
    Binary, Listing, MAX_BINARY_BYTES, MAX_TEXT_BYTES, NewBinary, NewText, Stat, Text, Written,
    routes,
};
use utoipa::OpenApi;

use self::path::{Target, unprocessable};
use super::error::ApiError;
use super::extract::JsonBody;
use super::{Agent, scope};
use crate::files;

/// JSON may spend six bytes on one, as in `\u0000`.
const MAX_TEXT_BODY: usize = 6 * MAX_TEXT_BYTES + 1024;
/// Base64 adds a third, and some encoders escape its slashes.
const MAX_BINARY_BODY: usize = MAX_BINARY_BYTES * 3 / 2;

#[derive(OpenApi)]
#[openapi(paths(list_folder, stat, read_text, write_text, read_binary, write_binary, mkdir))]
pub struct Doc;

pub fn routes() -> Router<Agent> {
    let text = get(read_text).put(write_text).layer(DefaultBodyLimit::max(MAX_TEXT_BODY));
    let binary = get(read_binary).put(write_binary).layer(DefaultBodyLimit::max(MAX_BINARY_BODY));
    Router::new()
        .route(routes::LIST, get(list_folder))
        .route(routes::STAT, get(stat))
        .route(routes::TEXT, text)
        .route(routes::BINARY, binary)
        .route(routes::MKDIR, post(mkdir))
}

/// List a folder
#[utoipa::path(get, path = routes::LIST, security(("token" = ["files"])), params(Target),
    responses((status = OK, body = Listing)))]
async fn list_folder(_: scope::Files, target: Target) -> Result<Json<Listing>, ApiError> {
    target.on_disk(files::list).await.map(Json)
}

/// Describe what is at a path
#[utoipa::path(get, path = routes::STAT, security(("token" = ["files"])), params(Target),
    responses((status = OK, body = Stat)))]
async fn stat(_: scope::Files, target: Target) -> Result<Json<Stat>, ApiError> {
    let stat = target.on_disk(|path| path.locate()?.stat()).await?;
    let absent = || format!("{:?} does not exist", target.path.as_path());
    stat.map(Json).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, absent()))
}

/// Read a text file
#[utoipa::path(get, path = routes::TEXT, security(("token" = ["files"])), params(Target),
    responses((status = OK, body = Text)))]
async fn read_text(_: scope::Files, target: Target) -> Result<Json<Text>, ApiError> {
    let content = target.on_disk(|path| files::read(path, MAX_TEXT_BYTES)).await?;
    let text = String::from_utf8(content).map_err(|_| unprocessable("the file is not UTF-8"))?;
    Ok(Json(Text { path: target.path.to_string(), text }))
}

/// Write a text file
#[utoipa::path(put, path = routes::TEXT, security(("token" = ["files"])), params(Target),
    request_body = NewText, responses((status = OK, body = Written)))]
async fn write_text(
    _: scope::Files,
    target: Target,
    JsonBody(NewText { text }): JsonBody<NewText>,
) -> Result<Json<Written>, ApiError> {
    write(target, text.into_bytes(), MAX_TEXT_BYTES).await
}

/// Read any file as base64
#[utoipa::path(get, path = routes::BINARY, security(("token" = ["files"])), params(Target),
    responses((status = OK, body = Binary)))]
async fn read_binary(_: scope::Files, target: Target) -> Result<Json<Binary>, ApiError> {
    let reading = target.on_disk(|path| Ok(BASE64.encode(files::read(path, MAX_BINARY_BYTES)?)));
    Ok(Json(Binary { base64: reading.await?, path: target.path.to_string() }))
}

/// Write any file from base64
#[utoipa::path(put, path = routes::BINARY, security(("token" = ["files"])), params(Target),
    request_body = NewBinary, responses((status = OK, body = Written)))]
async fn write_binary(
    _: scope::Files,
    target: Target,
    JsonBody(NewBinary { base64 }): JsonBody<NewBinary>,
) -> Result<Json<Written>, ApiError> {
    let content = BASE64.decode(base64).map_err(|_| unprocessable("the content is not base64"))?;
    write(target, content, MAX_BINARY_BYTES).await
}

/// Create a folder and its parents
#[utoipa::path(post, path = routes::MKDIR, security(("token" = ["files"])), params(Target),
    responses((status = OK, body = Written)))]
async fn mkdir(_: scope::Files, target: Target) -> Result<Json<Written>, ApiError> {
    target.on_disk(files::mkdir).await?;
    Ok(Json(Written { path: target.path.to_string() }))
}

async fn write(target: Target, content: Vec<u8>, limit: usize) -> Result<Json<Written>, ApiError> {
    if content.len() > limit {
        let message = format!("the content is larger than {limit} bytes: upload it instead");
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    target.on_disk(move |path| files::write(path, &content)).await?;
    Ok(Json(Written { path: target.path.to_string() }))
}
