//! `env` and `envFrom`, in the shape that they have in a Pod.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{DATA_KEY, OBJECT_NAME};

const VARIABLE_NAME: &str = r"^[-._a-zA-Z][-._a-zA-Z0-9]*$";

/// One environment variable.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!(has(self.value) && has(self.valueFrom))").message("set value or valueFrom, not both"))]
pub struct EnvVar {
    /// The variable's name.
    #[schemars(length(max = 253), pattern(VARIABLE_NAME))]
    pub name: String,
    /// Its value, taken literally: `$(NAME)` is not expanded.
    #[schemars(length(max = 65536))]
    pub value: Option<String>,
    /// Where to read the value.
    pub value_from: Option<ValueSource>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.secretKeyRef) != has(self.configMapKeyRef)")
    .message("set exactly one of secretKeyRef and configMapKeyRef"))]
pub struct ValueSource {
    /// A key of a Secret in this namespace.
    pub secret_key_ref: Option<KeySelector>,
    /// A key of a ConfigMap in this namespace.
    pub config_map_key_ref: Option<KeySelector>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeySelector {
    /// The object's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
    /// The key to read.
    #[schemars(length(max = 253), pattern(DATA_KEY))]
    pub key: String,
    /// Leave the variable out, rather than wait, if the object or the key is missing.
    pub optional: Option<bool>,
}

/// A variable for each key of a Secret or ConfigMap.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.secretRef) != has(self.configMapRef)")
    .message("set exactly one of secretRef and configMapRef"))]
pub struct EnvFrom {
    /// Put in front of each key.
    #[schemars(length(max = 63), pattern(VARIABLE_NAME))]
    pub prefix: Option<String>,
    /// A Secret in this namespace.
    pub secret_ref: Option<ObjectSelector>,
    /// A ConfigMap in this namespace.
    pub config_map_ref: Option<ObjectSelector>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectSelector {
    /// The object's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
    /// Go on without it, rather than wait, if the object is missing.
    pub optional: Option<bool>,
}
