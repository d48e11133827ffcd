//! Making a sandbox, which takes several calls, and what Blaxel cannot be asked.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::Blaxel;
use super::client::Intent;
use super::sandbox::{OWN_NAME, PORTS, POWER, Power, SOURCE, SOURCE_VARIABLE, Sandbox, Status};
use crate::lane::{Effect, after_write};
use crate::{Error, ErrorKind, Launch, Network, Result, Size, Source, State, Vm};

pub const MEBIBYTES_PER_CPU: u64 = 2048;
const DEFAULT_MEBIBYTES: u64 = 4096;
const DEFAULT_IMAGE: &str = "blaxel/base-image:latest";

pub fn admit(launch: &Launch) -> Result<()> {
    admit_network(&launch.network)?;
    mebibytes(launch.size).map(drop)
}

pub fn admit_network(network: &Network) -> Result<()> {
    let lack = match network {
        Network { allow: Some(_), .. } => "any program can go around its proxy, so egress",
        _ if !network.is_open() => "its proxy replaces no header, so a brokered credential",
        _ => return Ok(()),
    };
    Err(unsupported(format!("{lack} cannot be used at Blaxel")))
}

/// The memory that gives exactly this size, or `None` if no size is asked.
fn mebibytes(size: Size) -> Result<Option<u64>> {
    let for_cpu = size.millicpus.map(|it| it.saturating_mul(MEBIBYTES_PER_CPU).div_ceil(1000));
    let for_memory = size.memory_bytes.map(|bytes| bytes.div_ceil(1 << 20));
    let Some(needed) = for_cpu.max(for_memory) else { return Ok(None) };
    if needed > 0 && [for_cpu, for_memory].iter().flatten().all(|asked| *asked == needed) {
        return Ok(Some(needed));
    }
    let cpus = needed.div_ceil(MEBIBYTES_PER_CPU).max(1);
    Err(unsupported(format!(
        "Blaxel gives one CPU for each 2Gi of memory: cpu {cpus} with memory {}Gi would work",
        cpus * 2
    )))
}

