//! E2B's errors. The code only repeats the status, so the message is all there is to go by.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::cloud::Error;

pub type Result<T> = std::result::Result<T, ApiError>;

pub struct ApiError {
    status: StatusCode,
    message: String,
    /// Only the edge names it.
    sandbox: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string(), sandbox: None }
    }

    pub fn of(status: StatusCode) -> Self {
        Self::new(status, status.canonical_reason().unwrap_or_default())
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// Most routes say this of a paused one too.
    pub fn no_sandbox() -> Self {
        Self::new(StatusCode::NOT_FOUND, "Sandbox doesn't exist or you don't have access to it")
    }

    pub fn no_template(name: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("template '{name}' not found"))
    }

    /// The edge's one answer for a closed port, a paused sandbox and a missing one.
    pub fn unreachable(sandbox: &str) -> Self {
        let error = Self::new(StatusCode::BAD_GATEWAY, "The sandbox or its port was not found");
        Self { sandbox: Some(sandbox.to_owned()), ..error }
    }
}

pub fn require(holds: bool, rule: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(ApiError::bad_request(rule)) }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound(_) | Error::NotRunning(_) => Self::no_sandbox(),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut body = json!({"code": self.status.as_u16(), "message": self.message});
        if let Some(sandbox) = self.sandbox {
            body["sandboxId"] = sandbox.into();
        }
        (self.status, Json(body)).into_response()
    }
}
