//! The way in to the SSH server.

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use sandyard_protocol::process::SSH;
use utoipa::OpenApi;

use super::upgrade::Upgrade;
use super::{Agent, scope};
use crate::commands::Launcher;

#[derive(OpenApi)]
#[openapi(paths(ssh))]
pub struct Doc;

pub fn routes() -> Router<Agent> {
    Router::new().route(SSH, get(ssh))
}

/// Connect to the SSH server
///
/// Binary messages carry the connection's bytes, and the text `{"type":"eof"}` ends one direction.
#[utoipa::path(get, path = SSH, security(("token" = ["exec", "files", "terminal", "tunnel"])),
    responses((status = SWITCHING_PROTOCOLS, description = "A WebSocket")))]
async fn ssh(
    _: scope::Ssh,
    State(agent): State<Agent>,
    launcher: Launcher,
    upgrade: Upgrade,
) -> Response {
    upgrade.serve(async move |socket| agent.ssh.serve(socket.into(), launcher, agent.boot).await)
}
