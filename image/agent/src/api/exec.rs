//! Bounded commands and their receipts.

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use sandyard_protocol::exec::{EXEC, ExecRequest, RECEIPT, RECEIPTS, Receipt};
use utoipa::OpenApi;

use super::error::ApiError;
use super::extract::{JsonBody, Segment};
use super::{Agent, scope};
use crate::commands::Launcher;

/// Room for the longest command with every character escaped.
const MAX_BODY_BYTES: usize = 256 << 10;

#[derive(OpenApi)]
#[openapi(paths(exec, list_receipts, get_receipt))]
pub struct Doc;

pub fn routes() -> Router<Agent> {
    Router::new()
        .route(EXEC, post(exec).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .route(RECEIPTS, get(list_receipts))
        .route(RECEIPT, get(get_receipt))
}

/// Run a command and wait for its receipt
#[utoipa::path(post, path = EXEC, security(("token" = ["exec"])), request_body = ExecRequest,
    responses((status = OK, body = Receipt)))]
async fn exec(
    _: scope::Exec,
    State(agent): State<Agent>,
    launcher: Launcher,
    JsonBody(request): JsonBody<ExecRequest>,
) -> Result<Json<Receipt>, ApiError> {
    Ok(Json(agent.receipts.exec(launcher, request).await?))
}

/// List the latest 100 receipts, newest first
#[utoipa::path(get, path = RECEIPTS, security(("token" = ["exec"])),
    responses((status = OK, body = Vec<Receipt>)))]
async fn list_receipts(
    _: scope::Exec,
    State(agent): State<Agent>,
    launcher: Launcher,
) -> Result<Json<Vec<Receipt>>, ApiError> {
    Ok(Json(agent.receipts.history(&launcher.config.vm)?))
}

/// Get a receipt without waiting
#[utoipa::path(get, path = RECEIPT, security(("token" = ["exec"])), params(("id" = String, Path)),
    responses((status = OK, body = Receipt)))]
async fn get_receipt(
    _: scope::Exec,
    State(agent): State<Agent>,
    launcher: Launcher,
    Segment(id): Segment<String>,
) -> Result<Json<Receipt>, ApiError> {
    Ok(Json(agent.receipts.find(&launcher.config.vm, &id)?))
}
