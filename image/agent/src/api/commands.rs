//! What the routes that start processes share.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::Agent;
use super::error::ApiError;
use crate::commands::{Error, Launcher};

impl FromRequestParts<Agent> for Launcher {
    type Rejection = ApiError;

    async fn from_request_parts(_: &mut Parts, agent: &Agent) -> Result<Self, ApiError> {
        let config = agent.boot.config().ok_or(Error::Unconfigured)?;
        Ok(Self { config, reaper: agent.reaper.clone(), activity: agent.activity.clone() })
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Unconfigured => StatusCode::SERVICE_UNAVAILABLE,
            Error::KeyReused => StatusCode::CONFLICT,
            Error::TooMany(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::NotFound => StatusCode::NOT_FOUND,
            Error::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}
