//! Requests to E2B's control plane, and the translation of its refusals.

use std::borrow::Cow;

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::http::{Answer, Api, Call, Pace};
use crate::lane::Effect;
use crate::refusal::Refusal;
use crate::{Connection, Error, ErrorKind, Result};

/// What a request is for. That decides how it queues, and what the same refusal means.
#[derive(Clone, Copy, Debug)]
pub enum Intent {
    Read,
    Create,
    Fork,
    Wake,
    Extend,
    Replace,
    /// A write that waits upon the sandbox.
    Await,
    Delete,
}

impl Intent {
    fn call<'a>(self, path: &'a [&'a str]) -> Call<'a> {
        let (method, pace) = match self {
            Self::Read => (Method::GET, Pace::Quick),
            Self::Create | Self::Fork | Self::Wake => (Method::POST, Pace::Boot),
            Self::Extend => (Method::POST, Pace::Quick),
            Self::Replace => (Method::PUT, Pace::Quick),
            Self::Await => (Method::POST, Pace::Slow),
            Self::Delete => (Method::DELETE, Pace::Slow),
        };
        let effect = if method == Method::GET { Effect::Read } else { Effect::Write };
        Call { method, path, pace, effect }
    }
}

pub struct Client {
    pub api: Api,
}

impl Client {
    pub fn new(usual_endpoint: &str, connection: &Connection) -> Result<Self> {
        let api = Api::new("E2B", usual_endpoint, connection)?.with_key_in("x-api-key");
        // Neither a full plan nor one crowded sandbox is a reason to hold back the account.
        let is_about_rate = |answer: &Answer| {
            !Fault::parse(answer).is_some_and(|it| it.is_about_quota() || it.is_the_edges())
        };
        Ok(Self { api: api.slowing_down_if(is_about_rate) })
    }

    /// A successful answer, or the error that any other means.
    pub async fn send(&self, intent: Intent, path: &[&str], body: &Value) -> Result<Answer> {
        let answer = self.api.send(intent.call(path), |request| request.json(body)).await?;
        self.accept(intent, answer)
    }

    /// `None` if E2B itself says that there is no such thing.
    pub async fn find(&self, intent: Intent, path: &[&str]) -> Result<Option<Answer>> {
        let answer = self.api.send(intent.call(path), |request| request).await?;
        Fault::find(&self.api, intent, answer)
    }

    /// The items, and the cursor for the next page.
    pub async fn page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        cursor: Option<&str>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let paging = [("limit", Some("100")), ("nextToken", cursor)];
        let answer = self.api.send(Intent::Read.call(path), |it| it.query(query).query(&paging));
        let answer = self.accept(Intent::Read, answer.await?)?;
        let next = answer.headers.get("x-next-token").filter(|token| !token.is_empty());
        Ok((answer.json()?, next.map(|token| String::from_utf8_lossy(token.as_bytes()).into())))
    }

    pub fn accept(&self, intent: Intent, answer: Answer) -> Result<Answer> {
        Fault::accept(&self.api, intent, answer)
    }
}

/// Returns whether there is another page.
pub fn turn_page(cursor: &mut Option<String>, next: Option<String>) -> Result<bool> {
    if next.is_some() && next == *cursor {
        return Err(Error::new(ErrorKind::Transient, "E2B repeats a page of its list"));
    }
    *cursor = next;
    Ok(cursor.is_some())
}

/// Only its words tell one refusal from another of the same status.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fault {
    message: String,
    sandbox_id: Option<String>,
}

impl Fault {
    fn says(&self, words: &str) -> bool {
        self.message.to_lowercase().contains(words)
    }

    fn is_about_quota(&self) -> bool {
        self.says("concurrent")
    }

    /// It comes from the proxy in front of a sandbox's ports.
    fn is_the_edges(&self) -> bool {
        self.sandbox_id.is_some()
    }
}

impl Refusal for Fault {
    type Intent = Intent;

    fn parse(answer: &Answer) -> Option<Self> {
        answer.json().ok()
    }

    fn words(&self, _: u16, _: Intent) -> Cow<'_, str> {
        self.message.as_str().into()
    }

    /// A wrong path is a 404 too, and says nothing of the sandbox.
    fn means_absent(&self) -> bool {
        let names = |thing| self.says(thing) && !self.says(&format!("/{thing}"));
        names("sandbox") || names("template")
    }

    fn kind(&self, status: u16, intent: Intent) -> Option<ErrorKind> {
        use Intent::*;
        Some(match (status, intent) {
            (502, _) if self.is_the_edges() => ErrorKind::StateChanged,
            (403, _) if self.says("team is blocked") => ErrorKind::Billing,
            (429, _) if self.is_about_quota() => ErrorKind::Quota,
            (404, _) if !self.means_absent() => return None,
            (404, Create) => ErrorKind::ImageNotFound,
            (404, Fork) => ErrorKind::SnapshotNotFound,
            // A paused sandbox gets this 404 as well.
            (404 | 409, Wake | Extend | Replace | Await) => ErrorKind::StateChanged,
            (400, Delete) if self.says("using it") => ErrorKind::StateChanged,
            (400, Extend) => ErrorKind::LeaseCapped,
            (400, Create | Fork | Wake) if self.says("timeout cannot") => ErrorKind::LeaseCapped,
            (400, _) => ErrorKind::Unsupported,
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
    fn a_refusal_means_what_its_route_and_its_words_make_of_it() {
        for (intent, status, message, kind) in [
            (Create, 404, "template 'x' not found", Some(ImageNotFound)),
            (Fork, 404, "template 'x' not found", Some(SnapshotNotFound)),
            (Create, 404, "no matching operation was found", None),
            (Extend, 404, "Route POST:/sandboxes/i1/timeout not found", None),
            (Extend, 404, "Sandbox \"i1\" doesn't exist", Some(StateChanged)),
            (Extend, 400, "Max instance length exceeded", Some(LeaseCapped)),
            (Create, 403, "team is blocked: no credit left", Some(Billing)),
            (Create, 403, "team is banned", None),
            (Replace, 400, "Network transform rules are not available", Some(Unsupported)),
            (Await, 502, "Bad Gateway", None),
        ] {
            let refusal = Fault { message: message.into(), sandbox_id: None };
            assert_eq!(refusal.kind(status, intent), kind, "{intent:?} {status} {message}");
        }
    }

    #[test]
    fn a_repeated_page_is_an_error_and_not_the_end() {
        let mut cursor = None;
        assert_eq!(turn_page(&mut cursor, Some("a".into())), Ok(true));
        assert_eq!(turn_page(&mut cursor, Some("a".into())).unwrap_err().kind, Transient);
        assert_eq!(turn_page(&mut cursor, None), Ok(false));
    }
}
