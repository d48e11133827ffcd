//! Who may see a preview.
//!
//! The cookie is the link's token, so it outlasts a sleep and ends with its key. That is safe only
//! because a token that opens anything more than this one preview is not accepted.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::extract::{Query, Request};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, COOKIE, REFERRER_POLICY, SET_COOKIE, UPGRADE,
};
use axum::http::{HeaderMap, Uri};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use parking_lot::Mutex;
use sandyard_protocol::scope;
use sandyard_protocol::services::ServiceStatus;
use sandyard_protocol::token::{Claims, Trust};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::headers::{self, COOKIE_PREFIX, Source};
use super::page::Page;
use crate::api::Gate;

/// A browser sends several of one name if another site on the domain has planted some.
const MAX_CANDIDATES: usize = 4;

pub struct Doorman {
    gate: Arc<Gate>,
    /// A page makes hundreds of requests, and a signature costs more than all else in one.
    last_verified: Mutex<Option<Verified>>,
}

struct Verified {
    trust: Trust,
    /// Unlike the token, its digest may be compared in variable time.
    digest: [u8; 32],
    claims: Claims,
}

impl Doorman {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, last_verified: Mutex::default() }
    }

    /// Turns a link into a cookie, and sends the browser on to a URL without the token.
    pub fn trade(&self, link: &Uri, service: &ServiceStatus) -> Result<Response, Page> {
        #[derive(Deserialize)]
        struct Link {
            token: String,
        }
        let trust = self.gate.trust();
        let cookie = Query::try_from_uri(link).ok().and_then(|Query(Link { token })| {
            let seconds = self.seconds_left(&trust, &token, &service.name)?;
            let name = cookie_name(&trust, &service.name);
            let flags = "Path=/; HttpOnly; Secure; SameSite=None; Partitioned";
            Some((SET_COOKIE, format!("{name}={token}; Max-Age={seconds}; {flags}")))
        });
        if cookie.is_none() && !service.public {
            return Err(Page::Private);
        }
        let leave_no_trace = [(CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "no-referrer")];
        Ok((leave_no_trace, AppendHeaders(cookie), Redirect::to("/")).into_response())
    }

    pub fn admit(&self, request: &Request, service: &str) -> Result<(), Page> {
        let trust = self.gate.trust();
        let prefix = format!("{}=", cookie_name(&trust, service));
        let cookies = headers::cookies(request.headers());
        let tokens = cookies.filter_map(|cookie| cookie.strip_prefix(prefix.as_bytes()));
        let mut tokens = tokens.take(MAX_CANDIDATES).flat_map(str::from_utf8);
        tokens.find_map(|token| self.seconds_left(&trust, token, service)).ok_or(Page::Private)?;
        if may_use_the_cookie(request) { Ok(()) } else { Err(Page::CrossSite) }
    }

    /// Takes out every token: this preview's, those of others on the same host, and the API's.
    pub fn confiscate(&self, headers: &mut HeaderMap) {
        let is_the_apps = |cookie: &&[u8]| !cookie.starts_with(COOKIE_PREFIX.as_bytes());
        let kept =
            headers::cookies(headers).filter(is_the_apps).collect::<Vec<_>>().join(&b"; "[..]);
        headers.remove(COOKIE);
        headers.extend(kept.try_into().ok().filter(headers::has_text).map(|kept| (COOKIE, kept)));

        let bearer = headers::text(headers, AUTHORIZATION).and_then(|value| value.split_once(' '));
        if bearer.is_some_and(|(_, token)| self.verify(&self.gate.trust(), token.trim()).is_some())
        {
            headers.remove(AUTHORIZATION);
        }
    }

    fn seconds_left(&self, trust: &Trust, token: &str, service: &str) -> Option<u64> {
        let claims = self.verify(trust, token)?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs();
        (claims.scope == [scope::preview(service)] && claims.exp > now).then(|| claims.exp - now)
    }

    /// The claims may have expired since they were first verified.
    fn verify(&self, trust: &Trust, token: &str) -> Option<Claims> {
        let digest = Sha256::digest(token).into();
        let mut last = self.last_verified.lock();
        if last.as_ref().is_none_or(|last| (&last.trust, last.digest) != (trust, digest)) {
            let claims = trust.verify(token, SystemTime::now()).ok()?;
            *last = Some(Verified { trust: trust.clone(), digest, claims });
        }
        last.as_ref().map(|last| last.claims.clone())
    }
}

/// Cookies ignore ports, and all of Docker's workspaces are on one host.
fn cookie_name(trust: &Trust, service: &str) -> String {
    let digest = Sha256::digest(format!("{}\0{service}", trust.audience));
    format!("{COOKIE_PREFIX}{}", hex::encode(&digest[..8]))
}

/// A browser sends the cookie whichever site asks, since it has to work in a frame. Other sites get
/// to link to a preview and to frame it, and nothing else.
fn may_use_the_cookie(request: &Request) -> bool {
    let headers = request.headers();
    let navigates = headers::text(headers, "sec-fetch-mode") == Some("navigate");
    headers::source(headers) != Source::OtherSite
        || navigates && request.method().is_safe() && !headers.contains_key(UPGRADE)
}
