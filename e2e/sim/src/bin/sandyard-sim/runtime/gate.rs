//! Which call a request is, and whether its key will do.

use axum::extract::Request;
use axum::http::{StatusCode, header};
use sandyard_sim::Op;
use serde_json::Value;

use super::error::{ApiError, Result};
use super::{VENDOR, sandboxes};
use crate::cloud::{Account, Cloud};
use crate::table::{Arrival, Gate};

/// Every key leads to the same project.
pub const TEAM: &str = "default";

pub fn account() -> Account {
    Account { team: TEAM.to_owned(), project: TEAM.to_owned() }
}

pub struct Runtime;

impl Gate for Runtime {
    type Refusal = ApiError;

    fn name(Arrival { cloud, op, path, body, .. }: Arrival<'_>) -> (Op, Option<String>) {
        if op == Op::Create {
            let config: Value = serde_json::from_slice(&body).unwrap_or_default();
            let is_kept = |image: &str| image.starts_with(VENDOR.ids.snapshot);
            let op = if config["image"].as_str().is_some_and(is_kept) { Op::Fork } else { op };
            return (op, config["name"].as_str().map(Into::into));
        }
        let Some(target) = path.get("sandbox") else { return (op, None) };
        let (sandbox, action) = target.split_once(':').unwrap_or((target, ""));
        let op = match action {
            "pause" => Op::Pause,
            "resume" => Op::Resume,
            "exec" => Op::Run,
            "snapshot" => Op::Snapshot,
            _ => op,
        };
        let name = sandboxes::find(&cloud.lock(), sandbox).map(|vm| vm.name.clone());
        (op, Some(name.unwrap_or_else(|_| sandbox.to_owned())))
    }

    /// An `rtsk_` key is good only for signing requests.
    fn admit(cloud: &'static Cloud, request: &mut Request) -> Result<()> {
        let key = request.headers().get(header::AUTHORIZATION);
        key.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "))
            .filter(|key| cloud.switches().accepts(key) && !key.starts_with("rtsk_"))
            .map(drop)
            .ok_or(ApiError::of(StatusCode::UNAUTHORIZED))
    }

    fn refuse(status: StatusCode) -> ApiError {
        ApiError::of(status)
    }
}
