//! Tasks and their output.

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use sandyard_protocol::tasks::{
    CANCEL, OFFSET_HEADER, OUTPUT, OutputQuery, TASK, TASKS, Task, TaskRequest,
};
use utoipa::OpenApi;

use super::error::ApiError;
use super::extract::{JsonBody, Params, Segment};
use super::{Agent, scope};
use crate::backlog::{Backlog, Read};
use crate::commands::Launcher;

const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(OpenApi)]
#[openapi(paths(start_task, list_tasks, get_task, cancel_task, task_output))]
pub struct Doc;

pub fn routes() -> Router<Agent> {
    Router::new()
        .route(TASKS, get(list_tasks).post(start_task).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .route(TASK, get(get_task))
        .route(CANCEL, post(cancel_task))
        .route(OUTPUT, get(task_output))
}

/// Start a task
#[utoipa::path(post, path = TASKS, security(("token" = ["exec"])), request_body = TaskRequest,
    responses((status = OK, body = Task)))]
async fn start_task(
    _: scope::Exec,
    State(agent): State<Agent>,
    launcher: Launcher,
    JsonBody(request): JsonBody<TaskRequest>,
) -> Result<Json<Task>, ApiError> {
    Ok(Json(agent.tasks.start(launcher, request)?))
}

/// List the tasks that run and the latest 100, newest first
#[utoipa::path(get, path = TASKS, security(("token" = ["exec"])),
    responses((status = OK, body = Vec<Task>)))]
async fn list_tasks(
    _: scope::Exec,
    State(agent): State<Agent>,
    launcher: Launcher,
) -> Result<Json<Vec<Task>>, ApiError> {
    Ok(Json(agent.tasks.history(&launcher.config.vm)?))
}

/// Get a task
#[utoipa::path(get, path = TASK, security(("token" = ["exec"])), params(("id" = String, Path)),
    responses((status = OK, body = Task)))]
async fn get_task(
    _: scope::Exec,
    State(agent): State<Agent>,
    launcher: Launcher,
    Segment(id): Segment<String>,
) -> Result<Json<Task>, ApiError> {
    Ok(Json(agent.tasks.find(&launcher.config.vm, &id)?))
}

/// End a task and wait for it
#[utoipa::path(post, path = CANCEL, security(("token" = ["exec"])), params(("id" = String, Path)),
    responses((status = OK, body = Task)))]
async fn cancel_task(
    _: scope::Exec,
    State(agent): State<Agent>,
    launcher: Launcher,
    Segment(id): Segment<String>,
) -> Result<Json<Task>, ApiError> {
    Ok(Json(agent.tasks.cancel(&launcher.config.vm, &id).await?))
}

/// Read or follow a task's output
#[utoipa::path(get, path = OUTPUT, security(("token" = ["exec"])),
    params(("id" = String, Path), OutputQuery),
    responses(
        (status = OK, content_type = "application/octet-stream", description = "Both streams",
            headers(("sandyard-offset" = u64, description = "The offset of the first byte"))),
        (status = GONE, description = "The output at this offset has been dropped")))]
async fn task_output(
    _: scope::Exec,
    State(agent): State<Agent>,
    launcher: Launcher,
    Segment(id): Segment<String>,
    Params(query): Params<OutputQuery>,
) -> Result<Response, ApiError> {
    let output = agent.tasks.output(&launcher.config.vm, &id)?;
    serve_output(output.ok_or_else(|| gone("all of this task's output has been dropped"))?, query)
}

fn gone(message: &str) -> ApiError {
    ApiError::new(StatusCode::GONE, message)
}

pub fn serve_output(output: Backlog, query: OutputQuery) -> Result<Response, ApiError> {
    let kept = output.kept();
    let offset = query.offset.unwrap_or(kept.start);
    if offset < kept.start {
        return Err(gone(&format!("the output before offset {} has been dropped", kept.start)));
    }
    if offset > kept.end {
        let message = format!("the output so far ends at offset {}", kept.end);
        return Err(ApiError::new(StatusCode::RANGE_NOT_SATISFIABLE, message));
    }
    let body = stream(output, offset, if query.follow { u64::MAX } else { kept.end });
    let content_type = [(header::CONTENT_TYPE, "application/octet-stream")];
    Ok((content_type, [(OFFSET_HEADER, offset)], body).into_response())
}

/// Breaks off rather than skip, so that a reader who resumes is told what it has missed.
fn stream(output: Backlog, from: u64, until: u64) -> Body {
    Body::from_stream(futures::stream::try_unfold(from, move |offset| {
        let output = output.clone();
        async move {
            if offset >= until {
                return Ok(None);
            }
            match output.read(offset).await {
                Read::Bytes(bytes) => {
                    let next = offset + bytes.len() as u64;
                    Ok(Some((bytes, next)))
                }
                Read::Dropped => Err("the reader has fallen behind"),
                Read::Exit(_) => Ok(None),
            }
        }
    }))
}
