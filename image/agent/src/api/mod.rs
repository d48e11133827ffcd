//! The HTTP API.

mod error;
mod gate;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Extension, Json, Router, middleware};
use sandyard_protocol::boot::{MAX_CONFIG_BYTES, Report};
use sandyard_protocol::token::Claims;
use sandyard_protocol::{Health, Info, routes};
use tower_http::cors::{AllowHeaders, CorsLayer};

use self::error::ApiError;
use self::gate::Admin;
pub use self::gate::Gate;
use crate::boot::Boot;

#[derive(Clone)]
struct Agent {
    boot_id: String,
    gate: Arc<Gate>,
    boot: Arc<Boot>,
}

pub fn router(gate: Gate, boot: Boot) -> anyhow::Result<Router> {
    let gate = Arc::new(gate);
    let boot_id = format!("{:016x}", getrandom::u64()?);
    let routes = Router::new()
        .route(routes::HEALTH, get(health))
        .route(routes::INFO, get(info))
        .route(routes::CONFIG, put(configure).layer(DefaultBodyLimit::max(MAX_CONFIG_BYTES)))
        .route(routes::BOOT, get(report))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "no such route"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .with_state(Agent { boot_id, gate: gate.clone(), boot: Arc::new(boot) });
    // The gate stands before routing, so a refusal does not even tell which routes exist.
    Ok(Router::new()
        .fallback_service(routes)
        .layer(middleware::from_fn_with_state(gate, gate::guard))
        // To a browser, a wildcard among the allowed headers does not cover `Authorization`.
        .layer(CorsLayer::permissive().allow_headers(AllowHeaders::mirror_request())))
}

async fn health(State(agent): State<Agent>) -> Json<Health> {
    Json(Health {
        boot_id: agent.boot_id,
        trust: agent.gate.trust().fingerprint(),
        generation: agent.boot.generation(),
    })
}

async fn info(State(agent): State<Agent>, Extension(claims): Extension<Claims>) -> Json<Info> {
    Json(Info {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        audience: claims.aud,
        boot_id: agent.boot_id,
    })
}

async fn configure(
    _: Admin,
    State(agent): State<Agent>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Report>, ApiError> {
    let config = serde_json::from_slice(&body?)?;
    agent.boot.configure(config).map_err(|stale| ApiError::new(StatusCode::CONFLICT, stale))?;
    Ok(Json(agent.boot.report().await))
}

async fn report(_: Admin, State(agent): State<Agent>) -> Json<Report> {
    Json(agent.boot.report().await)
}
