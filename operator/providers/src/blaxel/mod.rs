//! Blaxel. A VM is a sandbox, addressed by name. It has no call to pause or wake: it goes into
//! standby unless a process holds it up, and any connection brings it back. A stop is an archive.

mod client;
mod guest;
mod launch;
mod power;
mod previews;
mod sandbox;
mod snapshots;

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use self::client::{Client, Intent};
use self::guest::Guest;
use self::sandbox::{CAPTURED, LAPSED, Listing, OWN_NAME, Sandbox, Status};
use crate::{
    Capabilities, Command, Connection, Error, ErrorKind, Executable, Launch, Network, Output, Page,
    Provider, Result, Snapshots, State, Tags, Vm,
};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Settings {
    pub workspace: String,
    pub region: Option<String>,
}

pub(crate) struct Blaxel {
    client: Client,
    installation: String,
    region: Option<String>,
}

impl Blaxel {
    pub fn new(settings: &Settings, connection: Connection) -> Result<Self> {
        Ok(Self {
            client: Client::new(&settings.workspace, &connection)?,
            installation: connection.installation,
            region: settings.region.clone(),
        })
    }

    /// `search` matches any part of a name or a label, so the caller has to filter again.
    async fn page<T: DeserializeOwned>(
        &self,
        collection: &str,
        search: &str,
        cursor: Option<&str>,
    ) -> Result<(Vec<T>, Option<String>)> {
        // Names never change, so nothing moves past the cursor. A longer page could be too large.
        let query = [("q", search), ("sort", "name:asc"), ("limit", "100")];
        let fill = |request: RequestBuilder| request.query(&query).query(&[("cursor", cursor)]);
        let Listing { data, meta } =
            self.client.control().send(Intent::Read, &[collection], fill).await?.json()?;
        let next = meta.next_cursor.filter(|next| meta.has_more && !next.is_empty());
        if meta.has_more && next.is_none() {
            return Err(Error::new(ErrorKind::Transient, "Blaxel's list broke off"));
        }
        Ok((data.unwrap_or_default(), next))
    }

    async fn sandbox(&self, name: &str) -> Result<Option<Sandbox>> {
        let answer = self.client.control().find(Intent::Read, &["sandboxes", name]).await?;
        let sandbox = answer.map(|answer| answer.json::<Sandbox>()).transpose()?;
        Ok(sandbox.filter(|sandbox| sandbox.status != Status::Terminated))
    }

    async fn existing(&self, vm: &Vm) -> Result<Sandbox> {
        let gone = || Error::new(ErrorKind::StateChanged, "the sandbox is gone");
        self.sandbox(&vm.id).await?.ok_or_else(gone)
    }

    /// Read afresh, so that no call inside wakes one that has been put to sleep.
    async fn running(&self, vm: &Vm) -> Result<Sandbox> {
        let sandbox = self.existing(vm).await?;
        match describe(&sandbox).state {
            State::Running => Ok(sandbox),
            _ => Err(Error::new(ErrorKind::StateChanged, "the sandbox does not run")),
        }
    }

    async fn replace(&self, sandbox: &Sandbox) -> Result<()> {
        let path = ["sandboxes", sandbox.name()];
        self.client.control().write(Intent::Replace, &path, json!(sandbox)).await.map(drop)
    }

    async fn read_in_full(&self, sandbox: &Sandbox) -> Result<Vm> {
        let (mut vm, previews) = (describe(sandbox), self.previews(sandbox).await?);
        vm.routes = previews::routes(sandbox, &previews);
        // A fork gets its labels before its previews. One that has lost them since may hold work.
        if sandbox.label(OWN_NAME).is_none()
            && previews.is_empty()
            && sandbox.source_variable().is_some()
        {
            vm.state = State::Unfinished;
        }
        if vm.state == State::Running && !previews::are_public(sandbox, &previews) {
            vm.lease_ends = Some(LAPSED);
        }
        Ok(vm)
    }
}

fn describe(sandbox: &Sandbox) -> Vm {
    sandbox.to_vm(Timestamp::now())
}

#[async_trait]
impl Provider for Blaxel {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            snapshots: true,
            stable_url: true,
            previews: true,
            reserved_ports: &[80, 443, 8080],
            regions: true,
            pause: true,
            pauses_by_default: true,
            wake_on_traffic: true,
            unique_names: true,
            ..Capabilities::default()
        }
    }

    fn admit(&self, launch: &Launch) -> Result<()> {
        self.capabilities().admit_ports(launch.ports.iter().copied())?;
        launch::admit(launch)
    }

    async fn list(&self, cursor: Option<&str>) -> Result<Page> {
        let (sandboxes, next) = self.page("sandboxes", &self.installation, cursor).await?;
        let is_ours = |it: &&Sandbox| {
            it.label(Tags::INSTALLATION) == Some(&self.installation)
                && it.status != Status::Terminated
        };
        Ok(Page { vms: sandboxes.iter().filter(is_ours).map(describe).collect(), next })
    }

    async fn observe(&self, id: &str) -> Result<Option<Vm>> {
        let Some(sandbox) = self.sandbox(id).await? else { return Ok(None) };
        self.read_in_full(&sandbox).await.map(Some)
    }

    async fn create(&self, launch: &Launch) -> Result<Vm> {
        self.admit(launch)?;
        self.launch(launch).await
    }

    async fn start(&self, vm: &Vm) -> Result<Vm> {
        self.wake(self.existing(vm).await?).await
    }

    async fn stop(&self, vm: &Vm) -> Result<()> {
        match self.sandbox(&vm.id).await? {
            Some(sandbox) if sandbox.status == Status::Deployed => self.archive(sandbox).await,
            _ => Ok(()),
        }
    }

    async fn pause(&self, vm: &Vm, until_traffic: bool) -> Result<()> {
        self.release(self.running(vm).await?, until_traffic).await
    }

    async fn delete(&self, id: &str) -> Result<()> {
        // Its snapshots outlive it. They go first, while there is still a sandbox to find them by.
        if self.sandbox(id).await?.is_none_or(|it| it.label(CAPTURED).is_some()) {
            self.delete_snapshots(self.snapshots_of(id).await?).await?;
        }
        self.client.control().find(Intent::Delete, &["sandboxes", id]).await.map(drop)
    }

    async fn renew(&self, vm: &Vm, _by: Duration) -> Result<Vm> {
        if vm.lease_ends.is_none() {
            return Err(Error::new(ErrorKind::Unsupported, "a held sandbox has no lease"));
        }
        self.hold(self.running(vm).await?).await
    }

    async fn set_network(&self, _vm: &Vm, network: &Network) -> Result<()> {
        launch::admit_network(network)
    }

    async fn upload(&self, vm: &Vm, executable: &Executable) -> Result<()> {
        Guest::of(&self.running(vm).await?, &self.client)?.upload(executable).await
    }

    async fn run(&self, vm: &Vm, command: &Command) -> Result<Output> {
        Guest::of(&self.running(vm).await?, &self.client)?.run(command).await
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        Some(self)
    }
}
