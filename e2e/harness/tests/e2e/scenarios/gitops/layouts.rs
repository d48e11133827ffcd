//! The repository layouts for Flux and Argo CD.

use anyhow::{Context, Result};
use sandyard_providers::State;

use super::manifests::{Manifests, kustomize};
use crate::scenarios::world::World;

scenarios! {
    light => [the_flux_layout_converges_and_guards_files, the_argocd_layout_converges_and_guards_files],
}

async fn the_flux_layout_converges_and_guards_files(world: &World) -> Result<()> {
    let guard = ("kustomize.toolkit.fluxcd.io/prune", "disabled");
    converges_and_guards_files(world, "docs/examples/flux", "/spec/path", guard).await
}

async fn the_argocd_layout_converges_and_guards_files(world: &World) -> Result<()> {
    let guard = ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false");
    converges_and_guards_files(world, "docs/examples/argocd", "/spec/source/path", guard).await
}

/// `path_field` is where the tool's own objects name a folder to sync.
async fn converges_and_guards_files(
    world: &World,
    root: &str,
    path_field: &str,
    (annotation, guard): (&str, &str),
) -> Result<()> {
    let mut documents = Vec::new();
    for sync in kustomize(&format!("{root}/cluster")).await? {
        if let Some(path) = sync.pointer(path_field) {
            let path = path.as_str().context("a path is text")?;
            documents.extend(kustomize(&format!("{root}/{path}")).await?);
        }
    }
    let guarded = documents.iter().filter(|it| it["metadata"]["annotations"][annotation] == guard);
    assert_eq!(guarded.map(|it| &it["kind"]).collect::<Vec<_>>(), ["Namespace", "Workspace"]);

    documents.retain(|document| document["apiVersion"] == "sandyard.dev/v1alpha1");
    let manifests = Manifests::new(world, documents).await?;
    manifests.converge().await?;
    manifests.assert_no_drift().await?;

    // As when someone deletes the namespace, which no annotation prevents.
    let vm = world.vm_of("alice").await?;
    manifests.delete().await?;
    world.site.vm_in_state(&vm, State::Stopped).await?;
    manifests.converge().await?;
    assert_eq!(world.vm_of("alice").await?, vm);
    Ok(())
}
