//! The `path` parameter that every file route takes.

use std::io;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use sandyard_protocol::transfer::at;
use tokio::task::spawn_blocking;
use utoipa::IntoParams;

use crate::activity::Hold;
use crate::api::Agent;
use crate::api::error::ApiError;
use crate::files::WorkspacePath;

/// Holds the VM open for as long as it exists.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Target {
    /// Absolute, at or below `/workspace`, without `..`. Its bytes need not be UTF-8.
    #[param(value_type = String, max_length = 2048)]
    pub path: WorkspacePath,
    #[param(ignore, value_type = bool)]
    _hold: Hold,
}

impl FromRequestParts<Agent> for Target {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, agent: &Agent) -> Result<Self, ApiError> {
        // Decoded here because form parsers replace what is not UTF-8.
        let mut pairs = parts.uri.query().unwrap_or_default().split('&');
        let encoded = pairs.find_map(|pair| pair.strip_prefix("path="));
        let encoded = encoded.ok_or_else(|| unprocessable("the parameter `path` is missing"))?;
        let bytes: Vec<u8> = percent_decode_str(&encoded.replace('+', " ")).collect();
        let path = WorkspacePath::new(&bytes).map_err(unprocessable)?;
        Ok(Self { path, _hold: agent.activity.hold() })
    }
}

impl Target {
    /// Does blocking work on a thread of its own.
    pub async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&WorkspacePath) -> io::Result<T> + Send + 'static,
    ) -> Result<T, ApiError> {
        let path = self.path.clone();
        let outcome = spawn_blocking(move || work(&path)).await.map_err(unprocessable)?;
        outcome.map_err(|error| self.failure(error))
    }

    pub fn failure(&self, error: io::Error) -> ApiError {
        unprocessable(at(self.path.as_path())(error))
    }
}

pub fn unprocessable(reason: impl ToString) -> ApiError {
    ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, reason)
}
