//! Requests to Vercel, and the translation of its refusals.

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;

use crate::http::{Answer, Api, Call, Pace};
use crate::lane::Effect;
use crate::{Connection, Error, ErrorKind, Result};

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
        self.accept(intent, self.exchange(intent, path, fill).await?)
    }

    /// Like [`send`](Self::send), but `None` if Vercel itself says that there is no such thing.
    pub async fn find(
        &self,
        intent: Intent,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Option<Answer>> {
        let answer = self.exchange(intent, path, fill).await?;
        if answer.status == 404 && Refusal::parse(&answer).is_some_and(|it| it.means_absent()) {
            return Ok(None);
        }
        self.accept(intent, answer).map(Some)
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

    fn accept(&self, intent: Intent, answer: Answer) -> Result<Answer> {
        if answer.status.is_success() {
            return Ok(answer);
        }
        let status = answer.status.as_u16();
        let Some(refusal) = Refusal::parse(&answer) else {
            let message = format!("the endpoint answered {status}, but not as Vercel's API does");
            return Err(answer.error(message));
        };
        // The text of a server's fault may say anything, and helps no user.
        let words = if status < 500 { &refusal.message } else { &refusal.code };
        let mut message = format!("Vercel answered {status}: {}", self.api.quote(words));
        if status == 400 && words.to_lowercase().contains("timeout") {
            message += " (set sessionLimit to the longest session that the plan allows)";
        }
        Err(match refusal.kind(status, intent) {
            Some(kind) => Error::new(kind, message),
            None => answer.error(message),
        })
    }
}

#[derive(Deserialize)]
struct Refusal {
    code: String,
    #[serde(default)]
    message: String,
}

impl Refusal {
    fn parse(answer: &Answer) -> Option<Self> {
        #[derive(Deserialize)]
        struct Body {
            error: Refusal,
        }
        answer.json().ok().map(|body: Body| body.error)
    }

    /// A wrong project or path gets the same code as a missing sandbox, and says nothing of it.
    fn means_absent(&self) -> bool {
        let message = self.message.to_lowercase();
        let misdirected = message.starts_with("project")
            || message.starts_with("team")
            || message.contains("api endpoint");
        matches!(&*self.code, "not_found" | "snapshot_not_found") && !misdirected
    }

    /// `None` where the status says it all.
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
            let refusal = Refusal { code: code.into(), message: message.into() };
            assert_eq!(refusal.kind(status, intent), kind, "{intent:?} {status} {code}");
        }
    }
}
