//! Probes and metrics.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context as _;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::context::Context;

#[derive(Clone)]
pub enum Role {
    /// Checking the cluster or, having won the lease, filling its caches.
    Starting,
    Standby,
    Leader(Arc<Context>),
}

/// Binds the address, and returns the future that serves it.
pub async fn listen(
    address: SocketAddr,
    role: watch::Receiver<Role>,
) -> anyhow::Result<impl Future<Output = ()>> {
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(address = %listener.local_addr()?, "serving probes and metrics");
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(role);
    Ok(async move {
        if let Err(error) = axum::serve(listener, routes).await {
            tracing::error!(%error, "cannot serve probes and metrics");
        }
    })
}

async fn readiness(State(role): State<watch::Receiver<Role>>) -> impl IntoResponse {
    match *role.borrow() {
        Role::Starting => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
        Role::Standby => (StatusCode::OK, "standing by\n"),
        Role::Leader(_) => (StatusCode::OK, "leading\n"),
    }
}

async fn metrics(State(role): State<watch::Receiver<Role>>) -> impl IntoResponse {
    let text = match &*role.borrow() {
        Role::Leader(cx) => crate::metrics::encode(Some(cx)),
        Role::Starting | Role::Standby => crate::metrics::encode(None),
    };
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
