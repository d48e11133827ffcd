//! What a VM was asked to be.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Spec {
    pub image: String,
    pub ports: Vec<u16>,
    /// Those of them whose routes turn every request away, and wake nothing.
    pub private_ports: Vec<u16>,
    /// How long each session lasts unless extended.
    pub timeout: Duration,
    pub at_deadline: AtDeadline,
    pub vcpus: u32,
    pub region: String,
    pub failover_regions: Vec<String>,
    /// Where commands run by default. It is made at each boot.
    pub cwd: PathBuf,
    /// Each boot runs it first. A guest that has one may configure its own network.
    pub boot_script: Option<String>,
    pub env: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub firewall: Firewall,
    /// A request to one of its routes ends a pause.
    pub wakes_on_traffic: bool,
    /// A connection to one of its routes starts its timeout afresh.
    pub traffic_is_use: bool,
    /// Whether a stop takes a snapshot.
    pub persistent: bool,
    /// How long a snapshot lasts unused. Zero means for ever.
    pub snapshot_expiration: Duration,
    pub retention: Option<Retention>,
}

impl Spec {
    /// Absent if its snapshots last for ever.
    pub fn snapshot_lifetime(&self) -> Option<Duration> {
        let kept = self.retention.and_then(|retention| retention.expiration);
        Some(kept.unwrap_or(self.snapshot_expiration)).filter(|lifetime| !lifetime.is_zero())
    }
}

/// How many of its latest snapshots a VM holds on to.
#[derive(Clone, Copy)]
pub struct Retention {
    pub count: usize,
    /// Takes the place of [`Spec::snapshot_expiration`].
    pub expiration: Option<Duration>,
    pub delete_evicted: bool,
}

/// What becomes of a VM whose session runs out.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum AtDeadline {
    #[default]
    Stop,
    Pause,
    Delete,
    /// The vendor has no leases.
    Nothing,
}

/// What may leave a VM. The default lets everything out unchanged.
#[derive(Clone, Default)]
pub struct Firewall {
    /// The only names that may be reached, if not all. `*` stands for any start of a name.
    pub allow: Option<Vec<String>>,
    /// These two are only read back, since a guest can dial no address.
    pub allowed_ranges: Vec<String>,
    pub denied_ranges: Vec<String>,
    pub injections: Vec<Injection>,
}

/// Headers that the firewall sets on HTTPS requests for a domain.
#[derive(Clone)]
pub struct Injection {
    pub domain: String,
    pub headers: BTreeMap<String, String>,
    /// It applies only to requests that have each of these headers, with exactly this value.
    pub only_with: BTreeMap<String, String>,
}
