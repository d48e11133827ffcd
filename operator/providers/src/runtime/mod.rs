//! Runtime Cloud, through version 2 of its API. A VM is a sandbox, and its id the sandbox's name.

mod client;
mod command;
mod images;
mod launch;
mod network;
mod power;
mod previews;
mod wire;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use async_trait::async_trait;
use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;

use self::client::{Client, Intent};
use self::wire::{Listing, Mark, Sandbox};
use crate::{
    Capabilities, Command, Connection, Error, ErrorKind, Executable, Launch, Network, Output, Page,
    Provider, Result, Snapshots, State, Tags, Vm, halt,
};

pub(crate) struct Runtime {
    client: Client,
    installation: String,
}

impl Runtime {
    pub fn new(connection: Connection) -> Result<Self> {
        Ok(Self { client: Client::new(&connection)?, installation: connection.installation })
    }

    async fn find(&self, name: &str) -> Result<Option<Sandbox>> {
        let answer = self.client.find(Intent::Read, &["sandboxes", name]).await?;
        answer.map(|answer| answer.json()).transpose()
    }

    async fn read(&self, name: &str) -> Result<Sandbox> {
        self.client.send(Intent::Read, &["sandboxes", name], |request| request).await?.json()
    }

    /// The sandbox goes last, so that nothing is left that a list would not lead to.
    async fn remove(&self, name: &str) -> Result<()> {
        self.delete_secrets(name, 0).await?;
        self.delete_images(name).await?;
        self.client.find(Intent::Delete, &["sandboxes", name]).await.map(drop)
    }

    async fn page<T: DeserializeOwned>(
        &self,
        kind: &str,
        filter: (&str, &str),
        cursor: Option<&str>,
    ) -> Result<Listing<T>> {
        let fill = |request: RequestBuilder| {
            request.query(&[filter, ("limit", "200")]).query(&[("cursor", cursor)])
        };
        self.client.send(Intent::List, &[kind], fill).await?.json()
    }

    async fn all<T: DeserializeOwned>(&self, kind: &str, filter: (&str, &str)) -> Result<Vec<T>> {
        let Listing { mut items, mut next } = self.page(kind, filter, None).await?;
        let mut cursors = HashSet::new();
        while let Some(cursor) = next {
            let page = self.page(kind, filter, Some(&cursor)).await?;
            if !cursors.insert(cursor) {
                let message = format!("the vendor's list of {kind} goes round in a circle");
                return Err(Error::new(ErrorKind::Transient, message));
            }
            items.extend(page.items);
            next = page.next;
        }
        Ok(items)
    }
}

#[async_trait]
impl Provider for Runtime {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            snapshots: true,
            stable_url: true,
            previews: true,
            egress_lists: true,
            brokering: true,
            pause: true,
            pauses_by_default: true,
            wake_on_traffic: true,
            unique_names: true,
            ..Capabilities::default()
        }
    }

    fn admit(&self, launch: &Launch) -> Result<()> {
        launch::admit(launch)
    }

    async fn list(&self, cursor: Option<&str>) -> Result<Page> {
        let label = format!("{}:{}", Tags::INSTALLATION, self.installation);
        let page: Listing<Sandbox> = self.page("sandboxes", ("label", &label), cursor).await?;
        let ours = |it: &Sandbox| it.labels.get(Tags::INSTALLATION) == Some(&self.installation);
        let vms = page.items.into_iter().filter(ours).map(|it| it.into_vm(BTreeMap::new()));
        Ok(Page { vms: vms.collect(), next: page.next })
    }

    async fn observe(&self, id: &str) -> Result<Option<Vm>> {
        let Some(sandbox) = self.find(id).await? else { return Ok(None) };
        let routes = self.routes(&sandbox).await?;
        Ok(Some(sandbox.into_vm(routes)))
    }

    async fn create(&self, launch: &Launch) -> Result<Vm> {
        self.admit(launch)?;
        self.launch(launch).await
    }

    async fn start(&self, vm: &Vm) -> Result<Vm> {
        let sandbox = self.awake(self.read(&vm.id).await?).await?;
        let routes = self.publish(&sandbox, vm.routes.clone()).await?;
        Ok(self.update(sandbox, None, false).await?.into_vm(routes))
    }

    async fn stop(&self, vm: &Vm) -> Result<()> {
        let sandbox = self.read(&vm.id).await?;
        if sandbox.state() == State::Stopped {
            return Ok(());
        }
        let sandbox = self.awake(sandbox).await?;
        halt::end_processes(self, vm).await?;
        self.put_to_sleep(sandbox, Some(Mark::Stopped), false).await
    }

    async fn pause(&self, vm: &Vm, until_traffic: bool) -> Result<()> {
        let sandbox = self.read(&vm.id).await?;
        match sandbox.state() {
            State::Running | State::Paused => self.put_to_sleep(sandbox, None, until_traffic).await,
            _ => Err(Error::new(ErrorKind::StateChanged, "the sandbox does not run")),
        }
    }

    async fn delete(&self, id: &str) -> Result<()> {
        self.remove(id).await
    }

    async fn renew(&self, _vm: &Vm, _by: Duration) -> Result<Vm> {
        Err(Error::new(ErrorKind::Unsupported, "a sandbox at Runtime Cloud has no lease"))
    }

    async fn set_network(&self, vm: &Vm, network: &Network) -> Result<()> {
        network::admit(network)?;
        let fill = |request: RequestBuilder| request.json(&network::rules(network));
        self.client.send(Intent::Set, &["sandboxes", &vm.id, "network"], fill).await?;
        self.store_secrets(&vm.id, &network.injections).await?;
        self.delete_secrets(&vm.id, network.injections.len()).await
    }

    async fn upload(&self, vm: &Vm, executable: &Executable) -> Result<()> {
        let path = ["sandboxes", &vm.id, "files", "archive"];
        let fill = |request: RequestBuilder| {
            let request = request.header(CONTENT_TYPE, "application/octet-stream");
            request.query(&[("path", "/")]).body(executable.archive())
        };
        self.client.send(Intent::Upload, &path, fill).await.map(drop)
    }

    async fn run(&self, vm: &Vm, command: &Command) -> Result<Output> {
        command::run(&self.client, &vm.id, command).await
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        Some(self)
    }
}
