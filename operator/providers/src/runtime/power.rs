//! Sleeping and waking. The vendor can only pause, so a stop is a pause with nothing left running.

use reqwest::RequestBuilder;
use serde_json::json;

use super::Runtime;
use super::client::Intent;
use super::wire::{MARK_LABEL, Mark, Sandbox, Status};
use crate::{Error, ErrorKind, Result};

impl Runtime {
    /// Resumes it if it is paused, and waits until it runs.
    pub(super) async fn awake(&self, mut sandbox: Sandbox) -> Result<Sandbox> {
        if sandbox.state == Status::Paused {
            let answer = self.client.act(Intent::Resume, &sandbox.id, "resume", |it| it).await?;
            sandbox = answer.json()?;
        }
        if sandbox.state == Status::Starting {
            let fill = |it: RequestBuilder| it.query(&[("ifState", "starting"), ("wait", "60")]);
            let answer = self.client.send(Intent::Await, &["sandboxes", &sandbox.id], fill).await?;
            sandbox = answer.json()?;
        }
        match sandbox.state {
            Status::Running => Ok(sandbox),
            Status::Error => {
                let message = "the sandbox failed to start, and can only be deleted";
                Err(Error::new(ErrorKind::Unresumable, message))
            }
            _ => Err(Error::new(ErrorKind::StateChanged, "the sandbox does not run yet")),
        }
    }

    /// The settings go first, so that it is never seen asleep, or woken, under the old ones.
    pub(super) async fn put_to_sleep(
        &self,
        sandbox: Sandbox,
        mark: Option<Mark>,
        auto_wake: bool,
    ) -> Result<()> {
        let sandbox = self.update(sandbox, mark, auto_wake).await?;
        if sandbox.state != Status::Paused {
            self.client.act(Intent::Act, &sandbox.id, "pause", |it| it).await?;
        }
        Ok(())
    }

    /// An update replaces all labels, so `sandbox` must be freshly read.
    pub(super) async fn update(
        &self,
        mut sandbox: Sandbox,
        mark: Option<Mark>,
        auto_wake: bool,
    ) -> Result<Sandbox> {
        if (sandbox.mark(), sandbox.auto_wake) == (mark, Some(auto_wake)) {
            return Ok(sandbox);
        }
        sandbox.labels.remove(MARK_LABEL);
        sandbox.labels.extend(mark.map(|mark| (MARK_LABEL.to_owned(), mark.to_string())));
        let change = json!({"labels": sandbox.labels, "autoWake": auto_wake});
        let fill = |request: RequestBuilder| request.json(&change);
        self.client.act(Intent::Update, &sandbox.id, "update", fill).await?.json()
    }
}
