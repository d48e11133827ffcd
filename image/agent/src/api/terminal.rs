//! Attaching to terminals.

use std::io;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use sandyard_protocol::process::{Notice, STDOUT, Size};
use sandyard_protocol::socket::{CHUNK_BYTES, Frame, Sender};
use sandyard_protocol::terminal::{AttachQuery, TERMINAL, TERMINALS, Terminal};
use utoipa::OpenApi;

use super::error::ApiError;
use super::extract::{Params, Segment};
use super::stream::{converse, output_frame};
use super::upgrade::Upgrade;
use super::{Agent, scope};
use crate::backlog::Read;
use crate::commands::Launcher;
use crate::commands::terminals::Session;

#[derive(OpenApi)]
#[openapi(paths(list_terminals, attach_terminal, end_terminal))]
pub struct Doc;

pub fn routes() -> Router<Agent> {
    Router::new()
        .route(TERMINALS, get(list_terminals))
        .route(TERMINAL, get(attach_terminal).delete(end_terminal))
}

/// List the terminals
#[utoipa::path(get, path = TERMINALS, security(("token" = ["terminal"])),
    responses((status = OK, body = Vec<Terminal>)))]
async fn list_terminals(_: scope::Terminal, State(agent): State<Agent>) -> Json<Vec<Terminal>> {
    Json(agent.terminals.list())
}

/// Attach to a terminal, and start its shell unless it runs
///
/// The messages are those of a streamed command, without the `Start`.
#[utoipa::path(get, path = TERMINAL, security(("token" = ["terminal"])),
    params(("name" = String, Path), AttachQuery),
    responses((status = SWITCHING_PROTOCOLS, description = "A WebSocket")))]
async fn attach_terminal(
    _: scope::Terminal,
    State(agent): State<Agent>,
    launcher: Launcher,
    Segment(name): Segment<String>,
    Params(query): Params<AttachQuery>,
    upgrade: Upgrade,
) -> Result<Response, ApiError> {
    let size = query.cols.zip(query.rows).map(|(cols, rows)| Size { cols, rows });
    let session = agent.terminals.attach(&launcher, &name, size)?;
    let offset = query.offset.filter(|_| query.session.as_ref() == Some(&session.id));
    Ok(upgrade.serve(async move |socket| {
        let output = send_output(&session, offset.unwrap_or_default(), socket.sender.clone());
        converse(socket, session.controls.clone(), output).await;
    }))
}

/// End a terminal's shell
#[utoipa::path(delete, path = TERMINAL, security(("token" = ["terminal"])),
    params(("name" = String, Path)),
    responses((status = NO_CONTENT, description = "The shell has been hung up on")))]
async fn end_terminal(
    _: scope::Terminal,
    State(agent): State<Agent>,
    Segment(name): Segment<String>,
) -> Result<StatusCode, ApiError> {
    agent.terminals.end(&name)?;
    Ok(StatusCode::NO_CONTENT)
}

/// A client that falls behind skips to the latest screenfuls, since the shell waits for nobody.
async fn send_output(session: &Session, mut offset: u64, client: Sender) -> io::Result<i32> {
    loop {
        let kept = session.output.kept();
        offset = offset.clamp(kept.start, kept.end);
        let attached = Notice::Attached { session: session.id.clone(), offset, live: kept.end };
        client.send(Frame::json(&attached)).await?;
        loop {
            match session.output.read(offset).await {
                Read::Bytes(bytes) => {
                    offset += bytes.len() as u64;
                    client.send(output_frame(STDOUT, &bytes)).await?;
                }
                Read::Dropped => break,
                Read::Exit(code) => return Ok(code),
            }
        }
        offset = session.output.kept().end.saturating_sub(CHUNK_BYTES as u64);
    }
}
