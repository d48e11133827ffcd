//! A snapshot is a template, made of a running sandbox with all its memory. It has no metadata, so
//! its name says whose it is: `sandyard_INSTALLATION_SANDBOX_BOOT`.

use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::E2b;
use super::client::{Intent, turn_page};
use super::wire::Sandbox;
use crate::lane::after_write;
use crate::{Error, ErrorKind, Result, Role, Snapshot, Snapshots, Vm};

pub const PREFIX: &str = "sandyard_";

/// Should the operator die meanwhile, the sandbox goes back to sleep after this.
const LEASE: Duration = Duration::from_mins(15);

#[derive(Deserialize)]
struct Template {
    /// `TEAM/NAME:TAG`.
    #[serde(rename = "snapshotID")]
    id: String,
}

impl Template {
    fn name(&self) -> &str {
        let tagged = self.id.rsplit('/').next().unwrap_or_default();
        tagged.split(':').next().unwrap_or_default()
    }

    /// The sandbox of which it was taken, if that is this installation's.
    fn source(&self, installation: &str) -> Option<&str> {
        match self.name().strip_prefix(PREFIX)?.split('_').collect::<Vec<_>>()[..] {
            [owner, sandbox, _] if owner == installation => Some(sandbox),
            _ => None,
        }
    }
}

#[async_trait]
impl Snapshots for E2b {
    async fn current(&self, vm: &Vm) -> Result<Option<Snapshot>> {
        let boot = vm.boot.clone().unwrap_or_default();
        let mark = match vm.tags.as_ref().map(|tags| tags.role) {
            Some(Role::Golden) => "golden".to_owned(),
            _ => boot.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), ""),
        };
        let name = format!("{PREFIX}{}_{}_{mark}", self.installation, vm.id);
        let held = self.templates(&[("sandboxID", &vm.id)]).await?;
        let (mut found, older): (Vec<_>, _) = held.into_iter().partition(|it| it.name() == name);
        for template in older.iter().filter(|it| it.source(&self.installation) == Some(&vm.id)) {
            self.delete_unless_used(template).await?;
        }
        let template = match found.pop() {
            Some(template) => template,
            None => self.take(&vm.id, &name).await.map_err(after_write)?,
        };
        Ok(Some(Snapshot { id: template.id, boot, usable: true }))
    }

    /// A sandbox starts from exactly the template that it names, and no name is used twice.
    async fn origin(&self, vm: &Vm) -> Result<Option<String>> {
        Ok(self.existing(&vm.id).await?.notes().snapshot)
    }
}

impl E2b {
    async fn take(&self, id: &str, name: &str) -> Result<Template> {
        // Nothing tells whether it was paused with its memory. After this it was not.
        self.wake(id, LEASE).await?;
        self.power_off(id).await?;

        self.wake(id, LEASE).await?;
        let (path, body) = (["sandboxes", id, "snapshots"], json!({"name": name}));
        let taken = self.client.send(Intent::Await, &path, &body).await;
        let stopped = self.power_off(id).await;
        let answer = taken.map_err(|error| match error.kind {
            ErrorKind::Unsupported => Error { kind: ErrorKind::SnapshotFailed, ..error },
            _ => error,
        })?;
        stopped.and(answer.json())
    }

    /// E2B keeps a snapshot for as long as any sandbox made from it exists, so the last of those to
    /// go takes it along. Where `deleted` had gone already, any snapshot may have been its source.
    pub(super) async fn collect_snapshots(&self, deleted: Option<&Sandbox>) -> Result<()> {
        let made_from = deleted.and_then(|sandbox| sandbox.notes().snapshot);
        let is_copy = deleted.and_then(Sandbox::tags).is_some_and(|it| it.role == Role::Golden);
        for template in self.templates(&[]).await? {
            let Some(source) = template.source(&self.installation) else { continue };
            let was_its_origin = made_from.as_ref() == Some(&template.id);
            let is_spent = match deleted {
                Some(sandbox) if sandbox.id == source => true,
                // It was taken of a workspace for this copy alone.
                Some(_) if was_its_origin && is_copy => true,
                Some(_) if !was_its_origin => false,
                _ => self.get(source).await?.is_none(),
            };
            if is_spent {
                self.delete_unless_used(&template).await?;
            }
        }
        Ok(())
    }

    async fn templates(&self, query: &[(&str, &str)]) -> Result<Vec<Template>> {
        let (mut all, mut cursor) = (Vec::new(), None);
        loop {
            let (page, next) = self.client.page(&["snapshots"], query, cursor.as_deref()).await?;
            all.extend::<Vec<Template>>(page);
            if !turn_page(&mut cursor, next)? {
                return Ok(all);
            }
        }
    }

    async fn delete_unless_used(&self, template: &Template) -> Result<()> {
        match self.client.find(Intent::Delete, &["templates", &template.id]).await {
            Err(Error { kind: ErrorKind::StateChanged, .. }) => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}
