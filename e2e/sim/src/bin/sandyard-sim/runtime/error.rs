//! Runtime Cloud's errors: a coarse code, with the exact case as a reason among the details.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::cloud::{Error, clock};
use crate::guest::Refusal;

pub type Result<T> = std::result::Result<T, ApiError>;

pub struct ApiError {
    status: StatusCode,
    code: &'static str,
    reason: &'static str,
    message: String,
}

impl ApiError {
    /// The plainest error with this status. With a 2xx, it is one that came late.
    pub fn of(status: StatusCode) -> Self {
        let code = match status.as_u16() {
            400 => "invalid_request",
            401 => "unauthorized",
            402 => "payment_required",
            403 => "forbidden",
            404 => "not_found",
            409 => "conflict",
            429 => "rate_limited",
            503 => "unavailable",
            _ => "internal",
        };
        Self { status, code, reason: code, message: code.replace('_', " ") }
    }

    pub fn new(status: StatusCode, reason: &'static str, message: impl Display) -> Self {
        Self { reason, message: message.to_string(), ..Self::of(status) }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "route_not_found", "No such route.")
    }

    pub fn over_quota(limit: usize) -> Self {
        let message = format!("The plan runs at most {limit} sandboxes at once.");
        let error = Self::new(StatusCode::FORBIDDEN, "quota_exceeded", message);
        Self { code: "limit_exceeded", ..error }
    }
}

/// Every body refuses a field that it does not know, so none goes unsimulated in silence.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(ApiError::invalid)
}

pub fn require(holds: bool, rule: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| ApiError::invalid(rule))
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        use StatusCode as S;
        match error {
            Error::NotFound("image") | Error::SourceGone => {
                Self::new(S::NOT_FOUND, "image_not_found", "No such image.")
            }
            Error::NotFound(kind) => {
                Self::new(S::NOT_FOUND, "not_found", format!("No such {kind}."))
            }
            Error::NameTaken(_) => {
                Self { code: "already_exists", ..Self::new(S::CONFLICT, "name_taken", error) }
            }
            Error::NotRunning(_) => Self::new(S::CONFLICT, "sandbox_paused", "It is paused."),
            Error::ImagePreparing => Self::new(S::CONFLICT, "conflict", error),
            _ => Self::new(S::INTERNAL_SERVER_ERROR, "internal", error),
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound => Self::new(StatusCode::NOT_FOUND, "program_not_found", refusal),
            Refusal::Failed(_) => Self::invalid(refusal),
            Refusal::Gone => Error::NotFound("sandbox").into(),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let error = json!({
            "code": self.code,
            "message": self.message,
            "requestId": format!("req_{:016x}", clock::now()),
            "hint": "",
            "retryable": matches!(self.status.as_u16(), 429 | 503),
            "details": {"reason": self.reason},
        });
        (self.status, Json(json!({"error": error}))).into_response()
    }
}
