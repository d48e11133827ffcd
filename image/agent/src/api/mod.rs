//! The HTTP API. Each feature's module gives its `routes` and its part of the OpenAPI document.

mod commands;
mod error;
mod exec;
mod extract;
mod files;
mod gate;
mod openapi;
mod page;
mod scope;
mod services;
mod ssh;
mod status;
mod stream;
mod tasks;
mod terminal;
mod tunnel;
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
use crate::commands::bounded::Receipts;
use crate::commands::tasks::Tasks;
use crate::commands::terminals::Terminals;
use crate::preview;
use crate::process::Reaper;
use crate::services::Services;

/// What the handlers share.
#[derive(Clone)]
pub struct Agent {
    boot_id: String,
    gate: Arc<Gate>,
    boot: Arc<Boot>,
    activity: Tracker,
    reaper: Reaper,
    services: Arc<Services>,
    receipts: Receipts,
    tasks: Tasks,
    terminals: Terminals,
    ssh: crate::ssh::Server,
}

impl Agent {
    /// Also starts to serve the previews.
    pub fn new(gate: Gate, reaper: Reaper, previews: preview::Listeners) -> anyhow::Result<Self> {
        let (gate, activity) = (Arc::new(gate), Tracker::new());
        let boot = Arc::new(Boot::new(reaper.clone()));
        let services = Services::start(boot.clone(), reaper.clone(), previews.ports());
        previews.serve(&gate, &services, &activity);
        Ok(Self {
            boot_id: format!("{:016x}", getrandom::u64()?),
            gate,
            boot,
            activity,
            reaper,
            services,
            receipts: Receipts::default(),
            tasks: Tasks::default(),
            terminals: Terminals::default(),
            ssh: crate::ssh::Server::new()?,
        })
    }
}

pub fn router(agent: Agent) -> Router {
    let gate = agent.gate.clone();
    let routes = Router::new()
        .merge(status::routes())
        .merge(exec::routes())
        .merge(stream::routes())
        .merge(tasks::routes())
        .merge(terminal::routes())
        .merge(page::routes())
        .merge(ssh::routes())
        .merge(files::routes())
        .merge(files::transfer::routes())
        .merge(tunnel::routes())
        .merge(services::routes())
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
