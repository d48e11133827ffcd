//! The agent's own state: its health, its config and whether it is in use.

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, put};
use axum::{Extension, Json, Router};
use sandyard_protocol::boot::{Config, MAX_CONFIG_BYTES, Provenance, Report};
use sandyard_protocol::socket::Socket;
use sandyard_protocol::tasks::OutputQuery;
use sandyard_protocol::token::Claims;
use sandyard_protocol::{Activity, Health, Info, routes};
use utoipa::OpenApi;

use super::error::ApiError;
use super::extract::{JsonBody, Params};
use super::upgrade::Upgrade;
use super::{Agent, scope, tasks};

#[derive(OpenApi)]
#[openapi(paths(health, info, configure, report, provenance, build_log, activity, hold))]
pub struct Doc;

pub fn routes() -> Router<Agent> {
    Router::new()
        .route(routes::HEALTH, get(health))
        .route(routes::INFO, get(info))
        .route(routes::CONFIG, put(configure).layer(DefaultBodyLimit::max(MAX_CONFIG_BYTES)))
        .route(routes::BOOT, get(report))
        .route(routes::PROVENANCE, get(provenance))
        .route(routes::BUILD_LOG, get(build_log))
        .route(routes::ACTIVITY, get(activity))
        .route(routes::HOLD, get(hold))
}

/// Tell that the agent runs
#[utoipa::path(get, path = routes::HEALTH, responses((status = OK, body = Health)))]
async fn health(State(agent): State<Agent>) -> Json<Health> {
    Json(Health {
        boot_id: agent.boot_id,
        trust: agent.gate.trust().fingerprint(),
        generation: agent.boot.generation(),
    })
}

/// Describe the agent
#[utoipa::path(get, path = routes::INFO, security(("token" = [])),
    responses((status = OK, body = Info)))]
async fn info(State(agent): State<Agent>, Extension(claims): Extension<Claims>) -> Json<Info> {
    Json(Info {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        audience: claims.aud,
        boot_id: agent.boot_id,
    })
}

/// Replace the config
#[utoipa::path(put, path = routes::CONFIG, security(("token" = ["admin"])), request_body = Config,
    responses((status = OK, body = Report)))]
async fn configure(
    _: scope::Admin,
    State(agent): State<Agent>,
    JsonBody(config): JsonBody<Config>,
) -> Result<Json<Report>, ApiError> {
    agent.boot.configure(config).map_err(|stale| ApiError::new(StatusCode::CONFLICT, stale))?;
    Ok(Json(agent.boot.report().await))
}

/// Report on the boot
#[utoipa::path(get, path = routes::BOOT, security(("token" = ["admin"])),
    responses((status = OK, body = Report)))]
async fn report(_: scope::Admin, State(agent): State<Agent>) -> Json<Report> {
    Json(agent.boot.report().await)
}

/// Tell how a trial's golden was made
#[utoipa::path(get, path = routes::PROVENANCE, security(("token" = ["admin"])),
    responses((status = OK, body = Provenance)))]
async fn provenance(
    _: scope::Admin,
    State(agent): State<Agent>,
) -> Result<Json<Provenance>, ApiError> {
    let refused = |error| ApiError::new(StatusCode::CONFLICT, format!("{error:#}"));
    agent.boot.provenance().map(Json).map_err(refused)
}

/// Read or follow the output of a golden's build or checks
#[utoipa::path(get, path = routes::BUILD_LOG, security(("token" = ["log"])), params(OutputQuery),
    responses(
        (status = OK, content_type = "application/octet-stream", description = "Both streams",
            headers(("sandyard-offset" = u64, description = "The offset of the first byte"))),
        (status = GONE, description = "The output at this offset has been dropped")))]
async fn build_log(
    _: scope::Log,
    State(agent): State<Agent>,
    Params(query): Params<OutputQuery>,
) -> Result<Response, ApiError> {
    let no_build = || ApiError::new(StatusCode::NOT_FOUND, "this VM has begun no build");
    tasks::serve_output(agent.boot.transcript().ok_or_else(no_build)?, query)
}

/// Tell how long the VM has been idle
#[utoipa::path(get, path = routes::ACTIVITY, security(("token" = ["admin"])),
    responses((status = OK, body = Activity)))]
async fn activity(_: scope::Admin, State(agent): State<Agent>) -> Json<Activity> {
    Json(agent.activity.activity())
}

/// Hold the VM open
#[utoipa::path(get, path = routes::HOLD,
    security(("token" = ["exec"]), ("token" = ["files"]), ("token" = ["terminal"]),
        ("token" = ["tunnel"])),
    responses((status = SWITCHING_PROTOCOLS, description = "A WebSocket without messages")))]
async fn hold(_: scope::AnyUser, upgrade: Upgrade) -> Response {
    upgrade.serve(Socket::closed)
}
