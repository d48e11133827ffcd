//! Docker, on the operator's own host. A VM is a container, addressed by name.

mod container;
mod copies;
mod engine;
mod exec;
mod images;
mod jobs;
mod snapshots;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bollard::Docker as Client;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{
    ContainerArchiveInfoOptions, CreateContainerOptions, ListContainersOptions,
    RemoveContainerOptions, UploadToContainerOptions,
};
use serde::Deserialize;

use self::container::SHELL;
use self::copies::Drafts;
use self::engine::{Engine, Intent, Refusal};
use self::images::DEFAULT_IMAGE;
use self::jobs::Jobs;
pub use self::snapshots::SNAPSHOT_INSTALLATION;
use crate::lane::after_write;
use crate::{
    Capabilities, Command, Connection, Error, ErrorKind, Executable, Launch, Network, Output, Page,
    Provider, Result, Size, Snapshots, Source, State, Tags, Vm,
};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub pull_policy: Option<PullPolicy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PullPolicy {
    #[default]
    IfNotPresent,
    Never,
}

pub(crate) struct Docker {
    engine: Arc<Engine>,
    installation: String,
    pull_policy: PullPolicy,
    pulls: Jobs<()>,
    commits: Jobs<String>,
    drafts: Drafts,
}

impl Docker {
    pub fn new(settings: &Settings, connection: Connection) -> Result<Self> {
        Ok(Self {
            engine: Arc::new(Engine::new(&connection)?),
            installation: connection.installation,
            pull_policy: settings.pull_policy.unwrap_or_default(),
            pulls: Jobs::default(),
            commits: Jobs::default(),
            drafts: Drafts::default(),
        })
    }

    async fn containers(&self, filter: &str, values: Vec<String>) -> Result<Vec<Vm>> {
        let filters = Some(HashMap::from([(filter.to_owned(), values)]));
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let list = |docker: Client| async move { docker.list_containers(Some(options)).await };
        let containers = self.engine.send(Intent::Read, list).await?;
        Ok(containers.into_iter().filter_map(container::from_summary).collect())
    }

    /// Gives the id of a new container, which has yet to be started.
    async fn make(
        &self,
        name: &str,
        config: ContainerCreateBody,
        without_image: ErrorKind,
    ) -> Result<String> {
        let create = |docker: Client| async move {
            let options = CreateContainerOptions { name: Some(name.into()), ..Default::default() };
            docker.create_container(Some(options), config).await
        };
        match self.engine.ask(Intent::Boot, create).await? {
            Ok(created) => Ok(created.id),
            Err(refusal) if refusal.lacks("image") => Err(refusal.into_error(without_image)),
            Err(refusal) => Err(name_taken(refusal)),
        }
    }

