//! Requests to BoxCompute, and the translation of its refusals.

use std::borrow::Cow;

use reqwest::header::RETRY_AFTER;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;

use crate::http::{Answer, Api, Call, Pace};
use crate::lane::Effect;
use crate::refusal::Refusal;
use crate::{Connection, ErrorKind, Result};

pub const VENDOR: &str = "BoxCompute";
const ENDPOINT: &str = "https://api.boxcompute.ai";

/// A list has no pages, and a VM takes up to a kilobyte of it.
const MAX_ANSWER_BYTES: usize = 32 << 20;

/// What a request is for. That decides how it queues, and what the same refusal means.
#[derive(Clone, Copy, Debug)]
pub enum Intent {
    List,
    Read,
    Create,
    Start,
    OpenPreview,
    Upload,
    /// A write that waits upon the VM.
    Act,
    Delete,
}

pub struct Client(Api);

impl Client {
    pub fn new(connection: &Connection) -> Result<Self> {
        let api = Api::new(VENDOR, ENDPOINT, connection)?.reading_up_to(MAX_ANSWER_BYTES);
        Ok(Self(api.slowing_down_if(|answer| {
            answer.headers.contains_key(RETRY_AFTER)
                || !answer.json().is_ok_and(|refusal: Fault| refusal.names_a_quota())
        })))
    }

    /// A successful answer, or the error that any other means.
    pub async fn send(
        &self,
        intent: Intent,
        route: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        Fault::accept(&self.0, intent, self.exchange(intent, route, fill).await?)
    }

    /// Like [`send`](Self::send), but `None` if BoxCompute itself says that there is no such thing.
    pub async fn find(
        &self,
        intent: Intent,
        route: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Option<Answer>> {
        Fault::find(&self.0, intent, self.exchange(intent, route, fill).await?)
    }

    async fn exchange(
        &self,
        intent: Intent,
        route: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        let (method, pace, effect) = match intent {
            Intent::List | Intent::Read => (Method::GET, Pace::Quick, Effect::Read),
            Intent::Create | Intent::Start => (Method::POST, Pace::Boot, Effect::Write),
            Intent::OpenPreview | Intent::Act => (Method::POST, Pace::Slow, Effect::Write),
            Intent::Upload => (Method::PUT, Pace::Boot, Effect::Write),
            Intent::Delete => (Method::DELETE, Pace::Slow, Effect::Write),
        };
        let path = &[&["api", "v2"], route].concat();
        self.0.send(Call { method, path, pace, effect }, fill).await
    }
}

#[derive(Deserialize)]
struct Fault {
    code: String,
    #[serde(default)]
    error: String,
}

impl Fault {
    /// A full account is answered 429 too, and is not known to have a code of its own.
    fn names_a_quota(&self) -> bool {
        let words = self.error.to_lowercase();
        let says = |any: &[&str]| any.iter().any(|word| words.contains(word));
        says(&["quota", "storage", "sandbox", "vm"]) && !says(&["rate limit", "requests"])
    }
}

impl Refusal for Fault {
    type Intent = Intent;

    fn parse(answer: &Answer) -> Option<Self> {
        answer.json().ok()
    }

    /// The text of a server's fault may say anything, and helps no user.
    fn words(&self, status: u16, _: Intent) -> Cow<'_, str> {
        Cow::Borrowed(if status < 500 { &self.error } else { &self.code })
    }

    fn means_absent(&self) -> bool {
        self.code == "NOT_FOUND"
    }

    fn kind(&self, status: u16, intent: Intent) -> Option<ErrorKind> {
        Some(match (status, &*self.code, intent) {
            (404, _, Intent::List) => return None,
            (404, ..) if self.means_absent() => ErrorKind::StateChanged,
            (_, "SANDBOX_STOPPED", _) => ErrorKind::StateChanged,
            (_, "BILLING_ACCOUNT_FROZEN", _) => ErrorKind::Billing,
            (429, ..) | (_, "WORKSPACE_QUOTA_EXCEEDED", _) => ErrorKind::Quota,
            (409, _, Intent::OpenPreview) => ErrorKind::RouteTaken,
            // It is starting, stopping, or was used a moment ago.
            (409, "SANDBOX_UNAVAILABLE", _) => ErrorKind::StateChanged,
            (400 | 413 | 415 | 501, ..) => ErrorKind::Unsupported,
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
    fn a_refusal_means_what_its_route_makes_of_it() {
        for (intent, status, code, kind) in [
            (OpenPreview, 409, "SANDBOX_UNAVAILABLE", Some(RouteTaken)),
            (OpenPreview, 409, "SANDBOX_STOPPED", Some(StateChanged)),
            (Act, 409, "SANDBOX_UNAVAILABLE", Some(StateChanged)),
            (Act, 503, "SANDBOX_UNAVAILABLE", None),
            (Act, 423, "SANDBOX_STOPPED", Some(StateChanged)),
            (Create, 409, "WORKSPACE_QUOTA_EXCEEDED", Some(Quota)),
            (Create, 403, "BILLING_ACCOUNT_FROZEN", Some(Billing)),
            (Create, 403, "INSUFFICIENT_SCOPE", None),
        ] {
            let refusal = Fault { code: code.into(), error: String::new() };
            assert_eq!(refusal.kind(status, intent), kind, "{intent:?} {status} {code}");
        }
    }

    #[test]
    fn a_quota_is_told_from_a_rate_limit_by_its_words() {
        for (words, is_quota) in [
            ("The account's Sandbox limit is reached", true),
            ("Not enough storage", true),
            ("Too many requests for this Sandbox", false),
            ("", false),
        ] {
            let refusal = Fault { code: "RATE_LIMITED".into(), error: words.into() };
            assert_eq!(refusal.names_a_quota(), is_quota, "{words}");
        }
    }
}
