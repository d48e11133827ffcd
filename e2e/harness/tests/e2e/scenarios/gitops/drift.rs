//! Applying unchanged YAML changes nothing, so a GitOps tool never sees drift.

use anyhow::{Context, Result};
use sandyard_e2e::source_file;
use serde_json::json;

use super::manifests::Manifests;
use crate::scenarios::world::World;

scenarios! {
    light => [the_main_examples_do_not_drift, no_spelling_drifts, the_crds_and_policies_do_not_drift],
}

/// A default would show in the stored object and not in git. This holds for the fields that no
/// manifest here sets, too.
#[test]
fn no_schema_fills_in_a_spec() {
    for crd in sandyard_api::crds() {
        let schema = json!(crd.spec.versions[0].schema);
        let spec = &schema["openAPIV3Schema"]["properties"]["spec"];
        assert!(spec.is_object());
        assert!(!spec.to_string().contains(r#""default":"#), "{}", crd.spec.names.kind);
    }
}

async fn converges_and_stays(world: &World, yaml: &str) -> Result<()> {
    let manifests = Manifests::new(world, serde_saphyr::from_multiple(yaml)?).await?;
    manifests.converge().await?;
    manifests.assert_no_drift().await?;
    manifests.delete().await
}

async fn the_main_examples_do_not_drift(world: &World) -> Result<()> {
    for example in ["quickstart", "node-app"] {
        let yaml = source_file(&format!("docs/examples/{example}.yaml"))?;
        converges_and_stays(world, &yaml).await.context(example)?;
    }
    Ok(())
}

async fn no_spelling_drifts(world: &World) -> Result<()> {
    converges_and_stays(world, include_str!("spellings.yaml")).await
}

async fn the_crds_and_policies_do_not_drift(world: &World) -> Result<()> {
    let manifests = source_file("crds/sandyard.yaml")?;
    let diff = world.stack.cluster.kubectl(&["diff", "--server-side", "-f", "-"], &manifests);
    assert_eq!(diff.await?, "");
    Ok(())
}
