use jiff::Timestamp;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{OBJECT_NAME, Reference};
use crate::conditions::Summary;
use crate::units::Duration;
use crate::workspace::Owner;

/// The longest that a token lasts, unless it opens only previews.
pub const DEFAULT_TTL: std::time::Duration = std::time::Duration::from_mins(10);

/// What is asked for, and the key to seal the answer to. Immutable.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "sandyard.dev",
    version = "v1alpha1",
    kind = "AccessRequest",
    doc = "Asks for a token for one Workspace, or for a GoldenImage's build log. The operator answers in status, and removes it when it expires.",
    namespaced,
    status = "AccessRequestStatus",
    category = "sandyard",
    printcolumn(name = "Workspace", type_ = "string", json_path = ".spec.workspaceRef.name"),
    printcolumn(name = "Scopes", type_ = "string", json_path = ".spec.scopes"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("self == oldSelf").message("is immutable; make another request"),
    validation = Rule::new("has(self.workspaceRef) != has(self.goldenImageRef)")
        .message("set exactly one of workspaceRef and goldenImageRef"),
    validation = Rule::new("self.scopes.all(scope, (scope == 'log') == has(self.goldenImageRef))")
        .field_path(".scopes").message("log is for a GoldenImage, which has no other scope"),
    validation = Rule::new("!has(self.goldenImageRef) || !(has(self.asOwner) || has(self.wake))")
        .message("asOwner and wake are for a Workspace"),
    validation = Rule::new(
        "!has(self.ttl) || (self.scopes.all(scope, scope.startsWith('preview:')) \
         ? (self.ttl.contains('d') ? self.ttl.matches('^[1-7]d$') : duration(self.ttl) <= duration('168h')) \
         : !self.ttl.contains('d') && duration(self.ttl) <= duration('10m'))"
    ).field_path(".ttl").message("is at most 10m, or 7d if every scope is a preview")
)]
pub struct AccessRequestSpec {
    /// The Workspace, in this namespace.
    pub workspace_ref: Option<WorkspaceReference>,
    /// In its place, a GoldenImage whose builds are to be followed. The caller needs the verb `get`
    /// on its `goldenimages/log`, and finds the addresses of its VMs in its status.
    pub golden_image_ref: Option<Reference>,
    /// An X25519 public key made for this request alone, in base64. The answer is sealed to it.
    #[schemars(length(max = 46), pattern(r"^[A-Za-z0-9+/]{43}=\s*$"))]
    pub public_key: String,
    /// What the token opens: `exec`, `files`, `terminal`, `tunnel` or `preview:SERVICE`. SSH needs the first four.
    /// For a GoldenImage, `log`.
    #[schemars(
        length(min = 1, max = 16),
        inner(
            length(max = 71),
            pattern(r"^(exec|files|terminal|tunnel|log|preview:[a-z0-9]([-a-z0-9]*[a-z0-9])?)$")
        )
    )]
    pub scopes: Vec<String>,
    /// How long the token lasts: `10m` by default and at most, or up to `7d` if every scope is a preview.
    pub ttl: Option<Duration>,
    /// Start a sleeping Workspace, and answer once it is up. Otherwise nothing is woken.
    pub wake: Option<bool>,
    /// Ask as one of the Workspace's `owners`: the caller's own user name, or one of their groups.
    /// Without it, the caller needs the verb `connect` on the Workspace.
    pub as_owner: Option<Owner>,
}

impl AccessRequestSpec {
    /// The Workspace's name, unless the request is for a GoldenImage.
    pub fn workspace(&self) -> Option<&str> {
        Some(&self.workspace_ref.as_ref()?.name)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkspaceReference {
    /// The Workspace's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
    /// If set, a Workspace of that name with another UID is refused.
    #[schemars(length(max = 64))]
    pub uid: Option<String>,
}

/// The answer. `Ready` means granted and `Stalled` means refused, and both are final.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessRequestStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// The Workspace to which the request was admitted. It is never answered for another.
    pub workspace_uid: Option<String>,
    /// Where the agent serves `/.sandyard/`. At some vendors a sleeping VM has no address.
    pub url: Option<String>,
    /// Whether the VM was running, and its agent answering, when the request was granted.
    pub running: Option<bool>,
    /// A libsodium sealed box, in base64, that holds `{url, token, links, expiresAt}` as JSON.
    pub sealed: Option<String>,
    /// When the token expires.
    pub expires_at: Option<Timestamp>,
}
