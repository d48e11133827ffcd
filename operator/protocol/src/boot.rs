//! The config that the operator sends at each boot, and the agent's report on acting upon it.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

/// How long an answer waits for a running boot to end, so that a quick one needs no polling.
pub const LINGER: Duration = Duration::from_millis(500);

/// The largest config that the agent accepts, as JSON.
pub const MAX_CONFIG_BYTES: usize = 8 << 20;

/// The most output that a [`Failure`] carries.
pub const MAX_OUTPUT_BYTES: usize = 2048;

/// Lives in the agent's memory only.
///
/// The first config starts the boot. A later one replaces the variables for new processes and, if
/// the boot has failed, runs it again from the first step that has not succeeded as now written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// Must exceed the generation held, so that a delayed request cannot undo a later one.
    pub generation: u64,
    /// The VM's id. Markers on disk name it, so those that a fork inherits do not count.
    pub vm: String,
    /// The vendor's id for this boot. Steps run once for each, even if the agent restarts.
    pub boot: String,
    pub purpose: Purpose,
    pub env: Vec<Variable>,
    /// Acted upon only until the VM's first boot gets past it, with or without a repository.
    pub checkout: Option<Checkout>,
    pub steps: Vec<Step>,
    /// Run once a workspace's boot is done. A later config disturbs only those that it changes.
    #[serde(default)]
    pub services: Vec<Service>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Workspace,
    /// After the steps the agent seals the disk: it ends what the steps left running, removes
    /// `scrub`, fails if a secret was written anywhere, and leaves a seal that names the VM.
    Build {
        scrub: Vec<String>,
    },
    /// The disk is a copy of a workspace's. Nothing on it is run and nothing is checked out: it is
    /// scrubbed and sealed. The config's secrets are that workspace's, and only searched for.
    Promotion {
        scrub: Vec<String>,
        /// Hidden files in the home folder to spare.
        keep: Vec<String>,
    },
    /// Before the steps the agent checks that the disk bears the seal of this builder.
    Trial {
        builder: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Variable {
    pub name: String,
    #[serde(serialize_with = "expose")]
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = Password))]
    pub value: SecretString,
    /// It came from a Secret, so it is redacted from output and may not stay on a golden's disk.
    pub secret: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Checkout {
    pub url: String,
    /// A branch, tag or full commit id. The remote's default branch if absent.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub credentials: Option<GitCredentials>,
    /// Someone may have worked in the folder, and the agent's note of that may have been lost.
    #[serde(default, rename = "onlyIfEmpty")]
    pub only_if_empty: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum GitCredentials {
    Basic {
        username: String,
        #[serde(serialize_with = "expose")]
        #[cfg_attr(feature = "openapi", schema(value_type = String, format = Password))]
        password: SecretString,
    },
    Ssh {
        #[serde(serialize_with = "expose")]
        #[cfg_attr(feature = "openapi", schema(value_type = String, format = Password))]
        identity: SecretString,
        known_hosts: String,
    },
}

/// A shell script, run in the workspace folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Step {
    pub name: String,
    pub run: String,
}

/// A shell script that is kept running, in the workspace folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Service {
    pub name: String,
    pub run: String,
    /// Where it listens on the guest's loopback. It gives the service a preview.
    pub port: Option<u16>,
    /// Its preview needs no token.
    #[serde(default)]
    pub public: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum Report {
    Unconfigured,
    Running { step: String },
    Done,
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Failure {
    pub stage: Stage,
    /// The step's name, or the stage's for the agent's own work.
    pub step: String,
    /// What went wrong, as a clause such as `exited with status 2`.
    pub cause: String,
    /// The end of the output, with secrets redacted.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Checkout,
    Step,
    /// A path could not be removed, or leads somewhere that it may not.
    Scrub,
    /// Sealing a build: a secret was left on the disk, or the disk could not be searched.
    Seal,
    /// A trial's disk does not bear the builder's seal.
    VerifySeal,
}

/// How a golden was made. A trial reads most of it from the seal, so it outlives the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Provenance {
    /// What was checked out in the workspace folder.
    pub commit: Option<String>,
    /// The builder's checkout and steps, in order.
    pub steps: Vec<Timing>,
    /// The trial's own steps.
    pub checks: Vec<Timing>,
    /// The paths that the scrub removed.
    pub dropped: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Timing {
    pub name: String,
    pub millis: u64,
}

fn expose<S: Serializer>(secret: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose_secret())
}
