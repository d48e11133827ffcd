//! Sandyard's kinds. The doc comments on their fields are what `kubectl explain` shows.

#![expect(
    clippy::duplicated_attributes,
    reason = "it takes two printer columns of one type for a repeat"
)]

pub mod access;
pub mod common;
pub mod conditions;
pub mod environment;
pub mod golden;
pub mod network;
pub mod policies;
pub mod provider;
mod reason;
pub mod record;
pub mod units;
pub mod variables;
pub mod vendors;
pub mod workspace;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON,
};
use kube::CustomResourceExt;

pub use access::AccessRequest;
pub use environment::Environment;
pub use golden::GoldenImage;
pub use provider::Provider;
pub use reason::{Health, Reason};
pub use workspace::Workspace;

pub const FINALIZER: &str = "sandyard.dev/finalizer";

/// One-off actions. Each takes any new value, and status echoes the last one handled.
pub mod annotations {
    /// Try a failed Workspace or GoldenImage again now.
    pub const RETRY: &str = "sandyard.dev/retry";
    /// Stop a Workspace's VM and boot it again.
    pub const RESTART: &str = "sandyard.dev/restart";
    /// Build a GoldenImage's next revision although its spec has not changed.
    pub const REBUILD: &str = "sandyard.dev/rebuild";
    /// Let a deletion finish even if a VM cannot be deleted. It is not echoed.
    pub const ABANDON: &str = "sandyard.dev/abandon";
    /// On the Secret that holds the signing key: sign with a new key from now on.
    pub const ROTATE: &str = "sandyard.dev/rotate";
}

pub fn crds() -> Vec<CustomResourceDefinition> {
    [
        Provider::crd(),
        GoldenImage::crd(),
        Environment::crd(),
        Workspace::crd(),
        AccessRequest::crd(),
    ]
    .map(with_default_status)
    .into()
}

/// `observedGeneration` gets its default of -1 only inside a status that exists. Without it, kstatus
/// takes an object that the operator has never seen for a finished one.
fn with_default_status(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let schemas =
        crd.spec.versions.iter_mut().filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut());
    for status in schemas.filter_map(|schema| schema.properties.as_mut()?.get_mut("status")) {
        status.default = Some(JSON(serde_json::json!({})));
    }
    crd
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        JSONSchemaProps, JSONSchemaPropsOrArray,
    };

    fn undocumented(path: &str, schema: &JSONSchemaProps, found: &mut Vec<String>) {
        if let Some(JSONSchemaPropsOrArray::Schema(item)) = &schema.items {
            undocumented(path, item, found);
        }
        for (name, field) in schema.properties.iter().flatten() {
            let path = format!("{path}.{name}");
            if field.description.is_none() {
                found.push(path.clone());
            }
            undocumented(&path, field, found);
        }
    }

    #[test]
    fn every_field_is_explained() {
        let mut found = Vec::new();
        for crd in super::crds() {
            let schema =
                crd.spec.versions[0].schema.as_ref().unwrap().open_api_v3_schema.as_ref().unwrap();
            for part in ["spec", "status"] {
                let path = format!("{}.{part}", crd.spec.names.kind);
                undocumented(&path, &schema.properties.as_ref().unwrap()[part], &mut found);
            }
        }
        assert_eq!(found, Vec::<String>::new());
    }
}
