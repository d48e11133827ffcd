//! Snapshots, kept as versions of an image that is named after the sandbox. What the vendor itself
//! calls a snapshot or a fork holds memory, and is never used.

use std::collections::BTreeMap;

use async_trait::async_trait;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Runtime;
use super::client::Intent;
use super::wire::Mark;
use crate::{Error, ErrorKind, Result, Role, Snapshot, Snapshots, State, Tags, Vm};

const BOOT_LABEL: &str = "sandyard-boot";

#[derive(Deserialize)]
struct Image {
    id: String,
    name: Option<String>,
    state: String,
    labels: BTreeMap<String, String>,
}

#[async_trait]
impl Snapshots for Runtime {
    async fn current(&self, vm: &Vm) -> Result<Option<Snapshot>> {
        let Some(boot) = vm.boot.clone() else { return Ok(None) };
        let label = boot.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let is_golden = vm.tags.as_ref().is_some_and(|tags| tags.role == Role::Golden);
        let (mut current, outdated): (Vec<_>, _) = (self.images_of(&vm.id).await?.into_iter())
            .partition(|image| is_golden || image.labels.get(BOOT_LABEL) == Some(&label));
        self.delete_all(outdated).await?;
        // The oldest, since a repeated call may have made a second.
        let image = match current.pop() {
            Some(image) => image,
            None => self.keep_disk(&vm.id, &label).await?,
        };
        if image.state == "failed" {
            let message = "Runtime Cloud could not keep the sandbox's disk as an image";
            return Err(Error::new(ErrorKind::SnapshotFailed, message));
        }
        Ok(Some(Snapshot { id: image.id, boot, usable: image.state == "ready" }))
    }

    /// A sandbox may give its image as a name and a version.
    async fn origin(&self, vm: &Vm) -> Result<Option<String>> {
        let is_fork = vm.tags.as_ref().is_some_and(|tags| tags.origin.is_some());
        match &vm.image {
            Some(image) if is_fork && vm.booted_from.is_none() => {
                let answer = self.client.find(Intent::Read, &["images", image]).await?;
                answer.map(|answer| Ok(answer.json::<Image>()?.id)).transpose()
            }
            _ => Ok(vm.booted_from.clone()),
        }
    }
}

impl Runtime {
    /// Images are the whole account's, so one tenant could otherwise boot another's disk.
    pub(super) async fn admit_image(&self, reference: &str) -> Result<()> {
        let answer = self.client.find(Intent::Read, &["images", reference]).await?;
        let image = answer.map(|answer| answer.json::<Value>()).transpose()?;
        if image.is_some_and(|image| image["labels"].get(BOOT_LABEL).is_some()) {
            return Err(Error::not_an_image(reference));
        }
        Ok(())
    }

    /// The disk is synced from inside, so the sandbox has to run for a moment.
    async fn keep_disk(&self, name: &str, boot: &str) -> Result<Image> {
        let sandbox = self.read(name).await?;
        if sandbox.state() != State::Stopped {
            return Err(Error::new(ErrorKind::StateChanged, "the sandbox is not stopped"));
        }
        let sandbox = self.awake(sandbox).await?;
        let labels = json!({Tags::INSTALLATION: self.installation, BOOT_LABEL: boot});
        let fill = |it: RequestBuilder| it.json(&json!({"image": name, "labels": labels}));
        let kept = self.client.act(Intent::Act, name, "snapshot", fill).await;
        self.put_to_sleep(sandbox, Some(Mark::Stopped), false).await?;
        kept?.json()
    }

    /// Sandboxes that were made from them live on.
    pub(super) async fn delete_images(&self, sandbox: &str) -> Result<()> {
        self.delete_all(self.images_of(sandbox).await?).await
    }

    /// Newest first.
    async fn images_of(&self, sandbox: &str) -> Result<Vec<Image>> {
        let mut images: Vec<Image> = self.all("images", ("name", sandbox)).await?;
        images.retain(|image| image.name.as_deref() == Some(sandbox));
        Ok(images)
    }

    async fn delete_all(&self, images: Vec<Image>) -> Result<()> {
        for image in images {
            self.client.find(Intent::Delete, &["images", &image.id]).await?;
        }
        Ok(())
    }
}
