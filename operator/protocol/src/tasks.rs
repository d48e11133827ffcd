//! Commands that run on without a client. All routes need the `exec` scope.

use serde::{Deserialize, Serialize};

use crate::exec::Outcome;
use crate::process::Program;

/// `POST`: takes a [`TaskRequest`], and answers at once with its [`Task`].
/// `GET`: those that run and the latest [`HISTORY`](crate::exec::HISTORY), newest first.
pub const TASKS: &str = "/.sandyard/v1/tasks";
/// `GET`: a [`Task`].
pub const TASK: &str = "/.sandyard/v1/tasks/{id}";
/// `POST`: ends the task's process group, then answers with the [`Task`].
pub const CANCEL: &str = "/.sandyard/v1/tasks/{id}/cancel";
/// `GET`, with an [`OutputQuery`]: both streams as raw bytes, or 410 if the offset was dropped.
pub const OUTPUT: &str = "/.sandyard/v1/tasks/{id}/output";

/// In an answer from [`OUTPUT`], the offset of the body's first byte.
pub const OFFSET_HEADER: &str = "sandyard-offset";

pub const MAX_RUNNING: usize = 32;
/// How much of the end of a task's output is kept.
pub const KEPT_OUTPUT_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct TaskRequest {
    #[serde(flatten)]
    pub program: Program,
    /// A repeat with this key starts nothing and gets the first one's task. With other input it
    /// gets 409.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Task {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The start of the command or the arguments, for display.
    pub command: String,
    /// The offset of the oldest byte of output that is kept.
    pub output_start: u64,
    /// How many bytes it has printed.
    pub output_end: u64,
    /// Only the outcome is left, since the agent has restarted or needed the memory.
    pub details_dropped: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct OutputQuery {
    /// By default, the oldest byte that is kept.
    pub offset: Option<u64>,
    /// Goes on until the task ends. The body breaks off if the reader falls too far behind.
    #[serde(default)]
    pub follow: bool,
}
