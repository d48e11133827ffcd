//! BoxCompute. A VM is a sandbox. Its lease is the vendor's idle stop, which any use puts off, and
//! its address is the one preview that a sandbox may have.

mod client;
mod guest;
mod launch;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::client::{Client, Intent};
use self::wire::{Group, Groups, OneGroup, OnePreview, OneSandbox, Sandbox, Sandboxes, Status};
use crate::http::Answer;
use crate::{
    Capabilities, Command, Connection, Error, ErrorKind, Executable, Launch, Network, Output, Page,
    Provider, Result, Route, Snapshots, Tags, Vm,
};

/// All installations share it, since an account may have only ten and can delete none.
const GROUP: &str = "sandyard";

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Settings {}

pub(crate) struct BoxCompute {
    client: Client,
    installation: String,
    /// The id of [`GROUP`], once it is known.
    group: Mutex<Option<String>>,
}

impl BoxCompute {
    pub fn new(connection: Connection) -> Result<Self> {
        let client = Client::new(&connection)?;
        Ok(Self { client, installation: connection.installation, group: Mutex::default() })
    }

    async fn get(&self, id: &str) -> Result<Option<Sandbox>> {
        let answer = self.client.find(Intent::Read, &["sandboxes", id], |it| it).await?;
        answer.map(|answer| Ok(answer.json::<OneSandbox>()?.sandbox)).transpose()
    }

    /// A server that does not know the filter ignores it, so the caller has to sift them again.
    async fn sandboxes_with(&self, key: &str, value: &str) -> Result<Vec<Sandbox>> {
        let fill = |it: RequestBuilder| it.query(&[("metadata", format!("{key}={value}"))]);
        let answer = self.client.send(Intent::List, &["sandboxes"], fill).await?;
        Ok(answer.json::<Sandboxes>()?.sandboxes)
    }

    async fn group(&self) -> Result<String> {
        let mut known = self.group.lock().await;
        if let Some(id) = &*known {
            return Ok(id.clone());
        }
        let answer = self.client.send(Intent::List, &["workspaces"], |it| it).await?;
        let ours = answer.json::<Groups>()?.workspaces.into_iter().filter(|it| it.name == GROUP);
        let Group { id, .. } = match ours.min_by_key(|group| group.created_at) {
            Some(group) => group,
            None => {
                let answer = self.post_anew("workspaces", GROUP, &json!({"name": GROUP})).await?;
                answer.json::<OneGroup>()?.workspace
            }
        };
        Ok(known.insert(id).clone())
    }

    /// The key is required, and is never used twice: for a day it would replay its first answer,
    /// even about a VM that has been deleted.
    async fn post_anew(&self, route: &str, name: &str, body: &Value) -> Result<Answer> {
        let key = format!("{name}-{}", Timestamp::now().as_nanosecond());
        let fill = |request: RequestBuilder| request.header("idempotency-key", key).json(body);
        self.client.send(Intent::Create, &[route], fill).await
    }

    /// An expired sandbox is refused in the same words as a passing fault.
    async fn why_it_did_not_start(&self, id: &str, error: Error) -> Error {
        if !matches!(error.kind, ErrorKind::Ambiguous | ErrorKind::StateChanged) {
            return error;
        }
        match self.get(id).await {
            Ok(Some(Sandbox { state: Status::Expired, last_used_at: None, .. })) => Error::new(
                ErrorKind::Quota,
                "BoxCompute gave up on the new VM, as it does at the account's VM or storage limit",
            ),
            Ok(Some(Sandbox { state: Status::Expired, .. })) => {
                Error::new(ErrorKind::Unresumable, "BoxCompute says that it has expired")
            }
            _ => error,
        }
    }
}

