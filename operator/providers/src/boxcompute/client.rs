//! Requests to BoxCompute, and the translation of its refusals.

use reqwest::header::RETRY_AFTER;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;

use crate::http::{Answer, Api, Call, Pace};
use crate::lane::Effect;
use crate::{Connection, Error, ErrorKind, Result};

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
                || !answer.json().is_ok_and(|refusal: Refusal| refusal.names_a_quota())
        })))
    }

    /// A successful answer, or the error that any other means.
    pub async fn send(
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
        let answer = self.0.send(Call { method, path, pace, effect }, fill).await?;
        if answer.status.is_success() { Ok(answer) } else { Err(self.translate(intent, &answer)) }
    }

    /// Like [`send`](Self::send), but `None` if BoxCompute itself says that there is no such thing.
    pub async fn find(
        &self,
        intent: Intent,
        route: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Option<Answer>> {
        match self.send(intent, route, fill).await {
            Err(error) if error == absent() => Ok(None),
            answer => answer.map(Some),
        }
    }

    fn translate(&self, intent: Intent, answer: &Answer) -> Error {
        let status = answer.status.as_u16();
        let Ok(refusal) = answer.json::<Refusal>() else {
            return answer
                .error(format!("the endpoint answered {status}, but not as {VENDOR} does"));
        };
        if (status, &*refusal.code) == (404, "NOT_FOUND") && !matches!(intent, Intent::List) {
            return absent();
        }
        // The text of a server's fault may say anything, and helps no user.
        let words = if status < 500 { &refusal.error } else { &refusal.code };
        let message = format!("{VENDOR} answered {status}: {}", self.0.quote(words));
        match refusal.kind(status, intent) {
            Some(kind) => Error::new(kind, message),
            None => answer.error(message),
        }
    }
}

fn absent() -> Error {
    Error::new(ErrorKind::StateChanged, format!("{VENDOR} answered 404: not found"))
}

#[derive(Deserialize)]
struct Refusal {
    code: String,
    #[serde(default)]
    error: String,
}

impl Refusal {
    /// A full account is answered 429 too, and is not known to have a code of its own.
    fn names_a_quota(&self) -> bool {
        let words = self.error.to_lowercase();
        let says = |any: &[&str]| any.iter().any(|word| words.contains(word));
        says(&["quota", "storage", "sandbox", "vm"]) && !says(&["rate limit", "requests"])
    }

    /// `None` where the status says it all.
    fn kind(&self, status: u16, intent: Intent) -> Option<ErrorKind> {
        Some(match (status, &*self.code, intent) {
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
            let refusal = Refusal { code: code.into(), error: String::new() };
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
            let refusal = Refusal { code: "RATE_LIMITED".into(), error: words.into() };
            assert_eq!(refusal.names_a_quota(), is_quota, "{words}");
        }
    }
}
