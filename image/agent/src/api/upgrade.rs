//! The server's half of a WebSocket's handshake.

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::Response;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use sandyard_protocol::socket::{Role, Socket};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::Agent;
use super::error::ApiError;
use crate::activity::Hold;

/// A handler's last argument.
pub struct Upgrade {
    response: Response,
    connection: OnUpgrade,
    hold: Hold,
}

impl FromRequest<Agent> for Upgrade {
    type Rejection = ApiError;

    async fn from_request(mut request: Request, agent: &Agent) -> Result<Self, ApiError> {
        let response = create_response_with_body(&request, Body::empty)
            .map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "this route is a WebSocket"))?;
        let connection = hyper::upgrade::on(&mut request);
        Ok(Self { response, connection, hold: agent.activity.hold() })
    }
}

impl Upgrade {
    /// The VM is held open for as long as `serve` runs.
    pub fn serve<F>(self, serve: impl FnOnce(Socket) -> F + Send + 'static) -> Response
    where
        F: Future + Send,
    {
        let Self { response, connection, hold } = self;
        tokio::spawn(async move {
            if let Ok(connection) = connection.await {
                serve(Socket::new(TokioIo::new(connection), Role::Server)).await;
            }
            drop(hold);
        });
        response
    }
}
