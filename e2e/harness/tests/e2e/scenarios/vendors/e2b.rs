//! What is peculiar to E2B.

use std::time::Duration;

use anyhow::Result;
use sandyard_api::{Reason, Workspace};
use sandyard_e2e::{eventually, http};
use sandyard_sim::Op;
use serde_json::json;

use crate::scenarios::world::{World, message};

on!(vendor e2b [
    a_vm_that_the_list_omits_is_not_lost,
    on_a_plan_of_one_hour_a_workspace_outlives_its_lease,
    a_size_that_is_not_the_templates_leaves_nothing,
]);

async fn a_vm_that_the_list_omits_is_not_lost(world: &World) -> Result<()> {
    let sim = world.site.sim();
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;

    // Someone takes a snapshot by hand, which outlasts the test.
    sim.switch(|switches| switches.stop_delay = Duration::from_hours(1)).await?;
    let snapshot = http()?.post(format!("{}/sandboxes/{vm}/snapshots", sim.url()));
    tokio::spawn(snapshot.header("x-api-key", "key").json(&json!({"name": "mine"})).send());
    let is_omitted = async || Ok(world.site.vms().await?.is_empty().then_some(()));
    eventually("the list to omit it", is_omitted).await?;

    world.let_it_look().await?;
    let status = world.get::<Workspace>("alice").await?.status.unwrap();
    assert_eq!((status.summary.reason(), status.vm_id), (Some(Reason::Running), Some(vm)));
    assert_eq!(sim.vms().await?.len(), 1);
    Ok(())
}

async fn on_a_plan_of_one_hour_a_workspace_outlives_its_lease(world: &World) -> Result<()> {
    let (sim, hour) = (world.site.sim(), Duration::from_hours(1));
    sim.switch(|switches| switches.session_cap = hour).await?;
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    world.sh("alice", "echo unpushed > file").await?;

    sim.age(&vm, hour).await?;
    let has_booted = async || Ok((world.view(&vm).await?.boots == 2).then_some(()));
    eventually("a second boot", has_booted).await?;
    assert!(world.calls().await?.contains(&Op::Resume));
    let answer = async || Ok(world.sh("alice", "cat file").await.ok());
    assert_eq!(eventually("the file", answer).await?, "unpushed");
    Ok(())
}

async fn a_size_that_is_not_the_templates_leaves_nothing(world: &World) -> Result<()> {
    world.image_environment("resources: {cpu: 4}").await?;
    world.workspace("alice", "").await?;
    let refused = world.reason::<Workspace>("alice", Reason::Unsupported).await?;
    assert!(message(&refused.summary).contains("cpu 1 with memory 2048Mi"), "{refused:?}");
    world.site.emptied().await
}
