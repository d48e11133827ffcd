//! What happens to every request first: it is named for the log and for faults, and its key checked.

use axum::body::to_bytes;
use axum::extract::{Path, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sandyard_sim::Op;
use serde::Deserialize;

use super::error::{ApiError, Result};
use crate::cloud::Cloud;
use crate::traffic::drain;

const MAX_CONFIG_BYTES: usize = 1 << 20;

/// The caller's team, for handlers to find among a request's extensions.
#[derive(Clone)]
pub struct Team(pub String);

#[derive(Deserialize)]
pub struct Subject {
    name: Option<String>,
    session: Option<String>,
    snapshot: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Common {
    team_id: String,
    name: Option<String>,
    resume: Option<String>,
}

/// As much of a create's or a fork's body as says which call it is.
#[derive(Default, Deserialize)]
struct Newborn {
    name: Option<String>,
    source: Option<serde::de::IgnoredAny>,
}

pub async fn pass(
    State((cloud, mut op)): State<(&'static Cloud, Op)>,
    Path(subject): Path<Subject>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let Query(query) = Query::<Common>::try_from_uri(request.uri()).unwrap_or_default();
    let mut vm = subject.vm(cloud, &query.team_id).or(query.name);
    match op {
        Op::Get if query.resume.as_deref() == Some("true") => op = Op::Resume,
        Op::Create | Op::Fork => {
            let (parts, body) = request.into_parts();
            let body = to_bytes(body, MAX_CONFIG_BYTES).await.map_err(ApiError::bad_request)?;
            let newborn: Newborn = serde_json::from_slice(&body).unwrap_or_default();
            vm = newborn.name;
            op = if newborn.source.is_some() { Op::Fork } else { op };
            request = Request::from_parts(parts, body.into());
        }
        _ => {}
    }
    let handle = move |mut request: Request| async move {
        if let Err(refusal) = authorize(cloud, &request, &query.team_id) {
            drain(request.into_body()).await;
            return refusal.into_response();
        }
        request.extensions_mut().insert(Team(query.team_id));
        next.run(request).await
    };
    let refuse = |status| ApiError::of(status).into_response();
    Ok(cloud.traffic.pass(op, vm, request, handle, refuse).await)
}

impl Subject {
    fn vm(self, cloud: &'static Cloud, team: &str) -> Option<String> {
        match (self.session, self.snapshot) {
            (Some(id), _) => Some(cloud.lock().session(team, &id).ok()?.0.name.clone()),
            (_, Some(id)) => Some(cloud.lock().snapshot(team, &id).ok()?.vm_name.clone()),
            _ => self.name,
        }
    }
}

fn authorize(cloud: &Cloud, request: &Request, team: &str) -> Result<()> {
    let key = request.headers().get(header::AUTHORIZATION);
    let key = key.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let key = key.filter(|key| !key.is_empty()).ok_or(ApiError::of(StatusCode::UNAUTHORIZED))?;
    if team.is_empty() || cloud.switches().valid_key.as_ref().is_some_and(|valid| valid != key) {
        return Err(ApiError::of(StatusCode::FORBIDDEN));
    }
    Ok(())
}
