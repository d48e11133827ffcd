//! Requests to Runtime Cloud, and the translation of its refusals.

use std::borrow::Cow;

use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::http::{Answer, Api, Call, Pace};
use crate::lane::Effect;
use crate::refusal::Refusal;
use crate::{Connection, Error, ErrorKind, Result};

const ENDPOINT: &str = "https://api.withruntime.com";
const VERSION: &str = "2026-10-27";
const SIGNING_KEY_PREFIX: &str = "rtsk_";

/// What a request is for. That decides how it queues, and what the same refusal means.
#[derive(Clone, Copy, Debug)]
pub enum Intent {
    List,
    Read,
    /// A read that waits for a boot.
    Await,
    Create,
    Fork,
    Resume,
    Update,
    /// A write that waits upon a sandbox.
    Act,
    Exec,
    Set,
    /// The same, of a body that holds a secret.
    SetSecret,
    Upload,
    Delete,
}

impl Intent {
    fn call<'a>(self, path: &'a [&'a str]) -> Call<'a> {
        let (method, pace, effect) = match self {
            Self::List | Self::Read => (Method::GET, Pace::Quick, Effect::Read),
            Self::Await => (Method::GET, Pace::Boot, Effect::Read),
            Self::Create | Self::Fork | Self::Resume => (Method::POST, Pace::Boot, Effect::Write),
            Self::Update => (Method::POST, Pace::Quick, Effect::Write),
            Self::Act | Self::Exec => (Method::POST, Pace::Slow, Effect::Write),
            Self::Set | Self::SetSecret => (Method::PUT, Pace::Quick, Effect::Write),
            Self::Upload => (Method::PUT, Pace::Slow, Effect::Write),
            Self::Delete => (Method::DELETE, Pace::Slow, Effect::Write),
        };
        Call { method, path, pace, effect }
    }

    fn when_absent(self) -> ErrorKind {
        match self {
            Self::List => ErrorKind::Transient,
            Self::Create => ErrorKind::ImageNotFound,
            Self::Fork => ErrorKind::SnapshotNotFound,
            _ => ErrorKind::StateChanged,
        }
    }
}

pub struct Client(Api);

impl Client {
    pub fn new(connection: &Connection) -> Result<Self> {
        let key = connection.key.as_ref().map_or("", |key| key.expose_secret().trim());
        if key.starts_with(SIGNING_KEY_PREFIX) {
            let message = "an rtsk_ key needs each request signed, which Sandyard does not do: \
                           make a key that begins with rtkey_";
            return Err(Error::new(ErrorKind::Unauthorized, message));
        }
        Api::new("Runtime Cloud", ENDPOINT, connection).map(Self)
    }

    /// A successful answer, or the error that any other means. `path` follows `/v2`.
    pub async fn send(
        &self,
        intent: Intent,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        Fault::accept(&self.0, intent, self.exchange(intent, path, fill).await?)
    }

    /// Sends one of a sandbox's actions, which follow its name after a colon.
    pub async fn act(
        &self,
        intent: Intent,
        sandbox: &str,
        action: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        self.send(intent, &["sandboxes", &format!("{sandbox}:{action}")], fill).await
    }

    /// Like [`send`](Self::send), but `None` if the vendor itself says that there is no such thing.
    pub async fn find(&self, intent: Intent, path: &[&str]) -> Result<Option<Answer>> {
        Fault::find(&self.0, intent, self.exchange(intent, path, |request| request).await?)
    }

    async fn exchange(
        &self,
        intent: Intent,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        let path = [&["v2"], path].concat();
        let fill = |request: RequestBuilder| fill(request.header("runtime-version", VERSION));
        self.0.send(intent.call(&path), fill).await
    }
}

#[derive(Deserialize)]
struct Fault {
    code: String,
    #[serde(default)]
    message: String,
    /// Nothing was done.
    #[serde(default)]
    retryable: bool,
    details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    reason: Option<String>,
}

impl Fault {
    /// The schema puts the exact case under a coarse code, and the guides give it as the code.
    fn case(&self) -> &str {
        self.details.as_ref().and_then(|details| details.reason.as_ref()).unwrap_or(&self.code)
    }
}

impl Refusal for Fault {
    type Intent = Intent;

