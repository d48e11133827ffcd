//! Taking a Provider out of service, and bringing it back.

use std::time::Duration;

use anyhow::Result;
use sandyard_api::environment::EnvironmentPhase;
use sandyard_api::golden::GoldenPhase;
use sandyard_api::workspace::WorkspacePhase as Phase;
use sandyard_api::{Environment, GoldenImage, Provider, Reason, Workspace};
use sandyard_e2e::programs::simulator;
use sandyard_providers::State;
use sandyard_sim::{Effect, Fault};
use serde_json::json;

use super::providers::sibling;
use super::world::{World, message};

scenarios! {
    with_snapshots => [retiring_stops_everything_and_reviving_brings_it_back],
    light => [
        retiring_fails_workspaces_moves_image_environments_and_makes_no_more_calls,
        deleting_a_provider_retires_the_survivors_and_its_account_revives_them,
        a_vendor_that_is_gone_can_be_retired,
    ],
}

async fn retire(world: &World, spec: serde_json::Value) -> Result<String> {
    world.edit::<Provider>(world.provider(), spec).await?;
    Ok(message(&world.reason::<Provider>(world.provider(), Reason::Retired).await?.summary))
}

async fn assert_removed(world: &World, workspace: &str) -> Result<()> {
    let status = world.reason::<Workspace>(workspace, Reason::ProviderRemoved).await?;
    assert_eq!((status.phase, status.url), (Some(Phase::Failed), None));
    Ok(())
}

async fn retiring_stops_everything_and_reviving_brings_it_back(world: &World) -> Result<()> {
    world.golden("true", "", "").await?;
    world.golden_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    world.sh("alice", "echo unpushed > notes").await?;

    retire(world, json!({"state": "Retired"})).await?;
    assert_removed(world, "alice").await?;
    world.site.vm_in_state(&vm, State::Stopped).await?;
    assert_eq!(
        world.reason::<GoldenImage>("web", Reason::ProviderRemoved).await?.phase,
        Some(GoldenPhase::Archived)
    );
    assert_eq!(
        world.reason::<Environment>("dev", Reason::ProviderRemoved).await?.phase,
        Some(EnvironmentPhase::Archived)
    );
    world.workspace("late", "").await?;
    assert_removed(world, "late").await?;

    world.edit::<Provider>(world.provider(), json!({"state": "Active"})).await?;
    assert_eq!(world.sh("alice", "cat notes").await?, "unpushed");
    assert_eq!(world.ready::<Workspace>("late").await?.revision, Some(1));
    assert_eq!(world.ready::<GoldenImage>("web").await?.latest_revision, Some(1));
    Ok(())
}

async fn retiring_fails_workspaces_moves_image_environments_and_makes_no_more_calls(
    world: &World,
) -> Result<()> {
    let (old, new) = (world.site.sim(), simulator("vercel", &["--light"])?);
    let successor = sibling(world, "next", json!({"endpoint": new.url()})).await?;
    world.image_environment("").await?;
    world.ready_workspace("ready", "").await?;
    old.switch(|switches| switches.create_delay = Duration::from_secs(4)).await?;
    world.workspace("provisioning", "").await?;
    world.reason::<Workspace>("provisioning", Reason::Provisioning).await?;

    retire(world, json!({"state": "Retired", "successorRef": {"name": successor}})).await?;
    assert_removed(world, "ready").await?;
    assert_removed(world, "provisioning").await?;
    for vm in old.vms().await? {
        world.site.vm_in_state(&vm.name, State::Stopped).await?;
    }

    old.clear_calls().await?;
    world.delete::<Workspace>("ready").await?;
    world.delete::<Provider>(world.provider()).await?;
    world.delete::<Workspace>("provisioning").await?;
    world.ready_workspace("new", "").await?;
    assert_eq!(world.ready::<Environment>("dev").await?.provider, Some(successor));
    assert_eq!(
        (old.calls().await?, old.vms().await?.len(), new.vms().await?.len()),
        (vec![], 2, 1)
    );
    Ok(())
}

async fn deleting_a_provider_retires_the_survivors_and_its_account_revives_them(
    world: &World,
) -> Result<()> {
    world.image_environment("").await?;
    let survivor = world.ready_workspace("survivor", "").await?;
    world.ready_workspace("leaving", "").await?;
    world.begin_deleting::<Provider>(world.provider()).await?;
    world.reason::<Provider>(world.provider(), Reason::Deleting).await?;
    world.delete::<Workspace>("leaving").await?;
    world.gone::<Provider>(world.provider()).await?;
    assert_removed(world, "survivor").await?;
    world.site.vm_in_state(&survivor, State::Stopped).await?;
    assert_eq!(world.site.vms().await?.len(), 1);
    assert_eq!(
        world.reason::<Environment>("dev", Reason::ProviderRemoved).await?.phase,
        Some(EnvironmentPhase::Archived)
    );

    let renamed = sibling(world, "again", json!({})).await?;
    let revived = world.ready::<Workspace>("survivor").await?;
    assert_eq!((revived.vm_id, revived.provider), (Some(survivor), Some(renamed)));
    Ok(())
}

async fn a_vendor_that_is_gone_can_be_retired(world: &World) -> Result<()> {
    world.image_environment("").await?;
    world.ready_workspace("alice", "").await?;
    world
        .site
        .sim()
        .fault(Fault { op: None, skip: 0, times: None, effect: Effect::Html(502) })
        .await?;
    world.begin_deleting::<Workspace>("alice").await?;
    world.reason::<Workspace>("alice", Reason::ProviderUnavailable).await?;
    assert!(retire(world, json!({"state": "Retired"})).await?.contains("may still run"));
    world.gone::<Workspace>("alice").await
}
