//! Named shells that outlast their connections. All routes but the page need the `terminal` scope.

use serde::{Deserialize, Serialize};

/// `GET`, open: a terminal in the browser. Its link ends in `#token=T`, and maybe `&name=N`.
pub const PAGE: &str = "/.sandyard/terminal";
/// `GET`: each [`Terminal`], by name.
pub const TERMINALS: &str = "/.sandyard/v1/terminals";
/// WebSocket, with an [`AttachQuery`]: speaks as in [`process`](crate::process), and starts the
/// shell unless it runs. `DELETE`: ends the shell.
pub const TERMINAL: &str = "/.sandyard/v1/terminals/{name}";

/// The one that the page opens unless told otherwise.
pub const DEFAULT_NAME: &str = "main";
pub const MAX_TERMINALS: usize = 32;
pub const SCROLLBACK_BYTES: usize = 1 << 20;

/// From 1 to 64 letters, digits, `-` and `_`.
pub fn is_valid_name(name: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    (1..=64).contains(&name.len()) && name.bytes().all(plain)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Terminal {
    pub name: String,
    /// How many clients are attached.
    pub attached: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct AttachQuery {
    /// With `rows`, the size to give the terminal.
    pub cols: Option<u16>,
    pub rows: Option<u16>,
    /// From the last `attached` notice. If that shell still runs, output resumes at `offset`.
    /// Otherwise all scrollback is replayed.
    pub session: Option<String>,
    pub offset: Option<u64>,
}
