//! The HTTP API. Each feature's module gives its `routes` and its part of the OpenAPI document.

mod error;
mod extract;
mod gate;
mod openapi;
mod scope;
mod status;
mod upgrade;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Router, middleware};
use tower_http::cors::{AllowHeaders, CorsLayer};

use self::error::ApiError;
pub use self::gate::Gate;
pub use self::openapi::print as print_openapi;
use crate::activity::Tracker;
use crate::boot::Boot;
use crate::process::Reaper;

/// What the handlers share.
#[derive(Clone)]
pub struct Agent {
    boot_id: String,
    gate: Arc<Gate>,
    boot: Arc<Boot>,
    activity: Tracker,
    reaper: Reaper,
}

impl Agent {
    pub fn new(gate: Gate, reaper: Reaper) -> anyhow::Result<Self> {
        Ok(Self {
            boot_id: format!("{:016x}", getrandom::u64()?),
            gate: Arc::new(gate),
            boot: Arc::new(Boot::new(reaper.clone())),
            activity: Tracker::new(),
            reaper,
        })
    }
}

pub fn router(agent: Agent) -> Router {
    let gate = agent.gate.clone();
    let routes = Router::new()
        .merge(status::routes())
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "no such route"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .with_state(agent);
    // The gate stands before routing, so a refusal does not even tell which routes exist.
    Router::new()
        .fallback_service(routes)
        .layer(middleware::from_fn_with_state(gate, gate::guard))
        // To a browser, a wildcard among the allowed headers does not cover `Authorization`.
        .layer(CorsLayer::permissive().allow_headers(AllowHeaders::mirror_request()))
}
