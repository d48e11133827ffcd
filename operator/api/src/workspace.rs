use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{GitRef, Reference, Region};
use crate::conditions::Summary;
use crate::provider::Capability;
use crate::record::{Failure, Handled, Operation, VmRecord};
use crate::variables::{EnvFrom, EnvVar};

/// Which Environment the VM comes from, and whether it runs.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "sandyard.dev",
    version = "v1alpha1",
    kind = "Workspace",
    doc = "One sandbox VM for a person or a coding agent. Its files last until it is deleted.",
    namespaced,
    status = "WorkspaceStatus",
    shortname = "ws",
    category = "sandyard",
    validation = Rule::new("!has(self.spec.region) || !oldSelf.?status.?vmId.hasValue() || self.spec.region in [oldSelf.spec.?region.orValue(''), oldSelf.?status.?vm.?region.orValue('')]")
        .field_path(".spec.region").message("cannot change once the VM exists"),
    selectable = ".spec.environmentRef.name",
    printcolumn(name = "Environment", type_ = "string", json_path = ".spec.environmentRef.name"),
    printcolumn(name = "Provider", type_ = "string", json_path = ".status.provider"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.revision"),
    printcolumn(name = "VM", type_ = "string", json_path = ".status.vmId", priority = "1"),
    printcolumn(name = "URL", type_ = "string", json_path = ".status.url", priority = "1"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceSpec {
    /// The Environment, in this namespace. Immutable.
    #[x_kube(validation = Rule::new("self == oldSelf").message("is immutable"))]
    pub environment_ref: Reference,
    /// `OnDemand`, the default, boots the VM at creation, stops it once it has been idle for the
    /// Environment's `idleTimeout`, and starts it for an AccessRequest with `wake`. `Running` keeps
    /// it up. `Stopped` keeps it down. Its files are kept in every case.
    pub power: Option<Power>,
    /// Users and groups that may get in without the verb `connect`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub owners: Vec<Owner>,
    /// The branch, tag or full commit id for the first checkout, in place of the Environment's.
    #[serde(rename = "ref")]
    pub reference: Option<GitRef>,
    /// Where its VM is made: one of the golden's regions, or any of the vendor's for an image.
    pub region: Option<Region>,
    /// Personal variables, which win over the Environment's. They are held in the VM's memory only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    pub env: Vec<EnvVar>,
    /// Secrets and ConfigMaps whose keys become personal variables. `env` wins over them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub env_from: Vec<EnvFrom>,
    /// `Delete` destroys the VM and its files with this object. `Retain` stops it and leaves it for
    /// the next Workspace of this name. If unset, the Environment's default, or else `Delete`.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Only observe: the VM is not started, stopped, configured or renewed. Deletion still works.
    pub suspend: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Power {
    #[default]
    OnDemand,
    Running,
    Stopped,
}

/// A user or a group, as the API server names them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    /// Whether `name` is a user's or a group's.
    pub kind: OwnerKind,
    /// As `kubectl auth whoami` shows it.
    #[schemars(length(min = 1, max = 512))]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OwnerKind {
    User,
    Group,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Retain,
}

/// The VM, as last observed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// The state in a word, for people.
    pub phase: Option<WorkspacePhase>,
    /// The Provider that holds the VM.
    pub provider: Option<String>,
    /// The vendor's id for the VM.
    pub vm_id: Option<String>,
    /// Where the agent serves `/.sandyard/`. It may change at each boot.
    pub url: Option<String>,
    /// The golden's revision from which the VM was forked.
    pub revision: Option<u32>,
    /// The soonest that an `OnDemand` Workspace will sleep. It is put off then, if the VM has been used.
    pub sleeps_at: Option<jiff::Timestamp>,
    /// The way of sleeping that is in force.
    pub sleep_mode: Option<crate::environment::SleepMode>,
    /// What the vendor can do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<Capability>,
    /// The deletion policy in force.
    pub deletion_policy: Option<DeletionPolicy>,
    /// The work under way.
    pub operation: Option<Box<Operation>>,
    /// Why the latest boot failed.
    pub failure: Option<Box<Failure>>,
    /// The action annotations that were last acted upon.
    #[serde(default, skip_serializing_if = "Handled::is_empty")]
    pub handled: Handled,
    /// The VM's image, size and region, and what the operator must remember about it.
    pub vm: Option<VmRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkspacePhase {
    Pending,
    Provisioning,
    Running,
    Stopping,
    Stopped,
    Failed,
    Terminating,
}
