//! What BoxCompute is told about a new sandbox, and what it cannot be asked.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::client::VENDOR;
use super::wire::{self, SIZES, Sandbox};
use crate::{Error, ErrorKind, Launch, Result, Size, Source};

/// What a Provider's `images` can map a name to, so that an Environment which has one still works.
const OWN_IMAGE: &str = "default";

pub fn admit(launch: &Launch) -> Result<()> {
    match &launch.source {
        Source::Image(None) => {}
        Source::Image(Some(image)) if image == OWN_IMAGE => {}
        Source::Image(Some(image)) => {
            return Err(unsupported(format!(
                "has no image {image}, only its own: leave source unset or map the name to \
                 {OWN_IMAGE} in the Provider's images, and set things up in onBoot"
            )));
        }
        Source::Fork { .. } | Source::Copy { .. } => {
            return Err(unsupported("has no snapshots: set things up in onBoot"));
        }
    }
    if launch.region.is_some() {
        return Err(unsupported("has no regions"));
    }
    if size_name(launch.size).is_none() {
        return Err(unsupported("gives cpu 500m with memory 1Gi, or cpu 1500m with memory 3Gi"));
    }
    launch.network.admit_without_firewall(VENDOR)
}

pub fn body(launch: &Launch, group: &str) -> Value {
    json!({
        "workspaceId": group,
        "name": launch.name,
        "vmSandbox": true,
        "size": size_name(launch.size),
        "metadata": metadata(launch),
        // Otherwise any command or file call would wake a stopped VM, and start its bill.
        "autoResume": false,
    })
}

/// The vendor drops fields that it does not know without a word.
pub fn check(launch: &Launch, sandbox: &Sandbox) -> Result<()> {
    let fault = match sandbox {
        Sandbox { metadata: kept, .. } if *kept != Some(metadata(launch)) => {
            "did not keep the new VM's metadata as sent, so it could not be known as ours"
        }
        Sandbox { auto_resume: Some(true), .. } => "would wake the new VM by itself",
        Sandbox { id, .. } if !wire::is_id(id) => "gave the new VM an id of an unknown form",
        _ => return Ok(()),
    };
    Err(unsupported(fault))
}

fn metadata(launch: &Launch) -> BTreeMap<String, String> {
    let pairs = launch.tags.to_pairs().into_iter().chain([(wire::NAME, launch.name.clone())]);
    pairs.map(|(key, value)| (key.to_owned(), value)).collect()
}

/// The smallest that has each part asked for.
fn size_name(asked: Size) -> Option<&'static str> {
    let fits = |size: &Size| {
        asked.millicpus.or(size.millicpus) == size.millicpus
            && asked.memory_bytes.or(size.memory_bytes) == size.memory_bytes
    };
    SIZES.iter().find(|(_, size)| fits(size)).map(|(name, _)| *name)
}

fn unsupported(predicate: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{VENDOR} {predicate}"))
}
