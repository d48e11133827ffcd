//! What a VM was asked to be.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone)]
pub struct Spec {
    pub image: String,
    pub ports: Vec<u16>,
    /// How long each session lasts unless extended.
    pub timeout: Duration,
    pub vcpus: u32,
    pub region: String,
    pub failover_regions: Vec<String>,
    /// Where commands run by default. It is made at each boot.
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub network: Network,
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

/// Kept and read back, but not enforced: guests have no outside network.
#[derive(Clone)]
pub enum Network {
    Open,
    Closed,
    Custom(Rules),
}

#[derive(Clone, Default)]
pub struct Rules {
    pub domains: Vec<String>,
    pub allowed_ranges: Vec<String>,
    pub denied_ranges: Vec<String>,
    pub injections: Vec<Injection>,
}

/// Headers that the vendor's firewall adds to requests for a domain.
#[derive(Clone)]
pub struct Injection {
    pub domain: String,
    pub header_names: Vec<String>,
}