    /// Without a shell the container would start, end at once, and never say why.
    async fn check_shell(&self, name: &str) -> Result<()> {
        let stat = |docker: Client| async move {
            let options = ContainerArchiveInfoOptions { path: SHELL.into() };
            docker.get_container_archive_info(name, Some(options)).await
        };
        match self.engine.ask(Intent::Read, stat).await? {
            Ok(_) => Ok(()),
            // This answer has no body to say which of the two is missing.
            Err(refusal) if refusal.status == 404 => {
                self.engine.container(name).await?.ok_or_else(gone)?;
                Err(Error::new(ErrorKind::Unsupported, format!("the image has no {SHELL}")))
            }
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn boot(&self, name: &str, first: bool) -> Result<Vm> {
        if first {
            self.check_shell(name).await?;
        }
        let start = |docker: Client| async move { docker.start_container(name, None).await };
        self.engine.send(Intent::Boot, start).await?;
        self.read_back(name).await
    }

    async fn read_back(&self, name: &str) -> Result<Vm> {
        self.observe(name).await.map_err(after_write)?.ok_or_else(gone)
    }

    async fn remove(&self, container_id: &str) -> Result<()> {
        let remove = |docker: Client| async move {
            let options = RemoveContainerOptions { force: true, v: true, link: false };
            docker.remove_container(container_id, Some(options)).await
        };
        match self.engine.ask(Intent::Act, remove).await? {
            Err(refusal) if !refusal.lacks("container") => Err(refusal.into()),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Provider for Docker {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            snapshots: true,
            previews: true,
            pause: true,
            unique_names: true,
            boot_ids: true,
            ..Capabilities::default()
        }
    }

    fn admit(&self, launch: &Launch) -> Result<()> {
        // The engine's own floors. It would read zero as no limit at all.
        let Size { millicpus, memory_bytes } = launch.size;
        if millicpus.is_some_and(|it| it < 10) || memory_bytes.is_some_and(|it| it < 6 << 20) {
            let message = "Docker needs a cpu of at least 10m and a memory of at least 6Mi";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        if launch.region.is_some() {
            return Err(Error::new(ErrorKind::Unsupported, "Docker has no regions"));
        }
        launch.network.admit_without_firewall("Docker")
    }

    async fn list(&self, _cursor: Option<&str>) -> Result<Page> {
        let label = format!("{}={}", Tags::INSTALLATION, self.installation);
        let containers = self.containers("label", vec![label]).await?;
        Ok(Page { vms: self.without_drafts(containers).await, next: None })
    }

    async fn observe(&self, id: &str) -> Result<Option<Vm>> {
        Ok(self.engine.container(id).await?.map(container::from_details))
    }

    async fn create(&self, launch: &Launch) -> Result<Vm> {
        self.admit(launch)?;
        let (base, without_image) = match &launch.source {
            Source::Image(image) => {
                let image = image.as_deref().unwrap_or(DEFAULT_IMAGE);
                (self.prepare_image(image, launch.tags.role).await?, ErrorKind::ImageNotFound)
            }
            Source::Fork { golden, snapshot } => {
                (self.prepare_fork(golden, snapshot).await?, ErrorKind::SnapshotNotFound)
            }
            Source::Copy { workspace, snapshot } => {
                return self.copy(launch, workspace, snapshot).await;
            }
        };
        let id = self.make(&launch.name, container::config(launch, base), without_image).await?;
        let booted = self.boot(&launch.name, true).await.map_err(after_write);
        if matches!(booted, Err(Error { kind: ErrorKind::Unsupported, .. })) {
            // A refused create leaves nothing behind.
            self.remove(&id).await.map_err(after_write)?;
        }
        booted
    }

    async fn start(&self, vm: &Vm) -> Result<Vm> {
        if vm.state != State::Paused {
            return self.boot(&vm.id, vm.boot.is_none()).await;
        }
        let unpause = |docker: Client| async move { docker.unpause_container(&vm.id).await };
        self.engine.send(Intent::Act, unpause).await?;
        self.read_back(&vm.id).await
    }

    async fn stop(&self, vm: &Vm) -> Result<()> {
        let stop = |docker: Client| async move { docker.stop_container(&vm.id, None).await };
        self.engine.send(Intent::Act, stop).await.map(drop)
    }

    async fn pause(&self, vm: &Vm, _until_traffic: bool) -> Result<()> {
        let pause = |docker: Client| async move { docker.pause_container(&vm.id).await };
        self.engine.send(Intent::Act, pause).await
    }

    async fn delete(&self, id: &str) -> Result<()> {
        if let Some(container_id) = self.engine.container(id).await?.and_then(|it| it.id) {
            self.remove(&container_id).await?;
        }
        self.collect_snapshots().await.map_err(after_write)
    }

    async fn renew(&self, _vm: &Vm, _by: Duration) -> Result<Vm> {
        Err(Error::new(ErrorKind::Unsupported, "a container has no lease"))
    }

    async fn set_network(&self, _vm: &Vm, network: &Network) -> Result<()> {
        network.admit_without_firewall("Docker")
    }

    async fn upload(&self, vm: &Vm, executable: &Executable) -> Result<()> {
        let upload = |docker: Client| async move {
            let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
            let archive = bollard::body_full(executable.archive());
            docker.upload_to_container(&vm.id, Some(options), archive).await
        };
        self.engine.send(Intent::Act, upload).await
    }

    async fn run(&self, vm: &Vm, command: &Command) -> Result<Output> {
        exec::run(&self.engine, &vm.id, command).await
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        Some(self)
    }
}

fn name_taken(refusal: Refusal) -> Error {
    match refusal.status {
        409 => refusal.into_error(ErrorKind::NameTaken),
        _ => refusal.into(),
    }
}

fn gone() -> Error {
    Error::new(ErrorKind::StateChanged, "the container is gone")
}
