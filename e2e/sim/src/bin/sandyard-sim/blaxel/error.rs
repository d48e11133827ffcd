//! Blaxel's errors, whose shape tells which part of it is speaking.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::cloud::Error;
use crate::guest::Refusal;

pub type Result<T> = std::result::Result<T, ApiError>;

pub struct ApiError(StatusCode, Value);

impl ApiError {
    /// From the control plane, or from inside a sandbox.
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self(status, json!({"code": status.as_u16(), "error": message.to_string()}))
    }

    pub fn of_create(status: StatusCode, code: &str, message: impl Display) -> Self {
        let message = message.to_string();
        Self(status, json!({"code": code, "message": message, "status_code": status.as_u16()}))
    }

    /// The gateway's plainest error with this status.
    pub fn of(status: StatusCode) -> Self {
        let code = match status.as_u16() {
            401 => "AUTHENTICATION_FAILED",
            402 => "USAGE_LIMIT_EXCEEDED",
            403 => "FORBIDDEN",
            404 => "ROUTE_NOT_FOUND",
            429 | 500.. => return Self::new(status, status),
            _ => "BAD_REQUEST",
        };
        Self::of_gateway(status, code)
    }

    /// A 404, though nothing is gone.
    pub fn unavailable() -> Self {
        Self::of_gateway(StatusCode::NOT_FOUND, "WORKLOAD_UNAVAILABLE")
    }

    pub fn of_gateway(status: StatusCode, code: &str) -> Self {
        let error = json!({
            "code": code,
            "message": code.to_lowercase().replace('_', " "),
            "status": status.as_u16(),
            "retryable": code == "WORKLOAD_UNAVAILABLE",
            "origin": "platform",
        });
        Self(status, json!({"error": error}))
    }
}

pub fn require(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(ApiError::new(StatusCode::BAD_REQUEST, rule)) }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        use StatusCode as S;
        match error {
            Error::NotFound("image") | Error::ImagePreparing => {
                Self::of_create(S::BAD_REQUEST, "INVALID_IMAGE", error)
            }
            Error::NameTaken(_) => Self::of_create(S::CONFLICT, "SANDBOX_ALREADY_EXISTS", error),
            Error::NotFound(_) | Error::SourceGone => Self::new(S::NOT_FOUND, error),
            Error::NotRunning(_) => Self::new(S::CONFLICT, error),
            _ => Self::new(S::INTERNAL_SERVER_ERROR, error),
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Gone => Self::unavailable(),
            _ => Self::new(StatusCode::UNPROCESSABLE_ENTITY, refusal),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}
