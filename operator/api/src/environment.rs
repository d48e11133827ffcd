use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{OBJECT_NAME, Reference, Repository, Resources, Step};
use crate::conditions::Summary;
use crate::network::Egress;
use crate::provider::Image;
use crate::units::Duration;
use crate::variables::{EnvFrom, EnvVar};
use crate::workspace::DeletionPolicy;

/// What its Workspaces are made from and boot with.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "sandyard.dev",
    version = "v1alpha1",
    kind = "Environment",
    doc = "The template for Workspaces. Its deletion waits for them.",
    namespaced,
    status = "EnvironmentStatus",
    shortname = "senv",
    category = "sandyard",
    printcolumn(name = "Provider", type_ = "string", json_path = ".status.provider"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.revision"),
    printcolumn(name = "Workspaces", type_ = "integer", json_path = ".status.workspaces.total"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.workspaces.running"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.wakeOnTraffic) || !self.wakeOnTraffic || !has(self.sleepMode) || self.sleepMode == 'Pause'")
    .field_path(".wakeOnTraffic").message("needs sleepMode: Pause, since a stopped VM has nothing running to answer"))]
pub struct EnvironmentSpec {
    /// Where new Workspaces are made. Existing ones stay where they are.
    pub provider_ref: Reference,
    /// What a new Workspace's disk starts as. The vendor's default image if unset.
    pub source: Option<Source>,
    /// A new Workspace's size. The golden's or the vendor's if unset.
    pub resources: Option<Resources>,
    /// Checked out once, at a Workspace's first boot.
    pub repository: Option<Repository>,
    /// Variables for everything that runs in a Workspace. They are held in its memory only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    pub env: Vec<EnvVar>,
    /// Secrets and ConfigMaps whose keys become variables. `env` wins over them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub env_from: Vec<EnvFrom>,
    /// Run in order at each boot, after the checkout. A Workspace is Ready once all have succeeded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    pub on_boot: Vec<Step>,
    /// Started after `onBoot`, and started again whenever they end. At most four may have a port.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    #[x_kube(validation = Rule::new("self.filter(service, has(service.port)).size() <= 4").message("at most four services may have a port"))]
    pub services: Vec<Service>,
    /// What its Workspaces may reach. Everything if unset. An edit applies to running ones too.
    pub egress: Option<Egress>,
    /// How long an `OnDemand` Workspace stays up with nobody using it and no task running: `4h` by default.
    pub idle_timeout: Option<Duration>,
    /// `Stop` ends every process and keeps the files. `Pause` keeps memory too, secrets included, at
    /// the vendor. The vendor's own way if unset.
    pub sleep_mode: Option<SleepMode>,
    /// Let any request to a sleeping `OnDemand` Workspace's address wake it, whoever sends it. This
    /// implies `Pause`.
    pub wake_on_traffic: Option<bool>,
    /// For Workspaces that leave these fields unset.
    pub workspace_defaults: Option<WorkspaceDefaults>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SleepMode {
    Stop,
    Pause,
}

impl EnvironmentSpec {
    pub fn golden(&self) -> Option<&GoldenImageReference> {
        self.source.as_ref()?.golden_image_ref.as_ref()
    }

    pub fn image(&self) -> Option<&Image> {
        self.source.as_ref()?.image.as_ref()
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.goldenImageRef) != has(self.image)")
    .message("set exactly one of goldenImageRef and image"))]
pub struct Source {
    /// Fork a GoldenImage in this namespace.
    pub golden_image_ref: Option<GoldenImageReference>,
    /// Boot an image: a name from the Provider's `images`, or the vendor's own reference.
    pub image: Option<Image>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GoldenImageReference {
    /// The GoldenImage's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
    /// Pins one revision. The current one if unset.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub revision: Option<u32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceDefaults {
    /// What deleting a Workspace does to its VM.
    pub deletion_policy: Option<DeletionPolicy>,
}

/// A long-running command, such as a development server.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.port) || !has(self.public) || !self.public").field_path(".public").message("needs a port"))]
pub struct Service {
    /// Names it in logs, and in the scope `preview:NAME`.
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// A shell script that stays in the foreground, run in `/workspace`.
    #[schemars(length(min = 1, max = 65536))]
    pub run: String,
    /// Where it listens, which it is told as `PORT`. This gives it a preview.
    #[schemars(range(min = 1, max = 65535))]
    #[x_kube(validation = Rule::new("self < 7373 || self > 7377").message("7373 to 7377 are the agent's own"))]
    pub port: Option<u16>,
    /// Open its preview to anyone who knows the address.
    pub public: Option<bool>,
}

/// What a new Workspace would get.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvironmentStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// The state in a word, for people.
    pub phase: Option<EnvironmentPhase>,
    /// The Provider at which new Workspaces are made: the one in the spec, or its successor.
    pub provider: Option<String>,
    /// The Provider in the spec, if it was retired and `provider` has taken over.
    pub moved_from: Option<String>,
    /// The golden's revision that new Workspaces fork.
    pub revision: Option<u32>,
    /// Its Workspaces.
    pub workspaces: Option<WorkspaceCounts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EnvironmentPhase {
    Pending,
    Ready,
    Archived,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkspaceCounts {
    /// All of them.
    pub total: u32,
    /// Those in the phase `Running`.
    pub running: u32,
    /// Those in the phase `Failed`.
    pub failed: u32,
}
