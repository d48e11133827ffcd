//! What a token may open. No scope implies another.

pub use crate::token::ADMIN_SCOPE as ADMIN;

/// Commands, tasks, and the status, logs and restart of services.
pub const EXEC: &str = "exec";
pub const FILES: &str = "files";
pub const TERMINAL: &str = "terminal";
pub const TUNNEL: &str = "tunnel";

/// The scopes with which a user calls the API. SSH does the work of all four, and needs them all.
pub const API: [&str; 4] = [EXEC, FILES, TERMINAL, TUNNEL];

/// Opens the log of a golden's build, and nothing else.
pub const LOG: &str = "log";

/// A service's name follows.
pub const PREVIEW_PREFIX: &str = "preview:";

/// Opens the preview of one service, and nothing of the API.
pub fn preview(service: &str) -> String {
    format!("{PREVIEW_PREFIX}{service}")
}
