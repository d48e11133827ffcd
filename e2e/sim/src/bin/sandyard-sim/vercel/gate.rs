//! Which call a request is, and whose.

use axum::extract::{Query, Request};
use axum::http::{StatusCode, Uri, header};
use sandyard_sim::Op;
use serde::Deserialize;

use super::error::{ApiError, Result};
use crate::cloud::Cloud;
use crate::table::{Arrival, Gate};

/// The caller's team, for handlers to find among a request's extensions.
#[derive(Clone)]
pub struct Team(pub String);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Common {
    team_id: String,
    name: Option<String>,
    resume: Option<String>,
}

impl Common {
    fn of(uri: &Uri) -> Self {
        Query::try_from_uri(uri).unwrap_or_default().0
    }
}

/// As much of a create's or a fork's body as says which call it is.
#[derive(Default, Deserialize)]
struct Newborn {
    name: Option<String>,
    source: Option<serde::de::IgnoredAny>,
}

pub struct Vercel;

impl Gate for Vercel {
    type Refusal = ApiError;

    fn name(Arrival { cloud, op, head, mut path, body }: Arrival<'_>) -> (Op, Option<String>) {
        if matches!(op, Op::Create | Op::Fork) {
            let newborn: Newborn = serde_json::from_slice(&body).unwrap_or_default();
            return (if newborn.source.is_some() { Op::Fork } else { op }, newborn.name);
        }
        let Common { team_id, name, resume } = Common::of(&head.uri);
        let vm = match (path.get("session"), path.get("snapshot")) {
            (Some(id), _) => cloud.lock().session(&team_id, id).ok().map(|it| it.0.name.clone()),
            (_, Some(id)) => cloud.lock().snapshot(&team_id, id).ok().map(|it| it.vm_name.clone()),
            _ => path.remove("name"),
        };
        let resumes = op == Op::Get && resume.as_deref() == Some("true");
        (if resumes { Op::Resume } else { op }, vm.or(name))
    }

    fn admit(cloud: &'static Cloud, request: &mut Request) -> Result<()> {
        let team = Common::of(request.uri()).team_id;
        let key = request.headers().get(header::AUTHORIZATION);
        let key = key.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let key = key.filter(|key| !key.is_empty());
        let key = key.ok_or(ApiError::of(StatusCode::UNAUTHORIZED))?;
        if team.is_empty() || !cloud.switches().accepts(key) {
            return Err(ApiError::of(StatusCode::FORBIDDEN));
        }
        request.extensions_mut().insert(Team(team));
        Ok(())
    }

    fn refuse(status: StatusCode) -> ApiError {
        ApiError::of(status)
    }
}
