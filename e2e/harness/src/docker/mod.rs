//! A Docker engine for tests, the demo and benchmarks. Nothing here reaches a registry.

mod daemon;
mod rootfs;

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use bollard::query_parameters::{
    CreateImageOptions, ListContainersOptions, ListImagesOptions, RemoveContainerOptions,
    RemoveImageOptions,
};
use bollard::{API_DEFAULT_VERSION, Docker};
use futures::TryStreamExt;
use sandyard_providers::Tags;
use sandyard_providers::docker::SNAPSHOT_INSTALLATION;

use self::daemon::Daemon;
pub use self::rootfs::{ImageOptions, root_filesystem};

const DEFAULT_ENDPOINT: &str = "unix:///var/run/docker.sock";
const REQUEST_TIMEOUT_SECONDS: u64 = 120;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const START_TIMEOUT: Duration = Duration::from_secs(90);

pub struct Engine {
    endpoint: String,
    client: Docker,
    /// Stopped on drop, if this engine was started here.
    _daemon: Option<Daemon>,
}

impl Engine {
    /// The engine at `DOCKER_HOST` if that is a socket, or else at the default one, if it answers.
    pub async fn find() -> Option<Self> {
        let host = std::env::var("DOCKER_HOST").ok().filter(|host| host.starts_with("unix://"));
        let endpoint = host.unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned());
        let client = connect(&endpoint).await?;
        Some(Self { endpoint, client, _daemon: None })
    }

    /// Starts a private engine, beside any other, with all its files in `dir`. That needs root, and
    /// a path short enough to hold sockets. Its containers reach the host but nothing beyond.
    pub async fn start(dir: &Path) -> Result<Self> {
        let mut daemon = Daemon::spawn(dir)?;
        let endpoint = daemon.endpoint();
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            if let Some(client) = connect(&endpoint).await {
                return Ok(Self { endpoint, client, _daemon: Some(daemon) });
            }
            if daemon.has_ended() || Instant::now() > deadline {
                bail!("dockerd did not come up. Its log ends:\n{}", daemon.end_of_log());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// As `unix://PATH`, which suits both `DOCKER_HOST` and a Provider.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    pub fn client(&self) -> &Docker {
        &self.client
    }

    /// Makes a small image from this host's own programs.
    pub async fn import_image(&self, tag: &str, options: ImageOptions<'_>) -> Result<()> {
        let archive = bollard::body_full(root_filesystem(options)?.into());
        let import = CreateImageOptions {
            from_src: Some("-".into()),
            repo: Some(tag.into()),
            changes: options.user.map(|user| format!("USER {user}")).into_iter().collect(),
            ..Default::default()
        };
        let progress = self.client.create_image(Some(import), Some(archive), None);
        progress.try_collect::<Vec<_>>().await.with_context(|| format!("cannot import {tag}"))?;
        Ok(())
    }

    pub async fn remove_image(&self, reference: &str) -> Result<()> {
        let options = RemoveImageOptions { force: true, ..Default::default() };
        let removed = self.client.remove_image(reference, Some(options), None).await;
        unless_gone(removed).with_context(|| format!("cannot remove the image {reference}"))
    }

    /// Runs a shell script as the image's user and gives its output. Failing is an error.
    pub async fn exec(&self, container: &str, script: &str) -> Result<String> {
        let config = ExecConfig {
            cmd: Some(["/bin/sh", "-c", script].map(Into::into).into()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let id = self.client.create_exec(container, config).await?.id;
        let StartExecResults::Attached { output, .. } = self.client.start_exec(&id, None).await?
        else {
            bail!("the engine did not attach to `{script}`");
        };
        let output = output.map_ok(|chunk| chunk.into_bytes().to_vec()).try_concat().await?;
        let output = String::from_utf8_lossy(&output).into_owned();
        loop {
            let exec = self.client.inspect_exec(&id).await?;
            if let (Some(false), Some(code)) = (exec.running, exec.exit_code) {
                ensure!(code == 0, "`{script}` exited with {code} in {container}: {output}");
                return Ok(output);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// The ids of an installation's snapshot images.
    pub async fn snapshots(&self, installation: &str) -> Result<Vec<String>> {
        let filters = labelled(SNAPSHOT_INSTALLATION, installation);
        let options = ListImagesOptions { filters, ..Default::default() };
        Ok(self.client.list_images(Some(options)).await?.into_iter().map(|it| it.id).collect())
    }

    /// Removes the containers and snapshot images that an installation left.
    pub async fn remove_installation(&self, installation: &str) -> Result<()> {
        let filters = labelled(Tags::INSTALLATION, installation);
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let containers = self.client.list_containers(Some(options)).await?;
        for id in containers.into_iter().filter_map(|container| container.id) {
            let options = RemoveContainerOptions { force: true, v: true, link: false };
            unless_gone(self.client.remove_container(&id, Some(options)).await)?;
        }
        for id in self.snapshots(installation).await? {
            self.remove_image(&id).await?;
        }
        Ok(())
    }
}

async fn connect(endpoint: &str) -> Option<Docker> {
    let client = Docker::connect_with_unix(endpoint, REQUEST_TIMEOUT_SECONDS, API_DEFAULT_VERSION);
    tokio::time::timeout(ANSWER_TIMEOUT, client.ok()?.negotiate_version()).await.ok()?.ok()
}

fn labelled(key: &str, value: &str) -> Option<HashMap<String, Vec<String>>> {
    Some(HashMap::from([("label".to_owned(), vec![format!("{key}={value}")])]))
}

fn unless_gone<T>(outcome: Result<T, bollard::errors::Error>) -> Result<()> {
    match outcome {
        Ok(_) | Err(bollard::errors::Error::DockerResponseServerError { status_code: 404, .. }) => {
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}
