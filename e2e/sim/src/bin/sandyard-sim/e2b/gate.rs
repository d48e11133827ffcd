//! Which call a request is, and whether it may be made.

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use sandyard_sim::Op;
use serde_json::Value;

use super::error::{ApiError, Result};
use super::record::{self, Sandbox};
use super::{edge, snapshots};
use crate::cloud::Cloud;
use crate::table::{Arrival, Gate};

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The control plane. Every key is the same team's.
pub struct Api;

impl Gate for Api {
    type Refusal = ApiError;

    fn name(Arrival { op, mut path, body, .. }: Arrival<'_>) -> (Op, Option<String>) {
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let is_fork = body["templateID"].as_str().and_then(snapshots::find).is_some();
        (if is_fork { Op::Fork } else { op }, path.remove("id"))
    }

    fn admit(cloud: &'static Cloud, request: &mut Request) -> Result<()> {
        let is_known = cloud.switches().accepts(header(request.headers(), "x-api-key"));
        is_known.then_some(()).ok_or(ApiError::new(StatusCode::UNAUTHORIZED, "Invalid API key"))
    }

    fn refuse(status: StatusCode) -> ApiError {
        ApiError::of(status)
    }
}

/// envd, which knows only its own sandbox's token.
pub struct Envd;

impl Gate for Envd {
    type Refusal = ApiError;

    fn name(Arrival { op, head, .. }: Arrival<'_>) -> (Op, Option<String>) {
        (op, edge::target(&head.headers).map(|target| target.sandbox))
    }

    fn admit(cloud: &'static Cloud, request: &mut Request) -> Result<()> {
        let target = edge::target(request.headers()).ok_or(ApiError::of(StatusCode::NOT_FOUND))?;
        let fleet = cloud.lock();
        let vm = record::find(&fleet, &target.sandbox);
        let token = &Sandbox::of(vm.map_err(|_| ApiError::unreachable(&target.sandbox))?).token;
        if header(request.headers(), "x-access-token") != token {
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, "Invalid access token"));
        }
        request.extensions_mut().insert(target);
        Ok(())
    }

    fn refuse(status: StatusCode) -> ApiError {
        ApiError::of(status)
    }
}
