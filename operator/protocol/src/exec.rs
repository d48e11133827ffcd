//! Bounded commands and their receipts. All routes need the `exec` scope.

use serde::{Deserialize, Serialize};

/// `POST`: takes an [`ExecRequest`], and answers with its [`Receipt`] once the command has ended.
pub const EXEC: &str = "/.sandyard/v1/exec";
/// `GET`: the latest [`HISTORY`] receipts, newest first.
pub const RECEIPTS: &str = "/.sandyard/v1/receipts";
/// `GET`: one [`Receipt`], without waiting.
pub const RECEIPT: &str = "/.sandyard/v1/receipts/{id}";

pub const HISTORY: usize = 100;
pub const MAX_COMMAND_CHARS: usize = 16_000;
pub const MAX_KEY_BYTES: usize = 256;
pub const DEFAULT_TIMEOUT_MS: u64 = 30_000;
pub const MAX_TIMEOUT_MS: u64 = 3_600_000;
pub const DEFAULT_OUTPUT_BYTES: usize = 128 << 10;
pub const MAX_OUTPUT_BYTES: usize = 4 << 20;
/// A command that prints more than this is stopped.
pub const FLOOD_BYTES: usize = 32 << 20;
/// The exit code of a command that ran out of time, however it was ended.
pub const TIMED_OUT: i32 = 124;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExecRequest {
    /// Runs in bash, or else sh, with no profile and empty input.
    pub command: String,
    /// By default, and if relative, from `/workspace`.
    pub cwd: Option<String>,
    /// 30 s by default, an hour at most.
    pub timeout_ms: Option<u64>,
    /// What the two streams may keep together: 128 KiB by default, 4 MiB at most.
    pub max_output_bytes: Option<usize>,
    /// A repeat with this key runs nothing and gets the first one's receipt. With other input it
    /// gets 409.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    #[serde(flatten)]
    pub outcome: Outcome,
    pub command: String,
    pub cwd: String,
    /// Bytes that are not UTF-8 become U+FFFD. A streamed command passes them unchanged.
    pub stdout: String,
    pub stderr: String,
    pub truncated: bool,
    /// Only the outcome is left, since the agent has restarted or needed the memory.
    pub details_dropped: bool,
}

/// The part of a receipt or a task that outlasts the agent. It can hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub id: String,
    pub status: Status,
    /// 128 plus the signal's number if a signal ended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[cfg_attr(feature = "openapi", schema(format = DateTime))]
    pub started_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(format = DateTime))]
    pub completed_at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Succeeded,
    Failed,
    /// Bounded commands only.
    TimedOut,
    /// Tasks only.
    Cancelled,
    /// The VM or the agent stopped meanwhile, so the outcome is unknown.
    Interrupted,
}
