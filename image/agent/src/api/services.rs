//! The status, logs and restart of services. None of it holds the VM open.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use sandyard_protocol::services::{LOGS, RESTART, SERVICES, ServiceState, ServiceStatus};
use sandyard_protocol::tasks::OutputQuery;
use utoipa::OpenApi;

use super::error::ApiError;
use super::extract::{Params, Segment};
use super::{Agent, scope, tasks};

#[derive(OpenApi)]
#[openapi(paths(list_services, restart_service, service_logs))]
pub struct Doc;

pub fn routes() -> Router<Agent> {
    Router::new()
        .route(SERVICES, get(list_services))
        .route(RESTART, post(restart_service))
        .route(LOGS, get(service_logs))
}

/// List the services
#[utoipa::path(get, path = SERVICES, security(("token" = ["exec"])),
    responses((status = OK, body = Vec<ServiceStatus>)))]
async fn list_services(_: scope::Exec, State(agent): State<Agent>) -> Json<Vec<ServiceStatus>> {
    Json(agent.services.statuses())
}

/// End a service's processes and start it anew
#[utoipa::path(post, path = RESTART, security(("token" = ["exec"])),
    params(("name" = String, Path)), responses((status = OK, body = ServiceStatus)))]
async fn restart_service(
    _: scope::Exec,
    State(agent): State<Agent>,
    Segment(name): Segment<String>,
) -> Result<Json<ServiceStatus>, ApiError> {
    agent.services.restart(&name).await;
    let status = agent.services.status(&name).ok_or_else(|| unknown(&name))?;
    if status.state == ServiceState::Waiting {
        return Err(ApiError::new(StatusCode::CONFLICT, "services start once the boot is done"));
    }
    Ok(Json(status))
}

/// Read or follow a service's output
#[utoipa::path(get, path = LOGS, security(("token" = ["exec"])),
    params(("name" = String, Path), OutputQuery),
    responses(
        (status = OK, content_type = "application/octet-stream", description = "Both streams",
            headers(("sandyard-offset" = u64, description = "The offset of the first byte"))),
        (status = GONE, description = "The output at this offset has been dropped")))]
async fn service_logs(
    _: scope::Exec,
    State(agent): State<Agent>,
    Segment(name): Segment<String>,
    Params(query): Params<OutputQuery>,
) -> Result<Response, ApiError> {
    tasks::serve_output(agent.services.log(&name).ok_or_else(|| unknown(&name))?, query)
}

fn unknown(name: &str) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, format!("no service is called {name:?}"))
}
