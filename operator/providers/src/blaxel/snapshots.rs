//! A snapshot holds memory, and only a deployed sandbox can give one. So an archived one is booted
//! cold, with no agent and no secret in it, for just as long as that takes. It reads as stopped
//! throughout, and each call takes the next step.

use async_trait::async_trait;
use flate2::Crc;
use serde::Deserialize;
use serde_json::json;

use super::client::Intent;
use super::guest::Guest;
use super::sandbox::{CAPTURED, FAILED, Power, SOURCE, Sandbox, Status};
use super::{Blaxel, describe};
use crate::{Error, ErrorKind, Result, Role, Snapshot, Snapshots, State, Vm};

#[derive(Deserialize)]
pub struct Stored {
    id: String,
    name: String,
    status: String,
}

#[async_trait]
impl Snapshots for Blaxel {
    async fn current(&self, vm: &Vm) -> Result<Option<Snapshot>> {
        let mut sandbox = self.existing(vm).await?;
        if describe(&sandbox).state != State::Stopped {
            return Ok(None);
        }
        let name = name(vm);
        let (mut taken, older): (Vec<_>, _) =
            self.snapshots_of(&vm.id).await?.into_iter().partition(|it| it.name == name);
        let failure = |what| Err(Error::new(ErrorKind::SnapshotFailed, what));
        match (sandbox.status, taken.pop().as_ref().map(|it| (&*it.status, &it.id))) {
            (Status::Failed, _) => return failure(FAILED),
            (Status::Archived, None) => {
                sandbox.labels_mut().insert(CAPTURED.to_owned(), "true".to_owned());
                self.mark(&mut sandbox, Power::Capturing).await?;
                self.shift(&sandbox, "unarchive").await?;
            }
            (Status::Deployed, None) => self.take(&sandbox, &name).await?,
            (Status::Deployed, Some(("ready" | "failed", _))) => {
                // It may have gone into standby meanwhile.
                Guest::of(&sandbox, &self.client)?.end_processes().await?;
                self.shift(&sandbox, "archive").await?;
            }
            (Status::Archived, Some(("failed", _))) => {
                return failure("Blaxel failed to take a snapshot of the sandbox");
            }
            (Status::Archived, Some(("ready", id))) => {
                self.delete_snapshots(older).await?;
                let boot = vm.boot.clone().unwrap_or_default();
                return Ok(Some(Snapshot { id: id.clone(), boot, usable: true }));
            }
            _ => {}
        }
        Ok(None)
    }

    async fn origin(&self, vm: &Vm) -> Result<Option<String>> {
        Ok(self.existing(vm).await?.label(SOURCE).cloned())
    }
}

/// Snapshots have no labels, so the name is all that says whose one is.
fn name(vm: &Vm) -> String {
    let mut boot = Crc::new();
    if vm.tags.as_ref().is_none_or(|tags| tags.role != Role::Golden) {
        boot.update(vm.boot.as_deref().unwrap_or_default().as_bytes());
    }
    format!("{}-{:08x}", vm.id, boot.sum())
}

impl Blaxel {
    async fn take(&self, sandbox: &Sandbox, name: &str) -> Result<()> {
        Guest::of(sandbox, &self.client)?.end_processes().await?;
        let body = json!({"name": name, "source": {"name": sandbox.name()}});
        self.client.control().write(Intent::Act, &["snapshots"], body).await.map(drop)
    }

    /// Not those that someone else has taken of it.
    pub(super) async fn snapshots_of(&self, sandbox: &str) -> Result<Vec<Stored>> {
        let is_ours = |it: &Stored| {
            let named = it.name.rsplit_once('-');
            named.is_some_and(|(vm, boot)| vm == sandbox && boot.len() == 8)
        };
        let (mut found, mut cursors) = (Vec::new(), Vec::<String>::new());
        loop {
            let (page, next) =
                self.page("snapshots", sandbox, cursors.last().map(|it| &**it)).await?;
            found.extend(page.into_iter().filter(is_ours));
            match next {
                None => return Ok(found),
                Some(next) if cursors.contains(&next) => {
                    return Err(Error::new(ErrorKind::Transient, "Blaxel's list repeats a page"));
                }
                Some(next) => cursors.push(next),
            }
        }
    }

    pub(super) async fn delete_snapshots(&self, snapshots: Vec<Stored>) -> Result<()> {
        for snapshot in snapshots {
            self.client.control().find(Intent::Delete, &["snapshots", &snapshot.id]).await?;
        }
        Ok(())
    }

    /// In MiB. `None` also if it is gone, which a fork then reports.
    pub(super) async fn memory_of_snapshot(&self, id: &str) -> Result<Option<u64>> {
        let answer = self.client.control().find(Intent::Read, &["snapshots", id]).await?;
        let snapshot = answer.map(|answer| answer.json::<serde_json::Value>()).transpose()?;
        Ok(snapshot.and_then(|snapshot| snapshot["spec"]["memory"].as_u64()))
    }
}
