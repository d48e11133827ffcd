//! Parts of a spec that several kinds share.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::units::Quantity;

pub(crate) const OBJECT_NAME: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
pub(crate) const DATA_KEY: &str = r"^[-._a-zA-Z0-9]+$";
pub(crate) const IMAGE: &str = r"^[a-zA-Z0-9][-a-zA-Z0-9._/:@]*$";

/// A vendor's name for a region, such as `sfo1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Region(#[schemars(length(max = 32), pattern(DATA_KEY))] pub String);

/// Another object, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// The object's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
}

/// The size of a VM. A size that the vendor cannot give is refused, never rounded.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
pub struct Resources {
    /// CPUs, such as `8` or `500m`.
    #[x_kube(validation = Rule::new("!isQuantity(string(self)) || quantity(string(self)).compareTo(quantity('10m')) >= 0")
        .message("must be at least 10m"))]
    pub cpu: Option<Quantity>,
    /// Memory, such as `16Gi`.
    #[x_kube(validation = Rule::new("!isQuantity(string(self)) || quantity(string(self)).compareTo(quantity('16Mi')) >= 0")
        .message("must be at least 16Mi; a number without a unit means bytes"))]
    pub memory: Option<Quantity>,
}

/// A git repository, checked out into `/workspace`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    /// An `https://`, `ssh://` or `user@host:path` address, or any other that the VM's git can reach.
    #[schemars(length(min = 1, max = 2048), pattern(r"^[^-\s]\S*$"))]
    #[x_kube(validation = Rule::new("!self.matches('^(https?://[^/]*|[a-z+]+://[^/]*:[^/]*)@')")
        .message("must not hold credentials, which would be saved on the VM's disk; use secretRef"))]
    pub url: String,
    /// A branch, tag or full commit id. The repository's default branch if unset.
    #[serde(rename = "ref")]
    pub reference: Option<GitRef>,
    /// A Secret in this namespace. For HTTPS it holds `token`, or `username` and `password`; for
    /// SSH, `identity` and `known_hosts`. It is used for the checkout alone and never put on a disk.
    pub secret_ref: Option<Reference>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitRef(
    #[schemars(length(max = 255), pattern(r"^[^-+\s~^:?*\[\\][^\s~^:?*\[\\]*$"))] pub String,
);

/// A shell script, run in `/workspace`. It stops at the first command that fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// Names the step in status and logs.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// The script. It runs in bash, or in sh where the image has no bash.
    #[schemars(length(min = 1, max = 65536))]
    pub run: String,
}
