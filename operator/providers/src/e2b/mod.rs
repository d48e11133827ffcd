//! E2B. A VM is a sandbox, which E2B names itself. Its one way to sleep is a pause, and a pause
//! that drops the memory is a stop.

mod client;
mod edge;
mod envd;
mod guest;
mod launch;
mod network;
mod ports;
mod snapshots;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};

use self::client::{Client, Intent};
use self::edge::Edge;
use self::wire::{Notes, Sandbox, Started};
use crate::http::Answer;
use crate::lane::after_write;
use crate::{
    Capabilities, Command, Connection, Error, ErrorKind, Executable, Launch, Network, Output, Page,
    Provider, Result, Snapshots, Source, State, Tags, Vm,
};

const ENDPOINT: &str = "https://api.e2b.app";

/// The longest lease that every plan allows.
const LEASE_ON_ANY_PLAN: Duration = Duration::from_hours(1);

pub(crate) struct E2b {
    client: Client,
    edge: Edge,
    installation: String,
}

impl E2b {
    pub fn new(connection: Connection) -> Result<Self> {
        Ok(Self {
            client: Client::new(ENDPOINT, &connection)?,
            edge: Edge::of(connection.endpoint.as_deref().unwrap_or(ENDPOINT))?,
            installation: connection.installation,
        })
    }

    async fn get(&self, id: &str) -> Result<Option<Sandbox>> {
        let answer = self.client.find(Intent::Read, &["sandboxes", id]).await?;
        let sandbox: Option<Sandbox> = answer.map(|answer| answer.json()).transpose()?;
        Ok(sandbox.inspect(|sandbox| self.edge.learn(sandbox)))
    }

    async fn existing(&self, id: &str) -> Result<Sandbox> {
        let gone = || Error::new(ErrorKind::StateChanged, "the sandbox is gone");
        self.get(id).await?.ok_or_else(gone)
    }

    async fn running(&self, id: &str) -> Result<Sandbox> {
        Some(self.existing(id).await?).filter(|it| it.state() == State::Running).ok_or_else(asleep)
    }

    /// No write answers with enough to describe the sandbox.
    async fn read_back(&self, id: &str) -> Result<Vm> {
        Ok(self.existing(id).await.map_err(after_write)?.into_vm(&self.edge))
    }

    /// Those that started earliest come first. A resume then moves a sandbox ahead of the cursor,
    /// and never behind it.
    async fn page_with(&self, key: &str, value: &str, cursor: Option<&str>) -> Result<Page> {
        let query = [("metadata", &*format!("{key}={value}")), ("order", "asc")];
        let (found, next) =
            self.client.page::<Sandbox>(&["v2", "sandboxes"], &query, cursor).await?;
        let found = found.into_iter().filter(|it| it.metadata(key).is_some_and(|it| it == value));
        Ok(Page { vms: found.map(|it| it.into_vm(&self.edge)).collect(), next })
    }

    async fn named(&self, name: &str) -> Result<Option<Sandbox>> {
        let mut cursor = None;
        loop {
            let page = self.page_with(Notes::NAME, name, cursor.as_deref()).await?;
            for listed in &page.vms {
                if let Some(sandbox) = self.get(&listed.id).await? {
                    return Ok(Some(sandbox));
                }
            }
            if !client::turn_page(&mut cursor, page.next)? {
                return Ok(None);
            }
        }
    }

    /// A create or a resume is refused outright if its lease is longer than the plan allows, and no
    /// route tells the plan.
    async fn boot(
        &self,
        intent: Intent,
        path: &[&str],
        mut body: Value,
        lease: Duration,
    ) -> Result<Answer> {
        body["timeout"] = lease.as_secs().max(1).into();
        match self.client.send(intent, path, &body).await {
            Err(Error { kind: ErrorKind::LeaseCapped, .. }) if lease > LEASE_ON_ANY_PLAN => {
                body["timeout"] = LEASE_ON_ANY_PLAN.as_secs().into();
                self.client.send(intent, path, &body).await
            }
            outcome => outcome,
        }
    }

    async fn wake(&self, id: &str, lease: Duration) -> Result<()> {
        let path = ["v2", "sandboxes", id, "connect"];
        self.boot(Intent::Wake, &path, json!({}), lease).await.map(drop)
    }

    /// Success means that this very call paused it, and so says what became of its memory.
    async fn put_to_sleep(&self, sandbox: &Sandbox, memory: bool) -> Result<()> {
        // A guest that is too wedged for this is the one that most needs stopping.
        self.sync(sandbox).await.ok();
        let path = ["sandboxes", &sandbox.id, "pause"];
        self.client.send(Intent::Await, &path, &json!({"memory": memory})).await.map(drop)
    }

    async fn power_off(&self, id: &str) -> Result<()> {
        self.put_to_sleep(&self.running(id).await?, false).await
    }
}

