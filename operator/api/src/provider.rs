use std::collections::BTreeMap;
use std::num::NonZeroU32;

use kube::core::{Expression, SelectorExt};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_with::skip_serializing_none;

use crate::common::{DATA_KEY, IMAGE, OBJECT_NAME, Reference};
use crate::conditions::Summary;
use crate::network::BrokeredCredential;
use crate::vendors::{Blaxel, Docker, NoSettings, Vercel};

/// The fields of the spec of which exactly one is set.
pub const VENDORS: [&str; 6] = ["blaxel", "boxcompute", "docker", "e2b", "runtime", "vercel"];

/// In CEL, whether each is set.
fn vendors_of(spec: &str) -> String {
    format!("[{}]", VENDORS.map(|vendor| format!("has({spec}.{vendor})")).join(", "))
}

/// The key in `images` for an Environment or a build that names no image.
const DEFAULT_IMAGE: &str = "default";

/// The account, who may use it, and whether it is in service.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "sandyard.dev",
    version = "v1alpha1",
    kind = "Provider",
    doc = "One account at a vendor of sandbox VMs, owned by the platform team.",
    status = "ProviderStatus",
    shortname = "sprov",
    category = "sandyard",
    validation = Rule::new("!has(self.spec.successorRef) || self.spec.successorRef.name != self.metadata.name")
        .field_path(".spec.successorRef").message("a Provider cannot succeed itself"),
    printcolumn(name = "Account", type_ = "string", json_path = ".status.account"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "VMs", type_ = "integer", json_path = ".status.vms.total"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.vms.running"),
    printcolumn(name = "Orphans", type_ = "integer", json_path = ".status.vms.orphans"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message")
)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new(format!("{}.exists_one(set, set)", vendors_of("self")))
        .message(format!("set exactly one vendor: {}", VENDORS.join(", ")).as_str()),
    validation = Rule::new(format!("{} == {}", vendors_of("self"), vendors_of("oldSelf")))
        .message("the vendor is immutable; make another Provider"),
    validation = Rule::new("has(self.docker) != has(self.credentialsSecretRef)")
        .field_path(".credentialsSecretRef").message("is required for a hosted vendor, and docker takes none"),
    validation = Rule::new("!has(self.endpoint) || self.endpoint.matches(has(self.docker) ? '^unix:///.' : '^https?://.')")
        .field_path(".endpoint").message("must be a unix:// socket for docker, and an https:// address for a hosted vendor")
)]
pub struct ProviderSpec {
    /// Tells this cluster's VMs from another's in the same account, such as `prod-eu`. A cluster
    /// rebuilt with the same id takes its VMs back. Immutable.
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("is immutable"))]
    pub installation_id: String,
    /// Run VMs at Blaxel.
    pub blaxel: Option<Blaxel>,
    /// Run VMs at BoxCompute. The key tells the account.
    pub boxcompute: Option<NoSettings>,
    /// Run VMs as containers on a Docker engine on the operator's own host.
    pub docker: Option<Docker>,
    /// Run VMs at E2B. The key tells the team.
    pub e2b: Option<NoSettings>,
    /// Run VMs at Runtime Cloud. The key tells the project.
    pub runtime: Option<NoSettings>,
    /// Run VMs at Vercel Sandbox.
    pub vercel: Option<Vercel>,
    /// The vendor's API, if not at its usual address. For Docker, `unix:///path/to/docker.sock`.
    #[schemars(length(max = 2048))]
    pub endpoint: Option<String>,
    /// The account's API key, in a Secret in the operator's namespace.
    pub credentials_secret_ref: Option<SecretKeyReference>,
    /// The namespaces that may use this account. `{}` means all of them.
    pub namespace_selector: NamespaceSelector,
    /// Portable image names, each with this vendor's reference for it. Any other name is used as it
    /// is. `default` takes the place of the vendor's own image.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    pub images: BTreeMap<String, Image>,
    /// Keys that the vendor's firewall adds to Workspaces' requests. They never enter a VM.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub brokered_credentials: Vec<BrokeredCredential>,
    /// Limits for the whole account.
    pub limits: Option<Limits>,
    /// Use the account although its plan deletes VMs, files and all, after a time. Each Workspace
    /// shows its date.
    pub accept_forced_expiry: Option<bool>,
    /// `Retired` stops the account's VMs, fails its Workspaces and makes no further call to the
    /// vendor. It destroys nothing, and going back to `Active`, the default, revives them.
    pub state: Option<ProviderState>,
    /// The Provider to which image-backed Environments move when this one is retired.
    pub successor_ref: Option<Reference>,
}

impl ProviderSpec {
    /// The vendor's field and its value, such as `{"docker": {}}`.
    pub fn vendor(&self) -> serde_json::Value {
        let spec = json!(self);
        VENDORS.iter().filter_map(|&vendor| Some((vendor, spec.get(vendor)?.clone()))).collect()
    }

    /// `None` stands for the vendor's own image.
    pub fn resolve_image(&self, image: Option<&Image>) -> Option<String> {
        let name = image.map_or(DEFAULT_IMAGE, |image| &image.0);
        self.images.get(name).or(image).map(|image| image.0.clone())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Image(#[schemars(length(max = 255), pattern(IMAGE))] pub String);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyReference {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
    /// The key that holds the value.
    #[schemars(length(max = 253), pattern(DATA_KEY))]
    pub key: String,
}

// A label selector of our own, because the stock schema lets any operator through.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct NamespaceSelector {
    /// Labels that a namespace must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements, all of which must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub match_expressions: Vec<LabelRequirement>,
}

impl NamespaceSelector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|requirement| requirement.expression().matches(labels))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)")
    .field_path(".values").message("In and NotIn need values; Exists and DoesNotExist take none"))]
pub struct LabelRequirement {
    /// The label's key.
    pub key: String,
    /// How the label relates to `values`.
    pub operator: LabelOperator,
    /// The values, for `In` and `NotIn`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl LabelRequirement {
    fn expression(&self) -> Expression {
        let (key, values) = (self.key.clone(), self.values.iter().cloned().collect());
        match self.operator {
            LabelOperator::In => Expression::In(key, values),
            LabelOperator::NotIn => Expression::NotIn(key, values),
            LabelOperator::Exists => Expression::Exists(key),
            LabelOperator::DoesNotExist => Expression::DoesNotExist(key),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// The most calls to the vendor in any minute. Providers for one account share one budget, the
    /// lowest that any of them sets. Unlimited if unset.
    #[schemars(range(min = 10, max = 10_000_000))]
    pub requests_per_minute: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ProviderState {
    Active,
    Retired,
}

/// How the account stands.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// The state in a word, for people.
    pub phase: Option<ProviderPhase>,
    /// The vendor and the account at it.
    pub account: Option<String>,
    /// What the vendor can do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<Capability>,
    /// This installation's VMs in the account, as last listed.
    pub vms: Option<VmCounts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProviderPhase {
    Ready,
    Unavailable,
    Retired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Capability {
    Snapshots,
    Leases,
    StableUrl,
    Regions,
    EgressLists,
    Brokering,
    Previews,
    Pause,
    WakeOnTraffic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VmCounts {
    /// All of them, goldens included.
    pub total: u32,
    /// Those that are not stopped.
    pub running: u32,
    /// Those that no object claims, such as retained ones. They are never deleted unasked.
    pub orphans: u32,
}
