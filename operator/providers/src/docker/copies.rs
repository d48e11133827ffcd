//! A copy of a workspace is a container over an empty image, into which the workspace's files are
//! streamed. They are in no image until the copy is committed, so what it deletes first never is.
//!
//! It is a draft, under another name, until it is whole and runs.

use std::collections::HashSet;
use std::io;

use bollard::Docker as Client;
use bollard::models::{ContainerCreateBody, ContainerInspectResponse};
use bollard::query_parameters::{
    CreateImageOptions, RenameContainerOptions, UploadToContainerOptions,
};
use bytes::Bytes;
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::container::{self, Base};
use super::engine::Intent;
use super::snapshots::{repository, stopped_disk};
use super::{Docker, name_taken};
use crate::lane::after_write;
use crate::{Error, ErrorKind, Launch, Result, Vm};

/// No VM's name has a dot.
const DRAFT_SUFFIX: &str = ".draft";

static EMPTY_TAR: [u8; 1024] = [0; 1024];

/// The names of the drafts that are being filled. Any other was left by a crash.
#[derive(Default)]
pub struct Drafts(Mutex<HashSet<String>>);

struct Draft<'a> {
    drafts: &'a Drafts,
    name: String,
}

impl Drafts {
    fn begin(&self, vm: &str) -> Result<Draft<'_>> {
        let name = format!("{vm}{DRAFT_SUFFIX}");
        let is_new = self.0.lock().insert(name.clone());
        let busy = || Error::new(ErrorKind::Ambiguous, "Docker is already making this copy");
        is_new.then(|| Draft { drafts: self, name }).ok_or_else(busy)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        self.drafts.0.lock().remove(&self.name);
    }
}

impl Docker {
    pub(super) async fn copy(&self, launch: &Launch, workspace: &str, disk: &str) -> Result<Vm> {
        let draft = self.drafts.begin(&launch.name)?;
        if self.engine.container(&launch.name).await?.is_some() {
            return Err(Error::new(ErrorKind::NameTaken, format!("{} exists", launch.name)));
        }
        self.remove(&draft.name).await?;
        if let Err(error) = self.draft_and_rename(&draft.name, launch, workspace, disk).await {
            // Should this fail too, the next list takes the draft away.
            let _ = self.remove(&draft.name).await;
            let _ = self.collect_snapshots().await;
            return Err(error);
        }
        self.read_back(&launch.name).await
    }

    /// Takes the drafts out of a list, and removes those that nothing is filling.
    pub(super) async fn without_drafts(&self, containers: Vec<Vm>) -> Vec<Vm> {
        let (drafts, vms): (Vec<_>, _) =
            containers.into_iter().partition(|it| it.id.ends_with(DRAFT_SUFFIX));
        for draft in drafts {
            let is_abandoned = !self.drafts.0.lock().contains(&draft.id);
            // One that will not go must not hide the VMs. The next list tries again.
            if is_abandoned && self.remove(&draft.id).await.is_ok() {
                let _ = self.collect_snapshots().await;
            }
        }
        vms
    }

    async fn draft_and_rename(
        &self,
        draft: &str,
        launch: &Launch,
        workspace: &str,
        disk: &str,
    ) -> Result<()> {
        let source = self.unchanged(workspace, disk).await?;
        let its = source.config.clone().unwrap_or_default();
        let base = Base {
            image: self.empty_image(&launch.name).await?,
            pinned: container::from_details(source).image,
            copy_of: Some(disk.to_owned()),
            ..Base::default()
        };
        let config = ContainerCreateBody {
            user: its.user,
            env: its.env,
            working_dir: its.working_dir,
            ..container::config(launch, base)
        };
        let id = &self.make(draft, config, ErrorKind::Transient).await?;

        let pour = |docker: Client| async move {
            let files = docker.export_container(workspace).map_err(io::Error::other);
            let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
            docker.upload_to_container(id, Some(options), bollard::body_try_stream(files)).await
        };
        self.engine.send(Intent::Transfer, pour).await?;
        // Had it run meanwhile, the files would be of no one moment.
        self.unchanged(workspace, disk).await?;

        self.boot(draft, true).await?;
        let rename = |docker: Client| async move {
            docker.rename_container(id, RenameContainerOptions { name: launch.name.clone() }).await
        };
        self.engine.ask(Intent::Act, rename).await.map_err(after_write)?.map_err(name_taken)
    }

    async fn unchanged(&self, workspace: &str, disk: &str) -> Result<ContainerInspectResponse> {
        let holds_it = |found: &ContainerInspectResponse| {
            stopped_disk(&container::from_details(found.clone())).is_some_and(|it| it.id == disk)
        };
        self.engine.container(workspace).await?.filter(holds_it).ok_or_else(|| {
            let message = format!("{workspace} was started or removed before it was copied");
            Error::new(ErrorKind::SnapshotNotFound, message)
        })
    }

    /// Marked as a snapshot of the copy, so that it is collected with the real ones.
    async fn empty_image(&self, copy: &str) -> Result<String> {
        let reference = format!("{}:empty", repository(copy));
        let labels = self.marks(copy).map(|(key, value)| format!("LABEL {key}={value:?}"));
        let options = CreateImageOptions {
            from_src: Some("-".into()),
            repo: Some(reference.clone()),
            changes: labels.into(),
            ..Default::default()
        };
        let import = |docker: Client| async move {
            let archive = bollard::body_full(Bytes::from_static(&EMPTY_TAR));
            docker.create_image(Some(options), Some(archive), None).try_collect::<Vec<_>>().await
        };
        self.engine.send(Intent::Act, import).await?;
        Ok(reference)
    }
}
