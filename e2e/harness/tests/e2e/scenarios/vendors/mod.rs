//! The same YAML at every vendor. What is peculiar to one is in a file of its own.

mod blaxel;
mod boxcompute;
mod e2b;
mod runtime;

use std::time::Duration;

use anyhow::Result;
use sandyard_api::{Provider, Reason, Workspace};
use sandyard_e2e::eventually;
use sandyard_providers::State;
use sandyard_sim::{Effect, Fault, Op};
use serde_json::json;

use super::plugin::laptop::Laptop;
use super::world::World;

scenarios! {
    everywhere => [the_barest_environment_gives_a_shell],
    hosted => [
        retirement_stops_a_workspace_and_keeps_its_files,
        a_create_that_lands_late_leaves_one_vm,
        no_trouble_at_the_vendor_counts_as_absence,
        settled_workspaces_cost_only_lists,
    ],
}

async fn the_barest_environment_gives_a_shell(world: &World) -> Result<()> {
    world.environment("").await?;
    world.put::<Workspace>("alice", "environmentRef: {name: dev}").await?;
    world.ready::<Workspace>("alice").await?;
    let shell = Laptop::new(world)?.run("echo 'exit $((6*7))' | $S shell alice").await?;
    assert_eq!(shell.status.code(), Some(42), "{shell:?}");
    world.delete::<Workspace>("alice").await?;
    world.site.emptied().await
}

async fn retirement_stops_a_workspace_and_keeps_its_files(world: &World) -> Result<()> {
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    world.sh("alice", "echo unpushed > file").await?;
    world.edit::<Provider>(world.provider(), json!({"state": "Retired"})).await?;
    world.reason::<Workspace>("alice", Reason::ProviderRemoved).await?;
    world.site.vm_in_state(&vm, State::Stopped).await?;
    world.edit::<Provider>(world.provider(), json!({"state": "Active"})).await?;
    assert_eq!(world.sh("alice", "cat file").await?, "unpushed");
    Ok(())
}

async fn a_create_that_lands_late_leaves_one_vm(world: &World) -> Result<()> {
    let late = Duration::from_secs(3);
    world.site.sim().fault(Fault::once(Op::Create, Effect::LandLate(late))).await?;
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    world.sh("alice", "echo unpushed > file").await?;
    tokio::time::sleep(late).await;
    world.let_it_look().await?;
    eventually("one VM", async || Ok((world.site.vms().await?.len() == 1).then_some(()))).await?;
    assert_eq!(
        (world.vm_of("alice").await?, &*world.sh("alice", "cat file").await?),
        (vm, "unpushed")
    );
    Ok(())
}

async fn no_trouble_at_the_vendor_counts_as_absence(world: &World) -> Result<()> {
    let (sim, status) =
        (world.site.sim(), |status, retry_after| Effect::Status { status, retry_after });
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    for (attempt, (effect, reason)) in [
        (status(401, None), Reason::Unauthorized),
        (Effect::Html(404), Reason::ProviderUnavailable),
        (status(402, None), Reason::PaymentRequired),
        (Effect::Html(200), Reason::ProviderUnavailable),
        (status(429, Some(1)), Reason::Throttled),
    ]
    .into_iter()
    .enumerate()
    {
        sim.clear_faults().await?;
        sim.fault(Fault { op: None, ..Fault::always(Op::Get, effect) }).await?;
        // An edit makes it look at its VM.
        world.workspace("alice", &format!("env: [{{name: ATTEMPT, value: '{attempt}'}}]")).await?;
        world.reason::<Workspace>("alice", reason).await?;
    }
    sim.clear_faults().await?;
    world.ready::<Provider>(world.provider()).await?;
    assert_eq!(world.vm_of("alice").await?, vm);
    Ok(())
}

/// So observing keeps no VM awake, and wakes none.
async fn settled_workspaces_cost_only_lists(world: &World) -> Result<()> {
    world.site.sim().switch(|switches| switches.page_size = Some(1)).await?;
    world.image_environment("").await?;
    tokio::try_join!(world.ready_workspace("alice", ""), world.ready_workspace("bob", ""))?;
    world.power("bob", "Stopped").await?;
    world.let_it_look().await?;
    world.site.sim().clear_calls().await?;
    world.let_it_look().await?;
    world.let_it_look().await?;
    assert_eq!(world.calls().await?, []);
    world.reason::<Workspace>("bob", Reason::Stopped).await.map(drop)
}
