//! Vercel Sandbox. A VM is a persistent sandbox, addressed by name, and a boot is one of its
//! sessions.

mod client;
mod command;
mod launch;
mod network;
mod snapshots;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use self::client::{Client, Intent};
use self::launch::SHORTEST_LEASE;
use self::wire::{Envelope, Listing, OneSession, Sandbox};
use crate::{
    Capabilities, Command, Connection, Error, ErrorKind, Executable, Launch, Network, Output, Page,
    Provider, Result, Snapshots, Source, State, Tags, Vm,
};

const DEFAULT_SESSION_LIMIT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub team_id: String,
    pub project_id: String,
    pub region: Option<String>,
    /// The longest session that the account's plan allows, such as `45m`.
    pub session_limit: Option<String>,
}

impl Settings {
    fn session_limit(&self) -> Result<Duration> {
        let Some(text) = &self.session_limit else { return Ok(DEFAULT_SESSION_LIMIT) };
        let limit = humantime::parse_duration(text).ok().filter(|limit| *limit >= SHORTEST_LEASE);
        limit.ok_or_else(|| {
            let message = "sessionLimit must be a duration of at least a second, such as 45m";
            Error::new(ErrorKind::Unsupported, message)
        })
    }
}

pub(crate) struct Vercel {
    client: Client,
    installation: String,
    project: String,
    region: Option<String>,
    session_limit: Duration,
}

impl Vercel {
    pub fn new(settings: &Settings, connection: Connection) -> Result<Self> {
        Ok(Self {
            client: Client::new(&settings.team_id, &connection)?,
            installation: connection.installation,
            project: settings.project_id.clone(),
            region: settings.region.clone(),
            session_limit: settings.session_limit()?,
        })
    }

    fn in_project(&self, request: RequestBuilder) -> RequestBuilder {
        request.query(&[("projectId", &self.project)])
    }

    async fn page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        cursor: Option<&str>,
    ) -> Result<Listing<T>> {
        let scope = [("project", Some(&*self.project)), ("cursor", cursor)];
        let fill = |request: RequestBuilder| request.query(&scope).query(query);
        self.client.send(Intent::List, path, fill).await?.json()
    }
}

