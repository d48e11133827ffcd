//! TCP connections to the guest's loopback, over a WebSocket.

use std::num::NonZeroU16;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use sandyard_protocol::socket::{ByteStream, CHUNK_BYTES, Socket};
use sandyard_protocol::tunnel::TUNNEL;
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::TcpStream;
use utoipa::OpenApi;

use super::error::ApiError;
use super::extract::Segment;
use super::upgrade::Upgrade;
use super::{Agent, scope};
use crate::loopback;

/// How long a client's last bytes may wait for the server to take them once the client is gone.
const LINGER: Duration = Duration::from_secs(10);

#[derive(OpenApi)]
#[openapi(paths(tunnel))]
pub struct Doc;

pub fn routes() -> Router<Agent> {
    Router::new().route(TUNNEL, get(tunnel))
}

/// Connect to a port on the guest's loopback
#[utoipa::path(get, path = TUNNEL, security(("token" = ["tunnel"])), params(("port" = u16, Path)),
    responses((status = SWITCHING_PROTOCOLS, description = "A WebSocket. Binary messages carry \
        the bytes, and the text message `{\"type\":\"eof\"}` ends one direction.")))]
async fn tunnel(
    _: scope::Tunnel,
    Segment(port): Segment<NonZeroU16>,
    upgrade: Upgrade,
) -> Result<Response, ApiError> {
    // Before the upgrade, while a failure can still be a plain answer.
    let connection = loopback::connect(port.get()).await.map_err(|error| {
        let message = format!("nothing answers on port {port} in the workspace: {error}");
        ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    })?;
    Ok(upgrade.serve(|socket| relay(socket, connection)))
}

async fn relay(socket: Socket, mut connection: TcpStream) {
    let client = socket.sender.clone();
    let mut stream = ByteStream::from(socket);
    let copy =
        copy_bidirectional_with_sizes(&mut stream, &mut connection, CHUNK_BYTES, CHUNK_BYTES);
    // Copying alone would miss a client that leaves after it has ended its half.
    let abandoned = async {
        client.closed().await;
        tokio::time::sleep(LINGER).await;
    };
    tokio::select! {
        _ = copy => {}
        () = abandoned => {}
    }
}