    fn parse(answer: &Answer) -> Option<Self> {
        #[derive(Deserialize)]
        struct Body {
            error: Fault,
        }
        answer.json().ok().map(|body: Body| body.error)
    }

    /// The text of a server's fault helps no user, and that about a secret may repeat it.
    fn words(&self, status: u16, intent: Intent) -> Cow<'_, str> {
        match (status, intent) {
            (500.., _) | (_, Intent::SetSecret) => self.case().into(),
            _ => self.message.as_str().into(),
        }
    }

    /// A slow call sends its status ahead of its outcome, so a 2xx can hold an error too.
    fn accept(api: &Api, intent: Intent, answer: Answer) -> Result<Answer> {
        if !answer.status.is_success() || Self::parse(&answer).is_some() {
            return Err(Self::error(api, intent, &answer));
        }
        // A command's stream may be cut, but anything else is whole JSON, and no gateway's page.
        if !matches!(intent, Intent::Exec) {
            answer.json::<IgnoredAny>()?;
        }
        Ok(answer)
    }

    /// An unknown route has the same code as a missing sandbox.
    fn means_absent(&self) -> bool {
        matches!(self.case(), "not_found" | "image_not_found")
    }

    fn kind(&self, _: u16, intent: Intent) -> Option<ErrorKind> {
        use Intent::{Create, Fork, Resume};
        Some(match (&*self.code, self.case(), intent) {
            _ if self.means_absent() => intent.when_absent(),
            (_, "program_not_found", _) => ErrorKind::ProgramNotFound,
            (_, "sandbox_failed" | "image_lost", Resume) => ErrorKind::Unresumable,
            (_, "sandbox_paused" | "machine_restarting", _) => ErrorKind::StateChanged,
            ("payment_required", ..) | (_, "public_preview_not_allowed", _) => ErrorKind::Billing,
            // It comes as a 403, but the key is good.
            ("limit_exceeded" | "quota_exceeded", ..) => ErrorKind::Quota,
            ("already_exists", _, Create | Fork) | (_, "name_taken", Create | Fork) => {
                ErrorKind::NameTaken
            }
            ("invalid_request" | "invalid_argument" | "too_large", ..) => ErrorKind::Unsupported,
            _ if self.retryable => ErrorKind::Transient,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use ErrorKind::*;
    use Intent::*;

    use super::*;

    #[test]
    fn a_refusal_goes_by_its_reason_and_then_by_its_code() {
        for (intent, code, reason, kind) in [
            (Create, "not_found", Some("image_not_found"), Some(ImageNotFound)),
            (Fork, "not_found", Some("image_not_found"), Some(SnapshotNotFound)),
            (Create, "not_found", Some("route_not_found"), None),
            (Act, "not_found", Some("cwd_not_found"), None),
            (Act, "not_found", None, Some(StateChanged)),
            (Act, "sandbox_paused", None, Some(StateChanged)),
            (Act, "conflict", Some("sandbox_paused"), Some(StateChanged)),
            (Resume, "internal", Some("sandbox_failed"), Some(Unresumable)),
            (Act, "internal", Some("sandbox_failed"), None),
            (Resume, "limit_exceeded", Some("quota_exceeded"), Some(Quota)),
            (Update, "forbidden", Some("public_preview_not_allowed"), Some(Billing)),
            (Update, "forbidden", Some("permission_denied"), None),
        ] {
            let details = Some(Details { reason: reason.map(Into::into) });
            let (code, message) = (code.into(), String::new());
            let refusal = Fault { code, message, retryable: false, details };
            assert_eq!(refusal.kind(400, intent), kind, "{intent:?} {}", refusal.case());
        }
    }
}
