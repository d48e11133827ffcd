//! The port is public, so this is all that stands between the internet and the VM.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use axum::extract::{Query, Request, State};
use axum::http::{HeaderName, Method, header};
use axum::middleware::Next;
use axum::response::Response;
use parking_lot::Mutex;
use sandyard_protocol::token::{Refused, Trust};
use sandyard_protocol::{routes, scope};
use serde::Deserialize;

use super::error::ApiError;
use crate::state;

pub struct Gate {
    last_read: Mutex<Trust>,
}

impl Gate {
    pub fn load() -> Result<Self> {
        Ok(Self { last_read: Mutex::new(read_trust()?) })
    }

    /// Read afresh each time, so that a new trust holds from the moment `start` has stored it. If
    /// the file is lost the last one stands, and nobody is locked out.
    pub fn trust(&self) -> Trust {
        let mut trust = self.last_read.lock();
        if let Ok(stored) = read_trust() {
            *trust = stored;
        }
        trust.clone()
    }
}

fn read_trust() -> Result<Trust> {
    let trust: Trust = serde_json::from_str(&state::TRUST.read()?.context("none is stored")?)?;
    anyhow::ensure!(!trust.public_keys.is_empty(), "the stored trust lists none");
    Ok(trust)
}

/// Demands a token everywhere but at the health route and the terminal's page, and hands its claims
/// to the handler.
pub async fn guard(
    State(gate): State<Arc<Gate>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let path = request.uri().path();
    if path != routes::HEALTH && !super::page::serves(path) {
        let token = bearer_token(&request).or_else(|| websocket_token(&request)).ok_or(Refused)?;
        let claims = gate.trust().verify(&token, SystemTime::now())?;
        // A preview's token is handed to browsers and lives for days.
        let is_for_the_api = claims.allows(scope::ADMIN)
            || scope::API.iter().any(|scope| claims.allows(scope))
            || (claims.allows(scope::LOG) && path == routes::BUILD_LOG);
        if !is_for_the_api {
            return Err(Refused.into());
        }
        request.extensions_mut().insert(claims);
    }
    Ok(next.run(request).await)
}

fn bearer_token(request: &Request) -> Option<String> {
    let value = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().to_owned())
}

/// A browser cannot set a header on a WebSocket. Anywhere else, a token in a URL would only end up
/// in histories and logs.
fn websocket_token(request: &Request) -> Option<String> {
    #[derive(Deserialize)]
    struct Parameters {
        token: String,
    }
    let upgrades = request.method() == Method::GET
        && lists(request, header::CONNECTION, "upgrade")
        && lists(request, header::UPGRADE, "websocket");
    let Query(Parameters { token }) = Query::try_from_uri(request.uri()).ok()?;
    upgrades.then_some(token)
}

fn lists(request: &Request, header: HeaderName, word: &str) -> bool {
    let values = request.headers().get_all(header).into_iter().flat_map(|value| value.to_str());
    values.flat_map(|value| value.split(',')).any(|item| item.trim().eq_ignore_ascii_case(word))
}
