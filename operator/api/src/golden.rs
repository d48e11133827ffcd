use jiff::Timestamp;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{Reference, Region, Repository, Resources, Step};
use crate::conditions::Summary;
use crate::provider::Image;
use crate::record::{Failure, Handled, Operation, VmRecord};
use crate::units::Duration;
use crate::variables::{EnvFrom, EnvVar};

/// How the disk is made and checked. An edit builds the next revision while the last one serves.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "sandyard.dev",
    version = "v1alpha1",
    kind = "GoldenImage",
    doc = "A verified disk to fork workspaces from. Each build is a numbered revision.",
    namespaced,
    status = "GoldenImageStatus",
    shortname = "golden",
    category = "sandyard",
    printcolumn(name = "Provider", type_ = "string", json_path = ".spec.providerRef.name"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.currentRevision"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("has(self.source.build) || !has(self.regions) || size(self.regions) == 0")
        .field_path(".regions").message("a promoted disk cannot leave its Workspace's region"),
    validation = Rule::new("has(self.source.workspaceRef) || !has(self.keep) || size(self.keep) == 0")
        .field_path(".keep").message("is for a promotion; a build keeps its home folder")
)]
pub struct GoldenImageSpec {
    /// The Provider at which it is built and kept.
    pub provider_ref: Reference,
    /// What the disk is made from.
    pub source: GoldenSource,
    /// Run in a trial fork, without the build's variables. A revision is published only if all pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    pub checks: Vec<Step>,
    /// Files and folders to remove before the snapshot, on top of what a promotion always drops.
    /// Each is a literal path from `/` or `~/`. Of a link, only the link is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128))]
    pub scrub: Vec<GuestPath>,
    /// Hidden files in the home folder that a promotion carries, such as `~/.config/nvim`, beyond
    /// toolchains, caches and shell set-up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128))]
    #[x_kube(validation = Rule::new("self.all(path, path.startsWith('~/'))").message("each must start with ~/"))]
    pub keep: Vec<GuestPath>,
    /// Build one golden in each. A revision is published once all have passed their checks. The
    /// first is for Workspaces that name no region. The Provider's own region if unset.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    #[x_kube(merge_strategy = ListMerge::Set)]
    pub regions: Vec<Region>,
    /// When to make the next revision although the spec has not changed.
    pub rebuild_schedule: Option<Schedule>,
    /// How many revisions to keep besides the current one: 2 by default. Those that an Environment
    /// pins or a Workspace was forked from are kept as well.
    #[schemars(range(max = 32))]
    pub revision_history_limit: Option<u32>,
    /// Start no further build. Published revisions go on serving.
    pub suspend: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.build) != has(self.workspaceRef)")
    .message("set exactly one of build and workspaceRef"))]
pub struct GoldenSource {
    /// Boot an image, check out a repository and run steps.
    pub build: Option<Build>,
    /// Promote a Workspace in this namespace: copy its disk and scrub the copy. It is stopped for a
    /// moment, and comes back as it was. This needs the verb `connect` on it.
    pub workspace_ref: Option<Reference>,
}

// No part of it is empty, `.` or `..`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GuestPath(
    #[schemars(
        length(max = 512),
        pattern(r"^~?(/(\.?[^./\x00-\x1f]|\.\.[^/\x00-\x1f])[^/\x00-\x1f]*)+/?$")
    )]
    pub String,
);

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// Five fields, such as `0 4 * * *`, or a word such as `@daily`.
    #[schemars(length(min = 1, max = 256))]
    pub cron: String,
    /// An IANA name, such as `Europe/Berlin`. `UTC` by default.
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Build {
    /// A name from the Provider's `images`, or the vendor's own reference. The vendor's default if unset.
    pub image: Option<Image>,
    /// The builder's size, which forks inherit unless their Environment sets one.
    pub resources: Option<Resources>,
    /// Checked out before the steps.
    pub repository: Option<Repository>,
    /// Variables for the steps only. A build fails if it leaves a Secret's value on the disk.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    pub env: Vec<EnvVar>,
    /// Secrets and ConfigMaps whose keys become variables, for the steps only. `env` wins over them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub env_from: Vec<EnvFrom>,
    /// Run in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    pub steps: Vec<Step>,
    /// How long the checkout and steps may take, and then the checks: `20m` by default.
    pub timeout: Option<Duration>,
}

/// The revisions, and the build under way.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GoldenImageStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// The state in a word, for people.
    pub phase: Option<GoldenPhase>,
    /// The newest published revision, which new Workspaces fork.
    pub current_revision: Option<u32>,
    /// The highest number that a revision has had.
    pub latest_revision: Option<u32>,
    /// The revisions that exist, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<Revision>,
    /// When `rebuildSchedule` next begins a revision.
    pub next_rebuild: Option<Timestamp>,
    /// The work under way.
    pub operation: Option<Operation>,
    /// Why the latest build failed.
    pub failure: Option<Failure>,
    /// The action annotations that were last acted upon.
    #[serde(default, skip_serializing_if = "Handled::is_empty")]
    pub handled: Handled,
}

impl GoldenImageStatus {
    /// The revisions that may be forked, newest first.
    pub fn published(&self) -> impl Iterator<Item = &Revision> {
        self.revisions.iter().rev().filter(|revision| revision.phase == RevisionPhase::Ready)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GoldenPhase {
    Pending,
    Building,
    Snapshotting,
    Verifying,
    Ready,
    Failed,
    Archived,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Counts up from 1.
    pub number: u32,
    /// Only a `Ready` revision is forked. A `Failed` one's VMs are kept, stopped, as evidence.
    pub phase: RevisionPhase,
    /// A fingerprint of the spec from which it was built.
    pub recipe: String,
    /// When its build began.
    pub started_at: Timestamp,
    /// When it was published.
    pub published_at: Option<Timestamp>,
    /// The Workspace whose disk it is a copy of.
    pub promoted_from: Option<String>,
    /// What went into it, once its checks have passed.
    pub provenance: Option<Provenance>,
    /// It failed with secrets on its disks, which are therefore not kept as evidence.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tainted: bool,
    /// One for each region. There is always at least one.
    pub disks: Vec<Disk>,
}

impl Revision {
    pub fn builders(&self) -> impl Iterator<Item = &VmRecord> {
        self.disks.iter().map(|disk| &disk.builder)
    }

    pub fn has_snapshot(&self, id: &String) -> bool {
        self.builders().any(|builder| builder.snapshot.as_ref() == Some(id))
    }
}

/// A revision in one region.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    /// The region that was asked for, if one was.
    pub region: Option<String>,
    /// The VM in which it was built. Once stopped, it is the golden.
    pub builder: VmRecord,
    /// The fork in which its checks run, until it has been deleted.
    pub trial: Option<VmRecord>,
    /// When it passed its checks.
    pub verified_at: Option<Timestamp>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// The image under it, with its digest.
    pub image: Option<String>,
    /// The commit that is checked out.
    pub commit: Option<String>,
    /// How long each step took, in the slowest region.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Timing>,
    /// How long each check took, likewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Timing>,
    /// What the scrub removed: the first 100 paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    /// The step's name.
    pub name: String,
    /// How long it took, in milliseconds.
    pub millis: u32,
}

// In the order in which a build goes through them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum RevisionPhase {
    Building,
    Snapshotting,
    Verifying,
    Ready,
    Failed,
    Deleting,
}

impl RevisionPhase {
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Building | Self::Snapshotting | Self::Verifying)
    }
}
