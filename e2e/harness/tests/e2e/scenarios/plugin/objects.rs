//! Creating Workspaces, owning them, and learning what is wrong with them.

use anyhow::Result;
use sandyard_api::{GoldenImage, Reason, Workspace};
use serde_json::json;

use super::laptop::Laptop;
use crate::scenarios::world::World;

scenarios! {
    vercel => [whoever_creates_a_workspace_gets_in, why_finds_the_cause],
}

/// Lets the group `devs` do what a developer needs, and nothing to goldens or Providers.
const DEVELOPERS: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: developer}
rules:
- {apiGroups: [sandyard.dev], resources: [workspaces, environments], verbs: [get, list, watch]}
- {apiGroups: [sandyard.dev], resources: [workspaces], verbs: [create]}
- {apiGroups: [sandyard.dev], resources: [accessrequests], verbs: [create, get, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: developers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: developer}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: devs}]
";

pub async fn developer(world: &World, name: &str) -> Result<Laptop> {
    world.apply(DEVELOPERS).await?;
    let laptop = Laptop::of(world, name)?;
    laptop
        .sh("until kubectl auth can-i -q create workspaces.sandyard.dev; do sleep 0.1; done")
        .await?;
    Ok(laptop)
}

async fn whoever_creates_a_workspace_gets_in(world: &World) -> Result<()> {
    let (alice, bob) = (developer(world, "alice").await?, Laptop::of(world, "bob")?);
    alice.refused("$S create mine", "There is no Environment").await?;
    let slow = "onBoot: [{name: slow, run: sleep 2}]";
    world.image_environment(&format!("{}\n{slow}", world.repository())).await?;
    alice.refused("$S create mine -e prod", "Choose from: dev").await?;

    alice.sh("$S create ours --environment dev --owner-group devs --no-wait").await?;
    let created = alice.run("$S create mine --ref feature --power Running").await?;
    assert_eq!(created.stdout, b"workspace/mine created\n", "{created:?}");
    assert!(!created.stderr.is_empty(), "a long wait shows progress");
    let owners = world.get::<Workspace>("mine").await?.spec.owners;
    assert_eq!(json!(owners), json!([{"kind": "User", "name": "alice"}]));
    alice.refused("$S create mine", "already exists").await?;

    assert_eq!(alice.sh("$S exec mine -- cat README").await?, "feature");
    assert_eq!(bob.sh("$S exec ours -- cat README").await?, "main");
    bob.refused("$S exec mine -- true", "bob is not among the owners").await?;
    alice.refused("$S exec -n default mine -- true", "forbidden").await?;
    alice.refused("$S exec --context none mine -- true", "Cannot use the kubeconfig").await?;

    assert_eq!(alice.sh("kubectl __complete sandyard exec m").await?, "mine\n:4");
    assert_eq!(alice.sh("kubectl __complete sandyard po").await?, "port-forward\n:4");
    alice.sh("$S completion bash >script; bash -n script; grep -q port-forward script").await?;
    Ok(())
}

async fn why_finds_the_cause(world: &World) -> Result<()> {
    let (admin, alice) = (Laptop::new(world)?, developer(world, "alice").await?);
    world.golden("echo no such package; exit 3", "", "").await?;
    world.golden_environment("").await?;
    world.reason::<GoldenImage>("web", Reason::StepFailed).await?;
    alice.refused("$S create mine", "See `kubectl sandyard why mine`").await?;

    let told = admin.sh("$S why mine").await?;
    assert!(told.contains("GoldenImage/web is in the way"), "{told}");
    assert!(told.contains("\n  no such package"), "{told}");

    let report = alice.json("$S why mine -o json").await?;
    let states: Vec<_> = (0..4).map(|index| &report["chain"][index]["state"]).collect();
    assert_eq!(states, ["GoldenImageFailed", "GoldenImageFailed", "Forbidden", "Forbidden"]);
    Ok(())
}
