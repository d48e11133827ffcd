//! What the operator and the agent say to each other: access tokens, the agent's command line and
//! its HTTP API.

pub mod boot;
#[cfg(feature = "client")]
pub mod client;
pub mod exec;
pub mod files;
#[cfg(feature = "grant")]
pub mod grant;
pub mod launch;
pub mod process;
pub mod scope;
pub mod services;
#[cfg(feature = "socket")]
pub mod socket;
pub mod tasks;
pub mod terminal;
pub mod token;
#[cfg(feature = "transfer")]
pub mod transfer;
pub mod tunnel;
#[cfg(feature = "user-client")]
pub mod user;

use serde::{Deserialize, Serialize};

/// The agent's routes. All but [`HEALTH`](routes::HEALTH) need a token.
pub mod routes {
    /// `GET`: a [`Health`](crate::Health).
    pub const HEALTH: &str = "/.sandyard/health";
    /// `GET`, any scope but a preview's or the log's: an [`Info`](crate::Info).
    pub const INFO: &str = "/.sandyard/v1/info";
    /// `PUT`, admin scope: takes a [`Config`](crate::boot::Config) and answers like [`BOOT`], or
    /// with 409 if its generation is not newer than the one held.
    pub const CONFIG: &str = "/.sandyard/v1/config";
    /// `GET`, admin scope: a [`Report`](crate::boot::Report). While the boot runs, the answer waits
    /// up to [`LINGER`](crate::boot::LINGER) for it to end.
    pub const BOOT: &str = "/.sandyard/v1/boot";
    /// `GET`, admin scope, once a trial's boot is done: a [`Provenance`](crate::boot::Provenance).
    pub const PROVENANCE: &str = "/.sandyard/v1/provenance";
    /// `GET`, log scope: the redacted output of a builder or a trial, served like a task's.
    pub const BUILD_LOG: &str = "/.sandyard/v1/build-log";
    /// `GET`, admin scope: an [`Activity`](crate::Activity).
    pub const ACTIVITY: &str = "/.sandyard/v1/activity";
    /// WebSocket, any of [`scope::API`](crate::scope::API): holds the VM open while it lasts.
    pub const HOLD: &str = "/.sandyard/v1/hold";
}

/// Open to anyone who knows the VM's address, so it says nothing about what is inside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// Random, and new each time the agent starts.
    pub boot_id: String,
    /// The [fingerprint](token::Trust::fingerprint) of what the gate trusts.
    pub trust: String,
    /// The generation of the config held in memory, or 0 before the first.
    pub generation: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Info {
    pub version: String,
    pub audience: String,
    pub boot_id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    /// How long nobody has used the VM, counted at most from the agent's start. It is 0 only while
    /// something holds the VM open.
    pub idle_ms: u64,
}

/// The body of every answer that is not a success.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ErrorBody {
    pub error: String,
}
