//! Calls to a vendor's API, and what can go wrong with one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What a call is for, in words that fit any vendor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// A new VM from an image.
    Create,
    /// A new VM from another VM or from a snapshot.
    Fork,
    Get,
    Resume,
    Update,
    List,
    Stop,
    Pause,
    Delete,
    Extend,
    SetNetwork,
    OpenRoute,
    ListRoutes,
    CloseRoute,
    GetSecret,
    SetSecret,
    DeleteSecret,
    GetSession,
    ListSessions,
    Snapshot,
    GetSnapshot,
    ListSnapshots,
    DeleteSnapshot,
    Upload,
    Download,
    MakeDir,
    Run,
    GetCommand,
    ListCommands,
    Logs,
    Kill,
    /// About the account itself, and no VM.
    Account,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub op: Op,
    /// The VM that the call is about. For a create or a fork, the new one.
    pub vm: Option<String>,
    /// Absent while the call is under way, and if no answer was sent.
    pub status: Option<u16>,
    /// When it arrived, in milliseconds since the epoch.
    pub at_ms: u64,
    /// Only under the switch `record_requests`.
    pub request: Option<Box<Recording>>,
}

/// A request as it arrived, less its key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recording {
    pub method: String,
    /// Still escaped.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub content_type: Option<String>,
    /// The body, if it is JSON.
    pub json: Option<serde_json::Value>,
}

/// Where several faults match a call, the one added first strikes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    /// Absent, it matches every call.
    pub op: Option<Op>,
    /// How many matching calls pass unharmed first.
    #[serde(default)]
    pub skip: u32,
    /// How many it strikes. Absent, it lasts until cleared.
    pub times: Option<u32>,
    pub effect: Effect,
}

impl Fault {
    pub fn once(op: Op, effect: Effect) -> Self {
        Self { op: Some(op), skip: 0, times: Some(1), effect }
    }

    pub fn always(op: Op, effect: Effect) -> Self {
        Self { op: Some(op), skip: 0, times: None, effect }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Refused in the vendor's own error format. `retry_after` is in seconds.
    Status { status: u16, retry_after: Option<u64> },
    /// Refused with a gateway's HTML page.
    Html(u16),
    /// Takes effect, then the connection is cut.
    LoseAnswer,
    /// The connection is cut at once, and the call takes effect this much later.
    LandLate(#[serde(with = "humantime_serde")] Duration),
    /// Takes effect, and the connection is cut after the first line of the answer.
    CutStream,
    /// Takes effect, and is never answered.
    Hang,
    /// Waits, then takes effect and is answered.
    Delay(#[serde(with = "humantime_serde")] Duration),
}
