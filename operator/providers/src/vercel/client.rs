//! Requests to Vercel, and the translation of its refusals.

use std::borrow::Cow;

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;

use crate::http::{Answer, Api, Call, Pace};
use crate::lane::Effect;
use crate::refusal::Refusal;
use crate::{Connection, ErrorKind, Result};

const ENDPOINT: &str = "https://api.vercel.com";

/// What a request is for. That decides how it queues, and what the same refusal means.
#[derive(Clone, Copy, Debug)]
pub enum Intent {
    List,
    Read,
    /// A read that waits for a command.
    Await,
    Create,
    Fork,
    Resume,
    Extend,
    Update,
    /// A write that waits upon a session.
    Act,
    Delete,
}

impl Intent {
    fn call<'a>(self, path: &'a [&'a str]) -> Call<'a> {
        let (method, pace, effect) = match self {
            Self::List | Self::Read => (Method::GET, Pace::Quick, Effect::Read),
            Self::Await => (Method::GET, Pace::Slow, Effect::Read),
            Self::Create | Self::Fork => (Method::POST, Pace::Boot, Effect::Write),
            Self::Resume => (Method::GET, Pace::Boot, Effect::Write),
            Self::Extend => (Method::POST, Pace::Quick, Effect::Write),
            Self::Update => (Method::PATCH, Pace::Quick, Effect::Write),
            Self::Act => (Method::POST, Pace::Slow, Effect::Write),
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

pub struct Client {
    api: Api,
    team: String,
}

impl Client {
    pub fn new(team: &str, connection: &Connection) -> Result<Self> {
        Ok(Self { api: Api::new("Vercel", ENDPOINT, connection)?, team: team.to_owned() })
    }

    /// A successful answer, or the error that any other means.
    pub async fn send(
        &self,
        intent: Intent,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        Fault::accept(&self.api, intent, self.exchange(intent, path, fill).await?)
    }

    /// Like [`send`](Self::send), but `None` if Vercel itself says that there is no such thing.
    pub async fn find(
        &self,
        intent: Intent,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Option<Answer>> {
        Fault::find(&self.api, intent, self.exchange(intent, path, fill).await?)
    }

    async fn exchange(
        &self,
        intent: Intent,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        let fill = |request: RequestBuilder| fill(request.query(&[("teamId", &self.team)]));
        self.api.send(intent.call(path), fill).await
    }
}

#[derive(Deserialize)]
struct Fault {
    code: String,
    #[serde(default)]
    message: String,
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

    fn words(&self, status: u16, _: Intent) -> Cow<'_, str> {
        let Self { code, message } = self;
        match status {
            // The text of a server's fault may say anything, and helps no user.
            500.. => code.into(),
            400 if message.to_lowercase().contains("timeout") => {
                format!("{message} (set sessionLimit to the longest session that the plan allows)")
                    .into()
            }
            _ => message.into(),
        }
    }

    /// A wrong project or path gets the same code as a missing sandbox, and says nothing of it.
    fn means_absent(&self) -> bool {
        let message = self.message.to_lowercase();
        let misdirected = message.starts_with("project")
            || message.starts_with("team")
            || message.contains("api endpoint");
        matches!(&*self.code, "not_found" | "snapshot_not_found") && !misdirected
    }

    fn kind(&self, status: u16, intent: Intent) -> Option<ErrorKind> {
        let says = |words| self.message.to_lowercase().contains(words);
        let no_snapshot = self.code == "snapshot_not_found" || says("no snapshot available");
        Some(match (status, &*self.code, intent) {
            (401..=403 | 500.., ..) => return None,
            (400 | 410, _, Intent::Resume) if no_snapshot => ErrorKind::Unresumable,
            (400 | 410, _, Intent::Fork) if no_snapshot => ErrorKind::SnapshotNotFound,
            (_, "snapshot_region_mismatch", _) => ErrorKind::SnapshotNotFound,
            (400 | 409, _, Intent::Create | Intent::Fork) if says("already exists") => {
                ErrorKind::NameTaken
            }
            (_, "image_not_ready", _) => ErrorKind::ImagePreparing,
            (_, "sandbox_timeout_invalid", Intent::Extend) => ErrorKind::LeaseCapped,
            (_, "executable_not_found", _) => ErrorKind::ProgramNotFound,
            (410, ..) | (_, "sandbox_stopping" | "sandbox_snapshotting", _) => {
                ErrorKind::StateChanged
            }
            (404, ..) if self.means_absent() => intent.when_absent(),
            (400 | 413 | 422, ..) => ErrorKind::Unsupported,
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
        for (intent, status, code, message, kind) in [
            (Create, 404, "not_found", "Image not found", Some(ImageNotFound)),
            (Fork, 404, "not_found", "Sandbox not found", Some(SnapshotNotFound)),
            (Resume, 404, "not_found", "Sandbox not found", Some(StateChanged)),
            (Create, 404, "not_found", "Project not found", None),
            (Read, 404, "not_found", "The requested API endpoint was not found.", None),
            (Fork, 410, "snapshot_not_found", "", Some(SnapshotNotFound)),
            (Fork, 400, "snapshot_region_mismatch", "", Some(SnapshotNotFound)),
            (Resume, 410, "sandbox_stopped", "", Some(StateChanged)),
            (Resume, 500, "snapshot_not_found", "", None),
            (Act, 422, "sandbox_snapshotting", "", Some(StateChanged)),
            (Create, 409, "image_not_ready", "", Some(ImagePreparing)),
            (Create, 400, "sandbox_timeout_invalid", "", Some(Unsupported)),
            (Read, 409, "conflict", "", None),
        ] {
            let refusal = Fault { code: code.into(), message: message.into() };
            assert_eq!(refusal.kind(status, intent), kind, "{intent:?} {status} {code}");
        }
    }
}
