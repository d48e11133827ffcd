//! A process that a client talks to over a WebSocket: a streamed command or a terminal.
//!
//! From the client, binary messages are input and text messages are [`Control`]s. From the agent,
//! a binary message is [`STDOUT`] or [`STDERR`] followed by output, and text is a [`Notice`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// WebSocket, `exec` scope. The client's first message is a [`Start`].
pub const STREAM: &str = "/.sandyard/v1/exec/stream";
/// WebSocket, all of [`scope::API`](crate::scope::API): an SSH connection, as a byte stream.
pub const SSH: &str = "/.sandyard/v1/ssh";

pub const STDOUT: u8 = 1;
pub const STDERR: u8 = 2;

/// What to run: either `argv` or `command`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Program {
    /// A program and its arguments, which no shell sees.
    pub argv: Vec<String>,
    /// Runs in bash, or else sh, with no profile.
    pub command: Option<String>,
    /// By default, and if relative, from `/workspace`.
    pub cwd: Option<String>,
    /// On top of the workspace's variables.
    pub env: BTreeMap<String, String>,
}

impl Program {
    pub fn argv(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn shell(command: impl Into<String>) -> Self {
        Self { command: Some(command.into()), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Start {
    #[serde(flatten)]
    pub program: Program,
    /// Runs it on a terminal of this size, where all output counts as standard output.
    pub tty: Option<Size>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}

impl Default for Size {
    fn default() -> Self {
        Self { cols: 80, rows: 24 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Control {
    /// Closes the standard input. A terminal is sent Ctrl-D.
    Eof,
    Resize(Size),
    /// Signals the process group. The name is one such as `INT` or `TERM`.
    Signal {
        name: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Notice {
    /// Terminals only: output goes on from `offset`, and up to `live` it is scrollback. It comes
    /// first, and again whenever the client has fallen so far behind that output was skipped.
    Attached { session: String, offset: u64, live: u64 },
    /// The last message. The code is 128 plus the signal's number if a signal ended the process.
    Exit { code: i32 },
    /// The last message, if the request was bad. The status is the one that HTTP would give.
    Error { status: u16, error: String },
}