#[async_trait]
impl Provider for BoxCompute {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            leases: true,
            longest_lease: Some(wire::IDLE_STOP),
            expiring_url: true,
            keeps_only_workspace: true,
            ..Capabilities::default()
        }
    }

    fn admit(&self, launch: &Launch) -> Result<()> {
        launch::admit(launch)
    }

    async fn list(&self, _cursor: Option<&str>) -> Result<Page> {
        let sandboxes = self.sandboxes_with(Tags::INSTALLATION, &self.installation).await?;
        let ours =
            |vm: &Vm| vm.tags.as_ref().is_some_and(|it| it.installation == self.installation);
        Ok(Page { vms: sandboxes.into_iter().map(Vm::from).filter(ours).collect(), next: None })
    }

    async fn observe(&self, id: &str) -> Result<Option<Vm>> {
        if wire::is_id(id)
            && let Some(sandbox) = self.get(id).await?
        {
            return Ok(Some(sandbox.into()));
        }
        // For an id, this shows that the 404 was about the VM, and not about a wrong path.
        let sandboxes = self.sandboxes_with(wire::NAME, id).await?.into_iter();
        let holders = sandboxes.filter(|sandbox| sandbox.launch_name() == id);
        Ok(holders.min_by_key(|sandbox| sandbox.created_at).map(Vm::from))
    }

    async fn create(&self, launch: &Launch) -> Result<Vm> {
        self.admit(launch)?;
        let body = launch::body(launch, &self.group().await?);
        let answer = match self.post_anew("sandboxes", &launch.name, &body).await {
            Err(error) if error.kind == ErrorKind::StateChanged => {
                // The group is gone.
                *self.group.lock().await = None;
                return Err(Error { kind: ErrorKind::Transient, ..error });
            }
            answer => answer?,
        };
        let OneSandbox { sandbox } = answer.json()?;
        match launch::check(launch, &sandbox) {
            Ok(()) => Ok(sandbox.into()),
            // Only this answer shows that it is ours, so nothing could clear it away later.
            Err(mut refusal) => {
                if self.delete(&sandbox.id).await.is_err() {
                    refusal.message += &format!("; delete {} yourself", sandbox.id);
                }
                Err(refusal)
            }
        }
    }

    async fn start(&self, vm: &Vm) -> Result<Vm> {
        let path = ["sandboxes", &vm.id, "start"];
        match self.client.send(Intent::Start, &path, |request| request.json(&json!({}))).await {
            Ok(answer) => Ok(answer.json::<OneSandbox>()?.sandbox.into()),
            Err(error) => Err(self.why_it_did_not_start(&vm.id, error).await),
        }
    }

    async fn stop(&self, vm: &Vm) -> Result<()> {
        let path = ["sandboxes", &vm.id, "stop"];
        let answer = self.client.send(Intent::Act, &path, |it| it.json(&json!({}))).await?;
        answer.json::<OneSandbox>().map(drop)
    }

    async fn delete(&self, id: &str) -> Result<()> {
        self.client.find(Intent::Delete, &["sandboxes", id], |it| it).await.map(drop)
    }

    async fn renew(&self, vm: &Vm, _by: Duration) -> Result<Vm> {
        guest::touch(&self.client, &vm.id).await?;
        let gone = || Error::new(ErrorKind::StateChanged, "the sandbox is gone");
        self.get(&vm.id).await?.map(Vm::from).ok_or_else(gone)
    }

    async fn set_network(&self, _vm: &Vm, network: &Network) -> Result<()> {
        network.admit_without_firewall(client::VENDOR)
    }

    async fn open_route(&self, vm: &Vm, port: u16, old: Option<&str>) -> Result<Route> {
        if let Some(old) = old {
            let path = ["sandboxes", &vm.id, "previews", old];
            self.client.find(Intent::Delete, &path, |it| it).await?;
        }
        let path = ["sandboxes", &vm.id, "previews"];
        let fill = |request: RequestBuilder| request.json(&json!({"port": port}));
        let answer = self.client.send(Intent::OpenPreview, &path, fill).await?;
        Ok(answer.json::<OnePreview>()?.preview.into())
    }

    async fn upload(&self, vm: &Vm, executable: &Executable) -> Result<()> {
        guest::upload(&self.client, &vm.id, executable).await
    }

    async fn run(&self, vm: &Vm, command: &Command) -> Result<Output> {
        guest::run(&self.client, &vm.id, command).await
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        None
    }
}
