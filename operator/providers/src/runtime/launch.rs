//! Making a sandbox, which takes several calls, and what cannot be asked of one.

use std::collections::BTreeMap;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::client::Intent;
use super::wire::{GIB, MARK_LABEL, Mark, NAME_LABEL, PORTS_LABEL, SOURCE_LABEL, Sandbox};
use super::{Runtime, network};
use crate::lane::after_write;
use crate::{Error, ErrorKind, Launch, Result, Size, Source, State, Vm};

const MIB: u64 = 1 << 20;

pub fn admit(launch: &Launch) -> Result<()> {
    let Size { millicpus, memory_bytes } = launch.size;
    let lack = if launch.region.is_some() {
        "Runtime Cloud has no regions"
    } else if millicpus.is_some_and(|millicpus| millicpus == 0 || millicpus % 1000 != 0) {
        "Runtime Cloud gives whole vCPUs, so cpu has to be 1, 2, 3 and so on"
    } else if memory_bytes.is_some_and(|bytes| bytes < 1024 * MIB || bytes % MIB != 0) {
        "Runtime Cloud gives at least 1Gi of memory, in steps of 1Mi"
    } else {
        return network::admit(&launch.network);
    };
    Err(Error::new(ErrorKind::Unsupported, lack))
}

impl Runtime {
    pub(super) async fn launch(&self, launch: &Launch) -> Result<Vm> {
        let sandbox = self.begin(launch).await?;
        if sandbox.state() != State::Unfinished {
            return Ok(sandbox.into_vm(BTreeMap::new()));
        }
        let finished = self.finish(sandbox, launch).await;
        // Waiting cures none of these, and it would run up a bill meanwhile.
        if let Err(error) = &finished
            && let ErrorKind::Billing | ErrorKind::Unauthorized | ErrorKind::Unsupported | ErrorKind::Unresumable =
                error.kind
            && self.remove(&launch.name).await.is_err()
            // The key may be for sandboxes alone. Without secrets, there is nothing else to remove.
            && launch.network.injections.is_empty()
        {
            self.client.find(Intent::Delete, &["sandboxes", &launch.name]).await.ok();
        }
        finished.map_err(after_write)
    }

    /// Makes the sandbox, or finds the one that an earlier attempt left unfinished.
    async fn begin(&self, launch: &Launch) -> Result<Sandbox> {
        let (intent, size) = match &launch.source {
            Source::Image(None) => (Intent::Create, launch.size),
            Source::Image(Some(image)) => {
                self.admit_image(image).await?;
                (Intent::Create, launch.size)
            }
            Source::Copy { .. } => (Intent::Fork, launch.size),
            Source::Fork { golden, .. } => (Intent::Fork, self.inherit(launch.size, golden).await?),
        };
        let fill = |request: RequestBuilder| request.json(&config(launch, size));
        match self.client.send(intent, &["sandboxes"], fill).await {
            Err(taken) if taken.kind == ErrorKind::NameTaken => {
                let is_left_over = |it: &Sandbox| {
                    it.state() == State::Unfinished && it.tags().as_ref() == Some(&launch.tags)
                };
                self.find(&launch.name).await?.filter(is_left_over).ok_or(taken)
            }
            answer => answer?.json(),
        }
    }

    /// An image has no size, so a fork is given its golden's.
    async fn inherit(&self, asked: Size, golden: &str) -> Result<Size> {
        let gone = || Error::new(ErrorKind::SnapshotNotFound, "the golden's sandbox is gone");
        let size = self.find(golden).await?.ok_or_else(gone)?.size();
        Ok(Size {
            millicpus: asked.millicpus.or(size.millicpus),
            memory_bytes: asked.memory_bytes.or(size.memory_bytes),
        })
    }

    /// Secrets come after their sandbox, so that a refused create leaves none behind.
    async fn finish(&self, sandbox: Sandbox, launch: &Launch) -> Result<Vm> {
        let sandbox = self.awake(sandbox).await?;
        self.store_secrets(&launch.name, &launch.network.injections).await?;
        let routes = self.publish(&sandbox, BTreeMap::new()).await?;
        Ok(self.update(sandbox, None, false).await?.into_vm(routes))
    }
}

/// `deleteAfterSeconds` is never sent: it is the only lease on offer, and it destroys the disk.
fn config(launch: &Launch, size: Size) -> Value {
    let ports: Vec<_> = launch.ports.iter().map(u16::to_string).collect();
    let mut labels = BTreeMap::from(launch.tags.to_pairs());
    labels.extend([
        (NAME_LABEL, launch.name.clone()),
        (PORTS_LABEL, ports.join("-")),
        (MARK_LABEL, Mark::Unfinished.to_string()),
    ]);
    let mut config = json!({
        "name": launch.name,
        "labels": labels,
        // Left out, it would pause after five quiet minutes, and wake for any visitor.
        "idlePauseSeconds": 0,
        "autoWake": false,
        "network": network::rules(&launch.network),
        // Left out, it would get every secret of the organization that has no scope.
        "secrets": network::secret_names(&launch.name).collect::<Vec<_>>(),
        // Not root, so that a stop can tell what was started in it from the vendor's own daemons.
        "user": "runtime",
    });
    if let Some(millicpus) = size.millicpus {
        config["vcpu"] = json!(millicpus / 1000);
    }
    if let Some(bytes) = size.memory_bytes {
        config["memoryGB"] = json!(bytes as f64 / GIB);
    }
    match &launch.source {
        Source::Image(None) => {}
        Source::Image(Some(image)) => config["image"] = json!(image),
        Source::Fork { snapshot, .. } | Source::Copy { snapshot, .. } => {
            config["image"] = json!(snapshot);
            config["labels"][SOURCE_LABEL] = json!(snapshot);
        }
    }
    config
}
