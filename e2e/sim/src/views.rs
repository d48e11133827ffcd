//! What the simulator holds, including what a vendor would never read back.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VmView {
    pub name: String,
    pub project: String,
    pub state: VmState,
    /// The id of the latest boot.
    pub session: String,
    pub boots: usize,
    pub image: String,
    pub ports: Vec<u16>,
    pub tags: BTreeMap<String, String>,
    /// The variables that the vendor holds.
    pub env: BTreeMap<String, String>,
    /// Every command asked of any of its boots, oldest first, even if it could not start.
    pub commands: Vec<CommandView>,
    pub current_snapshot: Option<String>,
    /// The snapshot from which the latest boot started.
    pub source_snapshot: Option<String>,
    pub vcpus: u32,
    pub region: String,
    /// When the running session ends, in milliseconds since the epoch.
    pub expires_at_ms: Option<u64>,
    /// How long its snapshots last unused. Absent, they last for ever.
    #[serde(with = "humantime_serde")]
    pub snapshot_expiration: Option<Duration>,
    /// The route to its first port.
    pub url: Option<String>,
    /// The guest's root as a folder of the host. Absent in light mode.
    pub disk: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VmState {
    Running,
    /// Frozen, with its memory kept.
    Paused,
    Stopping,
    /// Stopping because a snapshot was asked for.
    Snapshotting,
    Stopped,
}

/// A command as it was received.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandView {
    pub program: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub sudo: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotView {
    pub id: String,
    /// The VM of which it was taken.
    pub vm: String,
    pub status: SnapshotStatus,
    /// How many processes were in the memory that it holds, if it holds any.
    pub processes: usize,
    /// When it became that VM's current snapshot, in milliseconds since the epoch.
    pub published_at_ms: u64,
    /// Absent in light mode, and unless the status is `Created`.
    pub disk: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SnapshotStatus {
    Created,
    Failed,
    /// Deleted, evicted or expired. The record stays.
    Deleted,
}

/// Moves the instants of a VM and of its snapshots into the past.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aging {
    pub vm: String,
    #[serde(with = "humantime_serde")]
    pub by: Duration,
}
