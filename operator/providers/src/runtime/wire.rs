//! What Runtime Cloud says of a sandbox, and what we keep in its labels.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Size, State, Tags, Vm};

pub const GIB: f64 = (1u64 << 30) as f64;

/// What the vendor calls its own image.
const DEFAULT_IMAGE: &str = "runtime";

/// Holds the sandbox's name, for its secrets to be scoped by.
pub const NAME_LABEL: &str = "sandyard-vm";
/// The ports that should have previews, joined by dashes.
pub const PORTS_LABEL: &str = "sandyard-ports";
/// The snapshot that a fork or a copy was asked to start from.
pub const SOURCE_LABEL: &str = "sandyard-source";
/// Holds a [`Mark`].
pub const MARK_LABEL: &str = "sandyard-state";

/// What the vendor's own states cannot tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Mark {
    /// Set by the create itself, and never again.
    Unfinished,
    /// Its processes were ended before it was paused.
    Stopped,
}

#[derive(Deserialize)]
pub struct Listing<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sandbox {
    pub id: String,
    name: Option<String>,
    pub state: Status,
    pub labels: BTreeMap<String, String>,
    pub auto_wake: Option<bool>,
    image: Option<String>,
    vcpu: Option<u64>,
    #[serde(rename = "memoryGB")]
    memory_gb: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Starting,
    Running,
    Paused,
    /// It failed to start, and can only be deleted.
    Error,
    #[serde(other)]
    Unknown,
}

impl Sandbox {
    /// Routes take a name for an id. Unlike the id it is known before the create and after the
    /// deletion, so its secrets and images can always be found.
    pub fn name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.id)
    }

    pub fn tags(&self) -> Option<Tags> {
        Tags::parse(|key| self.labels.get(key))
    }

    pub fn mark(&self) -> Option<Mark> {
        self.labels.get(MARK_LABEL)?.parse().ok()
    }

    pub fn ports(&self) -> impl Iterator<Item = u16> {
        let ports = self.labels.get(PORTS_LABEL).into_iter().flat_map(|ports| ports.split('-'));
        ports.filter_map(|port| port.parse().ok())
    }

    pub fn size(&self) -> Size {
        Size {
            millicpus: self.vcpu.map(|vcpus| vcpus.saturating_mul(1000)),
            memory_bytes: self.memory_gb.map(|gibibytes| (gibibytes * GIB) as u64),
        }
    }

    pub fn state(&self) -> State {
        match (self.state, self.mark()) {
            (Status::Unknown, _) => State::Unknown,
            // The attempt to start it then tells that it is lost.
            (Status::Error, _) => State::Stopped,
            (_, Some(Mark::Unfinished)) => State::Unfinished,
            (Status::Starting, _) => State::Starting,
            (Status::Running, _) => State::Running,
            (Status::Paused, Some(Mark::Stopped)) => State::Stopped,
            (Status::Paused, None) => State::Paused,
        }
    }

    pub fn into_vm(self, routes: BTreeMap<u16, String>) -> Vm {
        let source = self.labels.get(SOURCE_LABEL);
        Vm {
            id: self.name().to_owned(),
            state: self.state(),
            size: self.size(),
            booted_from: self.image.clone().filter(|image| Some(image) == source),
            tags: self.tags(),
            image: self.image.or(Some(DEFAULT_IMAGE.to_owned())),
            routes,
            ..Vm::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_state_is_the_vendors_word_and_our_mark_together() {
        for (status, mark, state) in [
            ("paused", "stopped", State::Stopped),
            ("paused", "", State::Paused),
            ("running", "stopped", State::Running),
            ("paused", "unfinished", State::Unfinished),
            ("error", "unfinished", State::Stopped),
            ("hibernating", "unfinished", State::Unknown),
        ] {
            let sandbox =
                json!({"id": "a", "state": status, "labels": {MARK_LABEL: mark}, "new": 1});
            let sandbox: Sandbox = serde_json::from_value(sandbox).unwrap();
            assert_eq!(sandbox.state(), state, "{status} {mark}");
        }
    }
}
