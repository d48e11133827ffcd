//! Applying unchanged YAML changes nothing, so a GitOps tool never sees drift.

use std::fs;

use anyhow::{Context, Result};
use sandyard_e2e::{source_file, source_path};

use super::manifests::Manifests;
use crate::scenarios::world::World;

scenarios! {
    light => [no_example_drifts, no_spelling_drifts, the_crds_and_policies_do_not_drift],
}

async fn converges_and_stays(world: &World, yaml: &str) -> Result<()> {
    let manifests = Manifests::new(world, serde_saphyr::from_multiple(yaml)?).await?;
    manifests.converge().await?;
    manifests.assert_no_drift().await?;
    manifests.delete().await
}

async fn no_example_drifts(world: &World) -> Result<()> {
    let mut examples = Vec::new();
    for entry in fs::read_dir(source_path("docs/examples"))? {
        examples.extend(Some(entry?.path()).filter(|it| it.extension() == Some("yaml".as_ref())));
    }
    assert!(examples.iter().any(|path| path.ends_with("quickstart.yaml")));
    for path in examples {
        let yaml = fs::read_to_string(&path)?;
        converges_and_stays(world, &yaml).await.with_context(|| path.display().to_string())?;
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