fn labels(launch: &Launch, source: Option<&str>) -> BTreeMap<String, String> {
    let ports: Vec<_> = launch.ports.iter().map(u16::to_string).collect();
    [(OWN_NAME, launch.name.clone()), (POWER, Power::New.label()), (PORTS, ports.join("-"))]
        .into_iter()
        .chain(launch.tags.to_pairs())
        .chain(source.map(|snapshot| (SOURCE, snapshot.to_owned())))
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

impl Blaxel {
    pub(super) async fn launch(&self, launch: &Launch) -> Result<Vm> {
        let sandbox = match &launch.source {
            Source::Image(image) => match self.deploy(launch, image.as_deref()).await {
                Err(Error { kind: ErrorKind::NameTaken, .. }) => {
                    self.resume(launch, self.newborn(launch).await?, None).await?
                }
                deployed => deployed?,
            },
            // Nothing says that a fork refuses a name that is taken.
            Source::Fork { snapshot, .. } | Source::Copy { snapshot, .. } => {
                match self.sandbox(&launch.name).await? {
                    Some(begun) => self.resume(launch, begun, Some(snapshot)).await?,
                    None => self.fork(launch, snapshot).await?,
                }
            }
        };
        match sandbox.status {
            Status::Deployed => self.hold(sandbox).await.map_err(after_write),
            Status::Failed => Err(self.discard(&sandbox, "Blaxel failed to deploy it").await),
            _ => Ok(Vm { state: State::Unfinished, ..super::describe(&sandbox) }),
        }
    }

    async fn deploy(&self, launch: &Launch, image: Option<&str>) -> Result<Sandbox> {
        let mut body = json!({
            "metadata": {"name": launch.name, "labels": labels(launch, None)},
            "spec": {"runtime": {
                "image": image.unwrap_or(DEFAULT_IMAGE),
                "memory": mebibytes(launch.size)?.unwrap_or(DEFAULT_MEBIBYTES),
                "generation": "mk3",
            }},
        });
        if let Some(region) = launch.region.as_ref().or(self.region.as_ref()) {
            body["spec"]["region"] = json!(region);
        }
        self.client.control().write(Intent::Create, &["sandboxes"], body).await?.json()
    }

    async fn fork(&self, launch: &Launch, snapshot: &str) -> Result<Sandbox> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Forked {
            snapshot_id: Option<String>,
        }
        // An update of its memory may wipe a sandbox.
        if let Some(asked) = mebibytes(launch.size)?
            && let Some(given) = self.memory_of_snapshot(snapshot).await?.filter(|it| *it != asked)
        {
            return Err(unsupported(format!(
                "a fork at Blaxel has the size of its source, so resources must be left out, or \
                 say memory {given}Mi"
            )));
        }
        let body = json!({
            "targetName": launch.name,
            "targetType": "sandbox",
            "envs": [{"name": SOURCE_VARIABLE, "value": snapshot, "secret": false}],
        });
        let (control, path) = (self.client.control(), ["snapshots", snapshot, "fork"]);
        let source = match control.write(Intent::Fork, &path, body).await {
            Err(Error { kind: ErrorKind::NameTaken, .. }) => return Err(still_in_the_making()),
            answer => answer?.json::<Forked>()?.snapshot_id,
        };
        let label = async {
            let fork = self.newborn(launch).await?;
            self.label_fork(launch, fork, source.as_deref().unwrap_or(snapshot)).await
        };
        label.await.map_err(after_write)
    }

    /// Carries on with what an earlier create left, if that is what is asked for now.
    async fn resume(
        &self,
        launch: &Launch,
        begun: Sandbox,
        snapshot: Option<&str>,
    ) -> Result<Sandbox> {
        if self.read_in_full(&begun).await?.state != State::Unfinished {
            return Err(Error::new(ErrorKind::NameTaken, "a sandbox of that name exists"));
        }
        match (begun.tags(), snapshot) {
            (Some(tags), _) if tags == launch.tags => Ok(begun),
            (None, Some(snapshot)) if begun.source_variable() == Some(snapshot) => {
                self.label_fork(launch, begun, snapshot).await
            }
            _ => Err(self.discard(&begun, "it was made from another source").await),
        }
    }

    async fn label_fork(&self, launch: &Launch, mut fork: Sandbox, from: &str) -> Result<Sandbox> {
        *fork.labels_mut() = labels(launch, Some(from));
        self.replace(&fork).await?;
        Ok(fork)
    }

    /// A sandbox holds its name for a while before it can be read, and after it is deleted.
    async fn newborn(&self, launch: &Launch) -> Result<Sandbox> {
        self.sandbox(&launch.name).await.map_err(after_write)?.ok_or_else(still_in_the_making)
    }

    /// Only for one that nobody has been in. The next create starts afresh.
    async fn discard(&self, unfinished: &Sandbox, why: &str) -> Error {
        let deleted =
            self.client.control().find(Intent::Delete, &["sandboxes", unfinished.name()]).await;
        let message = format!("the new sandbox was deleted, as {why}");
        deleted.err().unwrap_or(Error::new(ErrorKind::Transient, message))
    }
}

fn still_in_the_making() -> Error {
    Effect::Write.unanswered("Blaxel is still making or deleting a sandbox of that name")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_decides_the_size() {
        let of = |millicpus, mebibytes_asked: Option<u64>| {
            mebibytes(Size { millicpus, memory_bytes: mebibytes_asked.map(|it| it << 20) })
        };
        assert_eq!(of(None, None), Ok(None));
        assert_eq!(of(Some(500), None), Ok(Some(1024)));
        assert_eq!(of(None, Some(3000)), Ok(Some(3000)));
        assert_eq!(of(Some(4000), Some(8192)), Ok(Some(8192)));
        for (refused, advice) in [
            (of(Some(0), None), "cpu 1 with memory 2Gi"),
            (of(Some(2000), Some(16384)), "cpu 8 with memory 16Gi"),
        ] {
            assert!(refused.unwrap_err().message.contains(advice));
        }
    }
}
