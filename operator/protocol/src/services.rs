//! The [services](crate::boot::Service) that the agent keeps running, and their previews. The routes
//! under `v1/` need the `exec` scope.

use serde::{Deserialize, Serialize};

/// `GET`: a [`ServiceStatus`] for each, in the config's order.
pub const SERVICES: &str = "/.sandyard/v1/services";
/// `POST`: ends the process group and starts anew, then answers with the [`ServiceStatus`].
pub const RESTART: &str = "/.sandyard/v1/services/{name}/restart";
/// `GET`: like a task's [`OUTPUT`](crate::tasks::OUTPUT), but redacted, and across restarts.
pub const LOGS: &str = "/.sandyard/v1/services/{name}/logs";

/// `GET` on a preview's port, with the query parameter `token`: trades it for a cookie. The token's
/// only scope must be [that preview's](crate::scope::preview).
pub const PREVIEW_LINK: &str = "/.sandyard/preview";

/// How much of the end of a service's output is kept.
pub const KEPT_LOG_BYTES: usize = 512 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ServiceStatus {
    pub name: String,
    pub state: ServiceState,
    /// How often it was started again, for whatever reason.
    pub restarts: u32,
    /// How it last ended by itself, as a clause such as `exited with status 2`.
    pub last_exit: Option<String>,
    pub port: Option<u16>,
    /// The guest port on which the agent serves its preview, if it could bind one.
    pub preview_port: Option<u16>,
    pub public: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum ServiceState {
    /// Until the boot is done.
    Waiting,
    Running,
    /// It has ended, and will be started again after a pause.
    BackingOff,
}
