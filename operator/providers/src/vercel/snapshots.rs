//! Vercel snapshots a sandbox by itself at each stop, so here they are only looked up.

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use super::Vercel;
use super::client::Intent;
use super::wire::{self, Listing, OneSnapshot, Session, SnapshotStatus};
use crate::{Error, ErrorKind, Provider, Result, Snapshot, Snapshots, Vm};

#[async_trait]
impl Snapshots for Vercel {
    async fn current(&self, vm: &Vm) -> Result<Option<Snapshot>> {
        // The snapshot can become current after the state has settled, so `vm` may not have it.
        let vm = self.observe(&vm.id).await?;
        let vm = vm.ok_or_else(|| Error::new(ErrorKind::StateChanged, "the sandbox is gone"))?;
        let current = match &vm.snapshot {
            Some(id) => self.snapshot(id).await?,
            None => None,
        };
        let of_this_boot = |it: &wire::Snapshot| vm.boot.as_ref() == Some(&it.source_session_id);
        let failed = |it: &wire::Snapshot| of_this_boot(it) && it.status == SnapshotStatus::Failed;
        let has_failed = match &current {
            Some(current) if of_this_boot(current) => failed(current),
            // A failed snapshot need not become current, and then shows only in the list.
            _ => self.first("snapshots", &vm.id, "desc").await?.as_ref().is_some_and(failed),
        };
        if has_failed {
            let message = "Vercel failed to snapshot the sandbox when it stopped";
            return Err(Error::new(ErrorKind::SnapshotFailed, message));
        }
        Ok(current.map(|snapshot| Snapshot {
            usable: snapshot.status == SnapshotStatus::Created,
            id: snapshot.id,
            boot: snapshot.source_session_id,
        }))
    }

    async fn origin(&self, vm: &Vm) -> Result<Option<String>> {
        match self.first::<Session>("sessions", &vm.id, "asc").await? {
            Some(session) => Ok(session.source_snapshot_id),
            None => Err(Error::new(ErrorKind::Transient, "Vercel lists no session of the sandbox")),
        }
    }
}

impl Vercel {
    async fn snapshot(&self, id: &str) -> Result<Option<wire::Snapshot>> {
        let path = ["v2", "sandboxes", "snapshots", id];
        let answer = self.client.find(Intent::Read, &path, |request| request).await?;
        answer.map(|answer| Ok(answer.json::<OneSnapshot>()?.snapshot)).transpose()
    }

    /// The oldest (`asc`) or newest (`desc`) of a sandbox's sessions or snapshots.
    async fn first<T: DeserializeOwned>(
        &self,
        collection: &str,
        sandbox: &str,
        order: &str,
    ) -> Result<Option<T>> {
        let path = ["v2", "sandboxes", collection];
        let query = [("name", sandbox), ("sortOrder", order), ("limit", "1")];
        let mut cursor = None;
        // A page may be empty without being the last.
        loop {
            let page: Listing<T> = self.page(&path, &query, cursor.as_deref()).await?;
            match (page.items.into_iter().next(), page.pagination.next) {
                (None, next @ Some(_)) if next != cursor => cursor = next,
                (first, _) => return Ok(first),
            }
        }
    }
}
