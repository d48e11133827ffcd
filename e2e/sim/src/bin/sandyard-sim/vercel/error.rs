//! Vercel's errors: a status, a code, and a message that is sometimes the only thing to go by.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use sandyard_sim::{Switches, VmState};
use serde_json::json;

use crate::cloud::Error;
use crate::guest::Refusal;

pub type Result<T> = std::result::Result<T, ApiError>;

pub struct ApiError {
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        Self { status, code, message: message.to_string() }
    }

    /// The plainest error with this status.
    pub fn of(status: StatusCode) -> Self {
        let code = match status.as_u16() {
            401 | 403 => "forbidden",
            402 => "payment_required",
            404 => "not_found",
            409 => "conflict",
            410 => "sandbox_stopped",
            422 => "sandbox_stopping",
            429 => "rate_limited",
            500.. => "internal_server_error",
            _ => "bad_request",
        };
        Self::new(status, code, status.canonical_reason().unwrap_or_default())
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", format!("Invalid request: {message}"))
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    /// A guest's refusal, under the code of the route that met it.
    pub fn refused(code: &'static str, refusal: Refusal) -> Self {
        match refusal {
            Refusal::Gone => Error::NotRunning(VmState::Stopping).into(),
            _ => Self::new(StatusCode::BAD_REQUEST, code, refusal),
        }
    }

    /// For calls that start a session, whose missing snapshot has been seen in two forms.
    pub fn starting(error: Error, switches: &Switches) -> Self {
        let status = StatusCode::BAD_REQUEST;
        match error {
            Error::Unresumable if switches.unresumable_as_400 => {
                Self { status, code: "bad_request", ..error.into() }
            }
            Error::SourceGone if switches.unresumable_as_400 => Self { status, ..error.into() },
            _ => error.into(),
        }
    }
}

/// Refuses a request that breaks a rule of the schema.
pub fn require(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(ApiError::bad_request(rule)) }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        use StatusCode as S;
        match error {
            Error::NotFound(_) => Self::not_found(error),
            Error::NameTaken(name) => {
                Self::bad_request(format!("a sandbox with the name '{name}' already exists"))
            }
            Error::ImagePreparing => Self::new(S::CONFLICT, "image_not_ready", error),
            Error::SourceGone => Self::new(S::GONE, "snapshot_not_found", error),
            Error::Unresumable => {
                Self::new(S::GONE, "snapshot_not_found", "Cannot resume: no snapshot available")
            }
            Error::WrongRegion(_) => Self::new(S::BAD_REQUEST, "snapshot_region_mismatch", error),
            Error::BeyondCap => Self::new(S::BAD_REQUEST, "sandbox_timeout_invalid", error),
            Error::NotRunning(VmState::Stopping) => {
                Self::new(S::UNPROCESSABLE_ENTITY, "sandbox_stopping", error)
            }
            Error::NotRunning(VmState::Snapshotting) => {
                Self::new(S::UNPROCESSABLE_ENTITY, "sandbox_snapshotting", error)
            }
            Error::NotRunning(_) => Self::new(S::GONE, "sandbox_stopped", error),
            Error::Internal(message) => Self { message, ..Self::of(S::INTERNAL_SERVER_ERROR) },
        }
    }
}

impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> Self {
        Self::bad_request(rejection)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = json!({"error": {"code": self.code, "message": self.message}});
        (self.status, Json(body)).into_response()
    }
}