#[async_trait]
impl Provider for Vercel {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            snapshots: true,
            leases: true,
            stable_url: true,
            regions: true,
            egress_lists: true,
            brokering: true,
            previews: true,
            unique_names: true,
            boot_ids: true,
            ..Capabilities::default()
        }
    }

    fn admit(&self, launch: &Launch) -> Result<()> {
        launch::admit(launch)
    }

    async fn list(&self, cursor: Option<&str>) -> Result<Page> {
        let tag = format!("{}:{}", Tags::INSTALLATION, self.installation);
        // Names never tie and never change, so no sandbox can move past the cursor.
        let query = [("tags", &*tag), ("sortBy", "name"), ("sortOrder", "asc"), ("limit", "50")];
        let page: Listing<Sandbox> = self.page(&["v2", "sandboxes"], &query, cursor).await?;
        let ours = |it: &Sandbox| it.tags.get(Tags::INSTALLATION) == Some(&self.installation);
        let vms = page.items.into_iter().filter(ours).map(Vm::from).collect();
        Ok(Page { vms, next: page.pagination.next })
    }

    async fn observe(&self, id: &str) -> Result<Option<Vm>> {
        let fill = |request| self.in_project(request).query(&[("resume", false)]);
        let answer = self.client.find(Intent::Read, &["v2", "sandboxes", id], fill).await?;
        answer.map(|answer| answer.json::<Envelope>().map(Vm::from)).transpose()
    }

    async fn create(&self, launch: &Launch) -> Result<Vm> {
        self.admit(launch)?;
        let region = launch.region.as_deref().or(self.region.as_deref());
        let config = || launch::config(launch, &self.project, region, self.session_limit);
        let answer = match &launch.source {
            Source::Image(_) | Source::Copy { .. } => {
                let fill = |request: RequestBuilder| request.json(&config());
                self.client.send(Intent::Create, &["v3", "sandboxes"], fill).await
            }
            Source::Fork { golden, .. } => {
                let fill = |request| self.in_project(request).json(&config());
                self.client.send(Intent::Fork, &["v2", "sandboxes", golden, "fork"], fill).await
            }
        };
        answer.map_err(|error| launch.network.conceal(error))?.json::<Envelope>().map(Vm::from)
    }

    async fn start(&self, vm: &Vm) -> Result<Vm> {
        let fill = |request| self.in_project(request).query(&[("resume", true)]);
        let answer = self.client.send(Intent::Resume, &["v2", "sandboxes", &vm.id], fill).await?;
        answer.json::<Envelope>().map(Vm::from)
    }

    async fn stop(&self, vm: &Vm) -> Result<()> {
        let path = ["v2", "sandboxes", "sessions", session(vm)?, "stop"];
        match self.client.send(Intent::Act, &path, |request| request.json(&json!({}))).await {
            // The session has ended, or is ending.
            Err(Error { kind: ErrorKind::StateChanged, .. }) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn delete(&self, id: &str) -> Result<()> {
        let fill = |request| self.in_project(request).query(&[("deleteOrphanSnapshots", true)]);
        self.client.find(Intent::Delete, &["v2", "sandboxes", id], fill).await.map(drop)
    }

    async fn renew(&self, vm: &Vm, by: Duration) -> Result<Vm> {
        let id = session(vm)?;
        // Vercel refuses the whole of an extension that would pass the limit, so ask for what fits.
        let path = ["v2", "sandboxes", "sessions", id];
        let OneSession { session } =
            self.client.send(Intent::Read, &path, |it| it).await?.json()?;
        if session.deadline().is_none() {
            return Err(Error::new(ErrorKind::StateChanged, "the session has ended"));
        }
        let room = self.session_limit.saturating_sub(Duration::from_millis(session.timeout));
        if room < SHORTEST_LEASE {
            let limit = humantime::format_duration(self.session_limit);
            let message = format!("a session may last no longer than {limit}");
            return Err(Error::new(ErrorKind::LeaseCapped, message));
        }
        let body = json!({"duration": by.clamp(SHORTEST_LEASE, room).as_millis()});
        let path = ["v2", "sandboxes", "sessions", id, "extend-timeout"];
        let answer = self.client.send(Intent::Extend, &path, |request| request.json(&body)).await?;
        let OneSession { session } = answer.json()?;
        Ok(Vm { state: session.status.into(), lease_ends: session.deadline(), ..vm.clone() })
    }

    async fn set_network(&self, vm: &Vm, network: &Network) -> Result<()> {
        let (policy, conceal) = (network::policy(network), |error| network.conceal(error));
        if vm.state == State::Running {
            let path = ["v2", "sandboxes", "sessions", session(vm)?, "network-policy"];
            self.client.send(Intent::Act, &path, |it| it.json(&policy)).await.map_err(conceal)?;
        }
        let fill = |request| self.in_project(request).json(&json!({"networkPolicy": policy}));
        let path = ["v2", "sandboxes", &vm.id];
        self.client.send(Intent::Update, &path, fill).await.map(drop).map_err(conceal)
    }

    async fn upload(&self, vm: &Vm, executable: &Executable) -> Result<()> {
        let path = ["v2", "sandboxes", "sessions", session(vm)?, "fs", "write"];
        let fill = |request: RequestBuilder| {
            let request = request.header(CONTENT_TYPE, "application/gzip").header("x-cwd", "/");
            request.body(executable.archive())
        };
        self.client.send(Intent::Act, &path, fill).await.map(drop)
    }

    async fn run(&self, vm: &Vm, command: &Command) -> Result<Output> {
        command::run(&self.client, session(vm)?, command).await
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        Some(self)
    }
}

fn session(vm: &Vm) -> Result<&str> {
    let no_session = || Error::new(ErrorKind::StateChanged, "the sandbox has no session");
    vm.boot.as_deref().ok_or_else(no_session)
}
