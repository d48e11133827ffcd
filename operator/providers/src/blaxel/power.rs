//! Holding a sandbox awake and letting it go.
//!
//! Each change goes through [`Power::Loose`], so one that is cut short is never taken for done.

use jiff::Timestamp;

use super::client::Intent;
use super::guest::Guest;
use super::sandbox::{FAILED, POWER, Power, Sandbox, Status};
use super::{Blaxel, describe, previews};
use crate::lane::after_write;
use crate::{Error, ErrorKind, Result, State, Vm};

impl Blaxel {
    /// Keeps a deployed sandbox awake, and opens its routes.
    pub(super) async fn hold(&self, mut sandbox: Sandbox) -> Result<Vm> {
        if sandbox.power() != Some(Power::New) {
            self.mark(&mut sandbox, Power::Loose).await?;
        }
        Guest::of(&sandbox, &self.client)?.start_keeper().await?;
        let previews = self.publish(&sandbox, true).await?;
        self.mark(&mut sandbox, Power::Held).await?;
        let routes = previews::routes(&sandbox, &previews);
        Ok(Vm { routes, lease_ends: None, ..describe(&sandbox) })
    }

    pub(super) async fn wake(&self, mut sandbox: Sandbox) -> Result<Vm> {
        match sandbox.status {
            Status::Deployed => return self.hold(sandbox).await,
            Status::Deploying | Status::Archived => self.mark(&mut sandbox, Power::Loose).await?,
            Status::Failed => return Err(Error::new(ErrorKind::Unresumable, FAILED)),
            _ => return Err(Error::new(ErrorKind::StateChanged, "the sandbox cannot start yet")),
        }
        if sandbox.status == Status::Archived {
            self.shift(&sandbox, "unarchive").await?;
        }
        Ok(Vm { state: State::Starting, lease_ends: None, ..describe(&sandbox) })
    }

    pub(super) async fn release(&self, mut sandbox: Sandbox, until_traffic: bool) -> Result<()> {
        self.mark(&mut sandbox, Power::Loose).await?;
        let rest = async {
            self.publish(&sandbox, until_traffic).await?;
            Guest::of(&sandbox, &self.client)?.end_keeper().await?;
            let power =
                if until_traffic { Power::UntilTraffic(Timestamp::now()) } else { Power::Paused };
            self.mark(&mut sandbox, power).await
        };
        rest.await.map_err(after_write)
    }

    pub(super) async fn archive(&self, mut sandbox: Sandbox) -> Result<()> {
        self.mark(&mut sandbox, Power::Loose).await?;
        // This also ends a standby, in which an archive may be refused. A sandbox whose own API is
        // broken has to be stopped all the more.
        Guest::of(&sandbox, &self.client)?.end_processes().await.ok();
        self.shift(&sandbox, "archive").await
    }

    /// Begins an archive or an unarchive. The status may not show yet that one is under way.
    pub(super) async fn shift(&self, sandbox: &Sandbox, action: &str) -> Result<()> {
        let path = ["sandboxes", sandbox.name(), action];
        match self.client.control().send(Intent::Act, &path, |request| request).await {
            Err(Error { kind: ErrorKind::StateChanged, .. }) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    pub(super) async fn mark(&self, sandbox: &mut Sandbox, power: Power) -> Result<()> {
        if sandbox.power() == Some(power) {
            return Ok(());
        }
        sandbox.labels_mut().insert(POWER.to_owned(), power.label());
        self.replace(sandbox).await
    }
}
