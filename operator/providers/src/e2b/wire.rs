//! E2B's objects, as far as they are read, and what they mean.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;

use super::edge::Edge;
use crate::{Launch, Size, Source, State, Tags, Vm};

/// The answer to a create.
#[derive(Deserialize)]
pub struct Started {
    #[serde(rename = "sandboxID")]
    pub id: String,
}

/// Its `network` is left unread, because that echoes the brokered keys.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sandbox {
    #[serde(rename = "sandboxID")]
    pub id: String,
    #[serde(rename = "templateID")]
    template: String,
    alias: Option<String>,
    state: Status,
    end_at: Timestamp,
    cpu_count: u32,
    #[serde(rename = "memoryMB")]
    mebibytes: u32,
    metadata: Option<HashMap<String, String>>,
    /// A list leaves out these three.
    pub envd_access_token: Option<SecretString>,
    pub domain: Option<String>,
    lifecycle: Option<Lifecycle>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Running,
    Paused,
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lifecycle {
    auto_resume: bool,
}

impl Sandbox {
    pub fn state(&self) -> State {
        match self.state {
            Status::Running => State::Running,
            // Nothing tells whether its memory was kept.
            Status::Paused => State::Stopped,
            Status::Unknown => State::Unknown,
        }
    }

    pub fn resumes_by_itself(&self) -> bool {
        self.lifecycle.as_ref().is_some_and(|it| it.auto_resume)
    }

    pub fn size(&self) -> Size {
        Size {
            millicpus: Some(u64::from(self.cpu_count) * 1000),
            memory_bytes: Some(u64::from(self.mebibytes) << 20),
        }
    }

    pub fn metadata(&self, key: &str) -> Option<&String> {
        self.metadata.as_ref()?.get(key)
    }

    pub fn tags(&self) -> Option<Tags> {
        Tags::parse(|key| self.metadata(key))
    }

    pub fn notes(&self) -> Notes {
        let number = |key| self.metadata(key)?.parse().ok();
        let ports = self.metadata(Notes::PORTS).into_iter().flat_map(|list| list.split(','));
        Notes {
            name: self.metadata(Notes::NAME).cloned(),
            ports: ports.flat_map(str::parse).collect(),
            lease: number(Notes::LEASE).map(Duration::from_secs),
            size: Size { millicpus: number(Notes::CPU), memory_bytes: number(Notes::MEMORY) },
            snapshot: self.metadata(Notes::SNAPSHOT).cloned(),
        }
    }

    pub fn into_vm(self, edge: &Edge) -> Vm {
        let (notes, state) = (self.notes(), self.state());
        Vm {
            name: notes.name,
            tags: self.tags(),
            state,
            routes: notes.ports.into_iter().map(|port| (port, edge.url(&self.id, port))).collect(),
            lease_ends: (state == State::Running).then_some(self.end_at),
            size: self.size(),
            // A snapshot's template id would boot it, and does not show that it is one.
            image: (notes.snapshot.is_none())
                .then(|| self.alias.filter(|alias| !alias.is_empty()).unwrap_or(self.template)),
            booted_from: notes.snapshot,
            id: self.id,
            ..Vm::default()
        }
    }
}

/// The parts of a [`Launch`] for which E2B has no place but the metadata. Their keys are a stored
/// format.
pub struct Notes {
    pub name: Option<String>,
    pub ports: Vec<u16>,
    pub lease: Option<Duration>,
    pub size: Size,
    pub snapshot: Option<String>,
}

impl Notes {
    pub const NAME: &str = "sandyard-vm";
    const PORTS: &str = "sandyard-ports";
    const LEASE: &str = "sandyard-lease";
    const CPU: &str = "sandyard-millicpus";
    const MEMORY: &str = "sandyard-memory";
    const SNAPSHOT: &str = "sandyard-snapshot";

    pub fn pairs_for(launch: &Launch) -> impl Iterator<Item = (&'static str, String)> {
        let snapshot = match &launch.source {
            Source::Image(_) => None,
            Source::Fork { snapshot, .. } | Source::Copy { snapshot, .. } => Some(snapshot.clone()),
        };
        let pairs = [
            (Self::NAME, Some(launch.name.clone())),
            (Self::PORTS, Some(super::ports::list(&launch.ports))),
            (Self::LEASE, Some(launch.lease.as_secs().to_string())),
            (Self::CPU, launch.size.millicpus.map(|it| it.to_string())),
            (Self::MEMORY, launch.size.memory_bytes.map(|it| it.to_string())),
            (Self::SNAPSHOT, snapshot),
        ];
        pairs.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sandbox(state: &str, domain: Option<&str>) -> Sandbox {
        let detail = json!({
            "sandboxID": "i1", "templateID": "t1", "alias": "", "state": state, "domain": domain,
            "endAt": "1970-01-01T00:00:07Z", "cpuCount": 2, "memoryMB": 512, "novelty": [1],
            "metadata": {"sandyard-ports": "7373"},
        });
        serde_json::from_value(detail).unwrap()
    }

    #[test]
    fn only_a_running_sandbox_has_a_lease_and_a_new_state_is_unknown() {
        let edge = Edge::of("https://api.e2b.invalid").unwrap();
        for (word, state, lease_ends) in [
            ("running", State::Running, Some(7)),
            ("paused", State::Stopped, None),
            ("migrating", State::Unknown, None),
        ] {
            let vm = sandbox(word, None).into_vm(&edge);
            assert_eq!((vm.state, vm.lease_ends.map(Timestamp::as_second)), (state, lease_ends));
            assert_eq!((vm.tags, vm.image.as_deref()), (None, Some("t1")));
        }
    }

    #[test]
    fn a_teams_own_domain_is_kept_for_answers_that_lack_it() {
        let edge = Edge::of("https://api.e2b.invalid").unwrap();
        let url = || sandbox("paused", None).into_vm(&edge).url().cloned().unwrap();
        assert_eq!(url(), "https://7373-i1.e2b.invalid");
        edge.learn(&sandbox("running", Some("acme.invalid")));
        assert_eq!(url(), "https://7373-i1.acme.invalid");
    }
}
