//! How the agent is started through a vendor's own channel, before there is an API to call.
//!
//! `AGENT start --audience A --public-key K` stores what the gate trusts, starts the server in the
//! background unless one already runs, and exits 0 once it listens. A running server follows the
//! new trust, which is how an operator with a new signing key gets back in.

use crate::token::Trust;

/// The guest port on which the agent listens.
pub const PORT: u16 = 7373;

/// The guest ports on which the agent serves previews: the nth [service](crate::boot::Service) that
/// has a port gets the nth. Each is an origin of its own, which no app shares with the API.
pub const PREVIEW_PORTS: [u16; 4] = [7374, 7375, 7376, 7377];

/// Where steps run and the repository is checked out.
pub const WORKSPACE_DIR: &str = "/workspace";

/// Where the agent keeps its markers and its boot log. Nothing in it is secret.
pub const STATE_DIR: &str = "/var/lib/sandyard";

/// In place of [`STATE_DIR`], in a VM where nobody can be root to create that.
pub const ROOTLESS_STATE_DIR: &str = "/var/tmp/sandyard-state";

/// The start of the agent's path in a guest. A hash of the binary follows, so "no such program" is
/// all it takes to learn that a VM lacks this build.
pub const PATH_PREFIX: &str = "/var/tmp/sandyard-agent-";

/// `start` exits with this, and prints `UID:GID`, if its user may not create the agent's folders.
/// Run [`prepare_args`] as root, then start again.
pub const EXIT_NEEDS_PREPARING: i32 = 77;

pub fn start_args(trust: &Trust) -> Vec<String> {
    // With `=`, a value that begins with a dash is not taken for a flag.
    let keys = trust.public_keys.iter().map(|key| format!("--public-key={key}"));
    ["start".to_owned(), format!("--audience={}", trust.audience)].into_iter().chain(keys).collect()
}

/// `owner` is what `start` printed.
pub fn prepare_args(owner: &str) -> Vec<String> {
    vec!["prepare".to_owned(), format!("--owner={owner}")]
}
