//! Requests to Blaxel's two planes, and the translation of its refusals.

use std::borrow::Cow;

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::http::{Answer, Api, Call, Pace};
use crate::lane::Effect;
use crate::refusal::Refusal;
use crate::{Connection, ErrorKind, Result};

const ENDPOINT: &str = "https://api.blaxel.ai";

/// Without it, a list is one bare array that ignores its filters.
const VERSION: &str = "2026-04-28";

/// What a request is for. That decides how it queues, and what the same refusal means.
#[derive(Clone, Copy, Debug)]
pub enum Intent {
    Read,
    Create,
    Fork,
    Act,
    Replace,
    Delete,
}

pub struct Client {
    api: Api,
    workspace: String,
}

/// The control plane, which never wakes a sandbox, or a sandbox's own API, which always does.
pub struct Plane<'a> {
    client: &'a Client,
    sandbox: Option<Url>,
}

impl Client {
    pub fn new(workspace: &str, connection: &Connection) -> Result<Self> {
        Ok(Self { api: Api::new("Blaxel", ENDPOINT, connection)?, workspace: workspace.to_owned() })
    }

    pub fn control(&self) -> Plane<'_> {
        Plane { client: self, sandbox: None }
    }

    pub fn inside(&self, sandbox: Url) -> Plane<'_> {
        Plane { client: self, sandbox: Some(sandbox) }
    }
}

impl Plane<'_> {
    /// A successful answer, or the error that any other means.
    pub async fn send(
        &self,
        intent: Intent,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        Fault::accept(&self.client.api, intent, self.exchange(intent, path, fill).await?)
    }

    pub async fn write(&self, intent: Intent, path: &[&str], body: Value) -> Result<Answer> {
        self.send(intent, path, |request| request.json(&body)).await
    }

    /// `None` if the service itself, and not its gateway, says that there is no such thing.
    pub async fn find(&self, intent: Intent, path: &[&str]) -> Result<Option<Answer>> {
        let answer = self.exchange(intent, path, |request| request).await?;
        Fault::find(&self.client.api, intent, answer)
    }

    async fn exchange(
        &self,
        intent: Intent,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        let Client { api, workspace } = self.client;
        let (method, pace, effect) = match intent {
            Intent::Read => (Method::GET, Pace::Quick, Effect::Read),
            Intent::Create | Intent::Fork => (Method::POST, Pace::Boot, Effect::Write),
            Intent::Act => (Method::POST, Pace::Slow, Effect::Write),
            Intent::Replace => (Method::PUT, Pace::Slow, Effect::Write),
            Intent::Delete => (Method::DELETE, Pace::Slow, Effect::Write),
        };
        let fill = |request: RequestBuilder| {
            fill(request.header("x-blaxel-workspace", workspace).header("blaxel-version", VERSION))
        };
        match &self.sandbox {
            None => {
                let path = &[&["v0"], path].concat();
                api.send(Call { method, path, pace, effect }, fill).await
            }
            Some(url) => {
                // A sandbox that hangs must hold up no look at the others.
                let call = Call { method, path, pace: Pace::Slow, effect };
                api.send_to(url, call, |request| fill(api.authorize(request))).await
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Fault {
    Gateway { error: Coded },
    Create(Coded),
    Service { error: String },
}

#[derive(Deserialize)]
struct Coded {
    code: String,
    message: String,
}

impl Refusal for Fault {
    type Intent = Intent;

    fn parse(answer: &Answer) -> Option<Self> {
        answer.json().ok()
    }

    fn words(&self, status: u16, _: Intent) -> Cow<'_, str> {
        Cow::Borrowed(match self {
            // The text of a server's fault may say anything, and helps no user.
            _ if status >= 500 => "a fault of its own",
            Self::Gateway { error } | Self::Create(error) => &error.message,
            Self::Service { error } => error,
        })
    }

    /// The gateway also says 404 of a sandbox that it cannot reach just now.
    fn means_absent(&self) -> bool {
        matches!(self, Self::Service { error } if !error.to_lowercase().starts_with("workspace"))
    }

    fn kind(&self, status: u16, intent: Intent) -> Option<ErrorKind> {
        let code = match self {
            Self::Gateway { error } | Self::Create(error) => &error.code,
            Self::Service { .. } => "",
        };
        Some(match (status, code, intent) {
            (_, "QUOTA_EXCEEDED", _) => ErrorKind::Quota,
            (_, "INVALID_IMAGE", _) => ErrorKind::ImageNotFound,
            (_, "WORKSPACE_NOT_FOUND", _) => ErrorKind::Unauthorized,
            (_, "WORKLOAD_UNAVAILABLE", _) => ErrorKind::StateChanged,
            (409, _, Intent::Create | Intent::Fork) => ErrorKind::NameTaken,
            (409, ..) => ErrorKind::StateChanged,
            (404, _, Intent::Fork) if self.means_absent() => ErrorKind::SnapshotNotFound,
            (404, _, Intent::Act | Intent::Replace) if self.means_absent() => {
                ErrorKind::StateChanged
            }
            (400, ..) if self.words(status, intent).starts_with("keepAlive is not available") => {
                ErrorKind::Billing
            }
            (400, _, Intent::Create | Intent::Fork) => ErrorKind::Unsupported,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use ErrorKind::*;
    use Intent::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_services_own_404_means_gone() {
        let gateway = |code| json!({"error": {"code": code, "message": "", "retryable": true}});
        for (body, absent, on_fork) in [
            (json!({"code": 404, "error": "Snapshot not found"}), true, Some(SnapshotNotFound)),
            (json!({"code": 404, "error": "Workspace not found"}), false, None),
            (gateway("WORKLOAD_UNAVAILABLE"), false, Some(StateChanged)),
            (gateway("WORKSPACE_NOT_FOUND"), false, Some(Unauthorized)),
            (gateway("ROUTE_NOT_FOUND"), false, None),
        ] {
            let refusal = Fault::deserialize(&body).unwrap();
            assert_eq!((refusal.means_absent(), refusal.kind(404, Fork)), (absent, on_fork));
        }
    }

    #[test]
    fn a_conflict_is_known_in_both_its_forms() {
        for body in [
            json!({"code": "SANDBOX_ALREADY_EXISTS", "message": "taken"}),
            json!({"code": 409, "error": "taken", "reason": "CREATION_IN_PROGRESS"}),
        ] {
            assert_eq!(Fault::deserialize(&body).unwrap().kind(409, Create), Some(NameTaken));
        }
    }
}
