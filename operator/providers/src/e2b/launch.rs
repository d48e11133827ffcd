//! What E2B is told about a new sandbox, and what it cannot be asked.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::wire::{Notes, Sandbox};
use super::{network, ports, snapshots};
use crate::{Error, ErrorKind, Launch, Result, Sleep, Source};

const USUAL_TEMPLATE: &str = "base";

pub fn admit(launch: &Launch) -> Result<()> {
    // Templates are the whole team's, so one tenant could otherwise boot another's disk.
    if let Source::Image(Some(image)) = &launch.source
        && image.to_lowercase().contains(snapshots::PREFIX)
    {
        return Err(Error::not_an_image(image));
    }
    let refusal = if launch.region.is_some() {
        "E2B has no regions to choose from".to_owned()
    } else if launch.ports.len() > ports::MOST {
        format!("at most {} ports can be left open at E2B", ports::MOST)
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Unsupported, refusal))
}

/// A size is the template's, and shows only once there is a sandbox.
pub fn admit_size(sandbox: &Sandbox) -> Result<()> {
    let (asked, got) = (sandbox.notes().size, sandbox.size());
    if asked.millicpus.or(got.millicpus) == got.millicpus
        && asked.memory_bytes.or(got.memory_bytes) == got.memory_bytes
    {
        return Ok(());
    }
    let message = format!(
        "at E2B the template sets the size, and this one has cpu {} with memory {}Mi: leave \
         resources out, or use a template of the size that you want",
        got.millicpus.unwrap_or_default() / 1000,
        got.memory_bytes.unwrap_or_default() >> 20,
    );
    Err(Error::new(ErrorKind::Unsupported, message))
}

/// All but the lease.
pub fn config(launch: &Launch) -> Value {
    // E2B's own fork would copy the golden's metadata, and so pass for the golden.
    let template = match &launch.source {
        Source::Image(image) => image.as_deref().unwrap_or(USUAL_TEMPLATE),
        Source::Fork { snapshot, .. } | Source::Copy { snapshot, .. } => snapshot,
    };
    let metadata = launch.tags.to_pairs().into_iter().chain(Notes::pairs_for(launch));
    json!({
        "templateID": template,
        "metadata": BTreeMap::from_iter(metadata),
        "network": network::rules(&launch.network),
        // Without this, the end of the lease would destroy the disk.
        "autoPause": true,
        "autoPauseMemory": launch.sleep != Sleep::Stop,
        "autoResume": {"enabled": launch.sleep == Sleep::PauseUntilTraffic},
    })
}
