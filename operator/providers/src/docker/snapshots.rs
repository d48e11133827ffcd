//! A golden's snapshot is an image committed from its stopped container, and tagged
//! `sandyard/NAME:BOOT`. A workspace's is the stopped container itself, so that no image ever holds
//! someone's files.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use bollard::models::{ContainerConfig, ImageSummary};
use bollard::query_parameters::{CommitContainerOptions, ListImagesOptions, RemoveImageOptions};

use super::container::Base;
use super::engine::{Engine, Intent};
use super::{Docker, container, gone};
use crate::{Error, ErrorKind, Provider, Result, Role, Snapshot, Snapshots, State, Vm};

/// The label that names the installation which took a snapshot.
pub const SNAPSHOT_INSTALLATION: &str = "sandyard-snapshot-installation";
/// The label that names the container of which it was taken.
const SNAPSHOT_OF: &str = "sandyard-snapshot-of";

pub(super) fn is_snapshot(labels: &HashMap<String, String>) -> bool {
    labels.contains_key(SNAPSHOT_OF)
}

/// What a container holds for as long as it stays stopped.
pub(super) fn stopped_disk(vm: &Vm) -> Option<Snapshot> {
    let boot = vm.boot.clone().filter(|_| vm.state == State::Stopped)?;
    let tag: String = boot.chars().filter(char::is_ascii_alphanumeric).collect();
    Some(Snapshot { id: format!("{}:{tag}", repository(&vm.id)), boot, usable: true })
}

#[async_trait]
impl Snapshots for Docker {
    async fn current(&self, vm: &Vm) -> Result<Option<Snapshot>> {
        let details = self.engine.container(&vm.id).await?.ok_or_else(gone)?;
        if details.mounts.as_ref().is_some_and(|mounts| !mounts.is_empty()) {
            let message = "the container has a volume, whose files a snapshot would leave out";
            return Err(Error::new(ErrorKind::SnapshotFailed, message));
        }
        let vm = container::from_details(details);
        let Some(disk) = stopped_disk(&vm) else { return Ok(None) };
        let Some(tags) = vm.tags.filter(|tags| tags.role == Role::Golden) else {
            return Ok(Some(disk));
        };

        // An image inherits its container's labels, and they can be blanked but not removed.
        let labels =
            tags.to_pairs().map(|(key, _)| (key, "")).into_iter().chain(self.marks(&vm.id));
        let labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
        let commit = commit_once(self.engine.clone(), vm.id, disk.id.clone(), labels);
        let id = self.commits.join(&disk.id, commit).await?;
        Ok(id.map(|id| Snapshot { id, ..disk }))
    }

    async fn origin(&self, vm: &Vm) -> Result<Option<String>> {
        Ok(self.observe(&vm.id).await?.ok_or_else(gone)?.booted_from)
    }
}

impl Docker {
    /// The labels of an image that goes when this container has.
    pub(super) fn marks<'a>(&'a self, container: &'a str) -> [(&'static str, &'a str); 2] {
        [(SNAPSHOT_INSTALLATION, &self.installation), (SNAPSHOT_OF, container)]
    }

    /// Checks that `snapshot` is this golden's.
    pub(super) async fn prepare_fork(&self, golden: &str, snapshot: &str) -> Result<Base> {
        let (vm, image) = tokio::try_join!(self.observe(golden), self.engine.image(snapshot))?;
        let labels = image.and_then(|image| image.config?.labels).unwrap_or_default();
        match vm {
            Some(vm) if labels.get(SNAPSHOT_OF) == Some(&vm.id) => Ok(Base {
                image: snapshot.to_owned(),
                pinned: vm.image,
                copy_of: None,
                size: vm.size,
            }),
            _ => Err(Error::new(
                ErrorKind::SnapshotNotFound,
                format!("Docker no longer has the golden {golden}, or its snapshot"),
            )),
        }
    }

    /// Removes this installation's snapshots whose containers are gone, unless forks still need
    /// them. It looks at all of them, so that it also finishes a deletion that was interrupted.
    pub(super) async fn collect_snapshots(&self) -> Result<()> {
        let label = format!("{SNAPSHOT_INSTALLATION}={}", self.installation);
        let filters = Some(HashMap::from([("label".to_owned(), vec![label])]));
        let options = ListImagesOptions { filters, ..Default::default() };
        let list = |docker: bollard::Docker| async move { docker.list_images(Some(options)).await };
        let images = self.engine.send(Intent::Read, list).await?;
        let sources: Vec<_> = images.iter().filter_map(|it| it.labels.get(SNAPSHOT_OF)).collect();
        if sources.is_empty() {
            return Ok(());
        }
        let patterns = sources.iter().map(|name| format!("^/?{name}$")).collect();
        let living: HashSet<_> =
            self.containers("name", patterns).await?.into_iter().map(|vm| vm.id).collect();
        for image in &images {
            if let Some(source) = image.labels.get(SNAPSHOT_OF).filter(|it| !living.contains(*it))
                && let Some(reference) = our_reference(image, source)
            {
                self.remove_unless_used(reference).await?;
            }
        }
        Ok(())
    }

    async fn remove_unless_used(&self, reference: &str) -> Result<()> {
        // Never forced: that would take the image from under a stopped fork.
        let remove = |docker: bollard::Docker| async move {
            docker.remove_image(reference, None::<RemoveImageOptions>, None).await
        };
        match self.engine.ask(Intent::Act, remove).await? {
            Err(refusal) if refusal.status != 409 && !refusal.lacks("image") => Err(refusal.into()),
            _ => Ok(()),
        }
    }
}

/// An image that someone built upon a snapshot bears its labels too, but not its tag. One without
/// any tag lost it to a second commit of the same boot, made after a restart of the operator.
fn our_reference<'a>(image: &'a ImageSummary, source: &str) -> Option<&'a String> {
    let prefix = format!("{}:", repository(source));
    let untagged = image.repo_tags.iter().all(|tag| tag == "<none>:<none>");
    image.repo_tags.iter().find(|tag| tag.starts_with(&prefix)).or(untagged.then_some(&image.id))
}

pub(super) fn repository(container: &str) -> String {
    format!("sandyard/{container}")
}

async fn commit_once(
    engine: Arc<Engine>,
    container: String,
    reference: String,
    labels: HashMap<String, String>,
) -> Result<String> {
    if let Some(id) = engine.image(&reference).await?.and_then(|image| image.id) {
        return Ok(id);
    }
    let (repo, tag) = reference.split_once(':').unzip();
    let options = CommitContainerOptions {
        container: Some(container),
        repo: repo.map(Into::into),
        tag: tag.map(Into::into),
        ..Default::default()
    };
    let config = ContainerConfig { labels: Some(labels), ..Default::default() };
    let commit =
        |docker: bollard::Docker| async move { docker.commit_container(options, config).await };
    match engine.ask(Intent::Transfer, commit).await? {
        Ok(image) => Ok(image.id),
        Err(refusal) if refusal.status >= 500 => Err(refusal.into_error(ErrorKind::SnapshotFailed)),
        Err(refusal) => Err(refusal.into()),
    }
}
