//! BoxCompute's errors: a status, a code and a sentence.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::cloud::Error;
use crate::guest::Refusal;

pub type Result<T> = std::result::Result<T, ApiError>;

pub struct ApiError(StatusCode, &'static str, String);

impl ApiError {
    /// The plainest error with this status.
    pub fn of(status: StatusCode) -> Self {
        let code = match status.as_u16() {
            401 => "INVALID_API_KEY",
            402 => "INSUFFICIENT_CREDIT",
            403 => "INSUFFICIENT_SCOPE",
            404 => "NOT_FOUND",
            408 => "EXECUTION_TIMEOUT",
            409 | 503 => "SANDBOX_UNAVAILABLE",
            413 => "PAYLOAD_TOO_LARGE",
            415 => "UNSUPPORTED_MEDIA_TYPE",
            429 => "RATE_LIMITED",
            500.. => "SERVICE_UNAVAILABLE",
            _ => "INVALID_REQUEST",
        };
        Self(status, code, status.canonical_reason().unwrap_or_default().to_owned())
    }

    pub fn invalid(words: impl Display) -> Self {
        Self::of(StatusCode::BAD_REQUEST).saying(words)
    }

    pub fn conflict(code: &'static str, words: impl Display) -> Self {
        Self(StatusCode::CONFLICT, code, words.to_string())
    }

    pub fn saying(self, words: impl Display) -> Self {
        Self(self.0, self.1, words.to_string())
    }

    pub fn coded(self, code: &'static str) -> Self {
        Self(self.0, code, self.2)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound(_) => Self::of(StatusCode::NOT_FOUND),
            Error::NotRunning(_) => Self::conflict("SANDBOX_STOPPED", "The VM is stopped"),
            _ => Self::of(StatusCode::BAD_GATEWAY).saying(error),
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound => Self::of(StatusCode::NOT_FOUND).coded("FILE_NOT_FOUND"),
            Refusal::Failed(words) => Self::invalid(words).coded("INVALID_PATH"),
            Refusal::Gone => Self::of(StatusCode::SERVICE_UNAVAILABLE),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"code": self.1, "error": self.2}))).into_response()
    }
}