#[async_trait]
impl Provider for E2b {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            snapshots: true,
            leases: true,
            stable_url: true,
            previews: true,
            reserved_ports: &[envd::PORT],
            egress_lists: true,
            brokering: true,
            pause: true,
            wake_on_traffic: true,
            ..Capabilities::default()
        }
    }

    fn admit(&self, launch: &Launch) -> Result<()> {
        launch::admit(launch)
    }

    async fn list(&self, cursor: Option<&str>) -> Result<Page> {
        self.page_with(Tags::INSTALLATION, &self.installation, cursor).await
    }

    async fn observe(&self, id: &str) -> Result<Option<Vm>> {
        // An id has no hyphen, and E2B would ignore whatever follows one.
        let sandbox = if id.contains('-') { self.named(id).await } else { self.get(id).await };
        Ok(sandbox?.map(|it| it.into_vm(&self.edge)))
    }

    async fn create(&self, launch: &Launch) -> Result<Vm> {
        self.admit(launch)?;
        // A deleted golden's snapshot lingers for as long as it has forks.
        if let Source::Fork { golden, .. } = &launch.source
            && self.get(golden).await?.is_none()
        {
            return Err(Error::new(ErrorKind::SnapshotNotFound, "the golden's sandbox is gone"));
        }
        let from_image = matches!(launch.source, Source::Image(_));
        let intent = if from_image { Intent::Create } else { Intent::Fork };
        let answer = self.boot(intent, &["v2", "sandboxes"], launch::config(launch), launch.lease);
        let answer = answer.await.map_err(|error| launch.network.conceal(error))?;
        self.read_back(&answer.json::<Started>()?.id).await
    }

    async fn start(&self, vm: &Vm) -> Result<Vm> {
        let lease = self.existing(&vm.id).await?.notes().lease;
        self.wake(&vm.id, lease.unwrap_or(LEASE_ON_ANY_PLAN)).await?;
        self.read_back(&vm.id).await
    }

    async fn stop(&self, vm: &Vm) -> Result<()> {
        match self.power_off(&vm.id).await {
            // It sleeps already, or is busy. The caller's next look tells which.
            Err(Error { kind: ErrorKind::StateChanged, .. }) => Ok(()),
            outcome => outcome,
        }
    }

    async fn pause(&self, vm: &Vm, until_traffic: bool) -> Result<()> {
        let sandbox = self.running(&vm.id).await?;
        // Auto-resume is fixed at creation. Only a pause without memory is safe from it.
        match (sandbox.resumes_by_itself(), until_traffic) {
            (false, true) => Err(Error::new(
                ErrorKind::Unsupported,
                "E2B cannot add wakeOnTraffic to a sandbox that was made without it",
            )),
            (true, false) => self.put_to_sleep(&sandbox, false).await,
            _ => self.put_to_sleep(&sandbox, true).await,
        }
    }

    async fn delete(&self, id: &str) -> Result<()> {
        let sandbox = self.get(id).await?;
        self.client.find(Intent::Delete, &["sandboxes", id]).await?;
        self.collect_snapshots(sandbox.as_ref()).await.map_err(after_write)
    }

    async fn renew(&self, vm: &Vm, by: Duration) -> Result<Vm> {
        let ends = vm.lease_ends.ok_or_else(asleep)?;
        let left = Duration::try_from(ends.duration_since(Timestamp::now())).unwrap_or_default();
        let body = json!({"timeout": (left + by).as_secs()});
        self.client.send(Intent::Extend, &["sandboxes", &vm.id, "timeout"], &body).await?;
        // E2B cuts the lease down to the plan's limit, and says nothing of it.
        let renewed = self.read_back(&vm.id).await?;
        if renewed.lease_ends.is_some_and(|now| now <= ends) {
            let message = "the plan lets the sandbox run no longer without a pause";
            return Err(Error::new(ErrorKind::LeaseCapped, message));
        }
        Ok(renewed)
    }

    async fn set_network(&self, vm: &Vm, network: &Network) -> Result<()> {
        if vm.state != State::Running {
            return Err(asleep());
        }
        let (path, rules) = (["sandboxes", &vm.id, "network"], network::rules(network));
        let outcome = self.client.send(Intent::Replace, &path, &rules).await;
        outcome.map(drop).map_err(|error| network.conceal(error))
    }

    async fn upload(&self, vm: &Vm, executable: &Executable) -> Result<()> {
        self.enter(&vm.id).await?.upload(executable).await
    }

    async fn run(&self, vm: &Vm, command: &Command) -> Result<Output> {
        self.enter(&vm.id).await?.run(command).await
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        Some(self)
    }
}

fn asleep() -> Error {
    Error::new(ErrorKind::StateChanged, "the sandbox does not run")
}
