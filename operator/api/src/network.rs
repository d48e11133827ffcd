//! What a vendor's firewall lets out of a VM, and the keys that it adds on the way.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::provider::SecretKeyReference;

/// The Provider's condition that says whether its brokered credentials can be used.
pub const KEYS_USABLE: &str = "KeysUsable";

/// Stands for the key in a [`BrokeredCredential::format`].
pub const KEY_MARK: &str = "{key}";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Egress {
    /// The only hosts that may be reached, such as `github.com` or `*.npmjs.org`. `[]` means no
    /// network. The repository's host and brokered hosts have to be listed like any other.
    #[schemars(
        length(max = 256),
        inner(
            length(max = 253),
            pattern(r"^(\*\.)?([a-z0-9]([-a-z0-9]*[a-z0-9])?\.)*[a-z]([-a-z0-9]*[a-z0-9])?$")
        )
    )]
    pub allow: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("has(self.preset) ? ![has(self.host), has(self.header), has(self.format), has(self.envName)].exists(set, set) : has(self.host) && has(self.header)")
        .message("set either preset, or host and header with an optional format and envName"),
    validation = Rule::new("has(self.preset) || has(self.verifyUrl) || !has(self.verify) || !self.verify")
        .field_path(".verifyUrl").message("is needed to verify the key of a custom host")
)]
pub struct BrokeredCredential {
    /// Sets the host, the header and the variable for a well-known API.
    pub preset: Option<Preset>,
    /// The host whose HTTPS requests get the key.
    #[schemars(
        length(max = 253),
        pattern(r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?\.)*[a-z]([-a-z0-9]*[a-z0-9])?$")
    )]
    pub host: Option<String>,
    /// The header that carries it, such as `Authorization`.
    #[schemars(length(max = 128), pattern(r"^[-_a-zA-Z0-9]+$"))]
    pub header: Option<String>,
    /// The header's value, such as `Bearer {key}`. The bare key if unset.
    #[schemars(length(max = 256), pattern(r"^[ -~]*$"))]
    #[x_kube(validation = Rule::new("self.contains('{key}')").message("must have {key} where the key goes"))]
    pub format: Option<String>,
    /// A variable that holds a placeholder in each Workspace. The firewall then replaces only that
    /// placeholder, and a Workspace that sets the variable itself gets no brokered key.
    #[schemars(length(max = 253), pattern(r"^[_a-zA-Z][_a-zA-Z0-9]*$"))]
    pub env_name: Option<String>,
    /// The key, in a Secret in the operator's namespace.
    pub secret_ref: SecretKeyReference,
    /// Try each new key once from the operator, and report a rejection in the condition `KeysUsable`.
    pub verify: Option<bool>,
    /// What to `GET` for that. A preset's list of models if unset.
    #[schemars(
        length(max = 2048),
        pattern(r"^https://[^\s@]+$|^http://127\.0\.0\.1(:[0-9]+)?/\S*$")
    )]
    pub verify_url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Preset {
    Anthropic,
    OpenAI,
}
