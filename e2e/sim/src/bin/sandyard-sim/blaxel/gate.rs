//! Which call a request is, whose, and what it is about.

use axum::extract::{FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use sandyard_sim::Op;
use serde::Deserialize;
use serde_json::Value;

use super::error::{ApiError, Result, require};
use super::sandboxes::enforce_expiry;
use crate::cloud::{Account, Cloud};
use crate::table::{Arrival, Gate};

const VERSION: &str = "2026-04-28";

pub struct Blaxel;

impl Gate for Blaxel {
    type Refusal = ApiError;

    fn name(Arrival { op, mut path, body, .. }: Arrival<'_>) -> (Op, Option<String>) {
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let newborn = body["metadata"]["name"].as_str().or(body["targetName"].as_str());
        (op, newborn.map(Into::into).or(path.remove("name")))
    }

    fn admit(cloud: &'static Cloud, request: &mut Request) -> Result<()> {
        let headers = request.headers();
        let key = header(headers, "x-blaxel-authorization").or(header(headers, "authorization"));
        let key = key.and_then(|value| value.strip_prefix("Bearer "));
        if !key.is_some_and(|key| cloud.switches().accepts(key)) {
            return Err(ApiError::of(StatusCode::UNAUTHORIZED));
        }
        if header(headers, "x-blaxel-workspace").is_none() {
            return Err(ApiError::of_gateway(StatusCode::NOT_FOUND, "WORKSPACE_NOT_FOUND"));
        }
        enforce_expiry(cloud);
        require(header(headers, "blaxel-version") == Some(VERSION), "invalid_api_version")
    }

    fn refuse(status: StatusCode) -> ApiError {
        ApiError::of(status)
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// What a request addresses. Whatever its route lacks is empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct At {
    pub workspace: String,
    pub name: String,
    pub preview: String,
    pub snapshot: String,
    pub process: String,
    pub upload: String,
    pub path: String,
}

impl At {
    pub fn account(&self) -> Account {
        Account { team: self.workspace.clone(), project: self.workspace.clone() }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for At {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::<Self>::from_request_parts(parts, state).await;
        let Path(at) = path.map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, error))?;
        let workspace = header(&parts.headers, "x-blaxel-workspace").unwrap_or_default().into();
        Ok(Self { workspace, ..at })
    }
}
