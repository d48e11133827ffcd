//! `power: OnDemand`: sleeping when idle, and waking only when asked.

use std::time::Duration;

use anyhow::Result;
use sandyard_api::workspace::WorkspacePhase as Phase;
use sandyard_api::{Reason, Workspace};
use sandyard_e2e::{eventually, http};
use sandyard_protocol::grant::Grant;
use sandyard_protocol::tasks::TASKS;
use sandyard_providers::State;
use sandyard_sim::Op;
use serde_json::json;

use super::world::World;

scenarios! {
    vercel => [it_sleeps_when_idle_and_wakes_only_when_asked, a_task_keeps_it_awake, a_lease_is_renewed_for_use_and_not_for_idleness],
    docker => [it_sleeps_when_idle_and_wakes_only_when_asked],
}

/// Starts a task that runs until `/workspace/done` exists.
async fn start_task(Grant { url, token, .. }: Grant) -> Result<()> {
    let task = json!({"command": "until test -e done; do sleep 0.1; done"});
    http()?
        .post(format!("{}{TASKS}", url.unwrap()))
        .bearer_auth(token)
        .json(&task)
        .send()
        .await?
        .error_for_status()?;
    Ok(())
}

async fn it_sleeps_when_idle_and_wakes_only_when_asked(world: &World) -> Result<()> {
    world
        .image_environment("idleTimeout: 1s\nonBoot: [{name: count, run: echo boot >> boots.log}]")
        .await?;
    world.put::<Workspace>("alice", "environmentRef: {name: dev}").await?;
    let asleep = world.reason::<Workspace>("alice", Reason::Stopped).await?;
    assert_eq!((asleep.phase, asleep.sleeps_at), (Some(Phase::Stopped), None));
    let vm = asleep.vm_id.unwrap();

    world
        .image_environment("idleTimeout: 1h\nonBoot: [{name: count, run: echo boot >> boots.log}]")
        .await?;
    assert_eq!(world.answer(&world.ask("alice", json!({})).await?).await?.running, Some(false));
    assert_eq!(world.site.vm(&vm).await?.state, State::Stopped);

    let woken = world.answer(&world.ask("alice", json!({"wake": true})).await?).await?;
    let awake = world.reason::<Workspace>("alice", Reason::Running).await?;
    assert_eq!(
        (woken.running, woken.url, awake.sleeps_at.is_some()),
        (Some(true), awake.url, true)
    );
    assert_eq!(world.sh("alice", "cat boots.log").await?, "boot\nboot");

    // Stopped behind its back, it is asleep, and a request that comes before any list still wakes it.
    world.site.vendor.stop(&world.site.vm(&vm).await?).await?;
    world.grant("alice", json!({"wake": true})).await?;
    assert_eq!(world.sh("alice", "wc -l < boots.log").await?, "3");
    Ok(())
}

async fn a_task_keeps_it_awake(world: &World) -> Result<()> {
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "power: OnDemand").await?;
    start_task(world.grant("alice", json!({})).await?).await?;
    world.image_environment("idleTimeout: 1s").await?;
    world.let_it_look().await?;
    world.let_it_look().await?;
    assert_eq!(world.site.vm(&vm).await?.state, State::Running);

    world.sh("alice", "touch done").await?;
    world.reason::<Workspace>("alice", Reason::Stopped).await.map(drop)
}

async fn a_lease_is_renewed_for_use_and_not_for_idleness(world: &World) -> Result<()> {
    let sim = world.site.sim();
    sim.switch(|switches| switches.session_cap = Duration::from_hours(8)).await?;
    world.image_environment("").await?;
    let (idle, busy) = tokio::try_join!(
        world.ready_workspace("idle", "power: OnDemand"),
        world.ready_workspace("busy", "power: OnDemand")
    )?;
    start_task(world.grant("busy", json!({})).await?).await?;
    for vm in [&idle, &busy] {
        sim.age(vm, Duration::from_mins(4 * 60 - 59)).await?;
    }
    let extended = async || {
        anyhow::Ok(
            sim.calls()
                .await?
                .into_iter()
                .filter(|call| call.op == Op::Extend)
                .flat_map(|call| call.vm)
                .collect::<Vec<_>>(),
        )
    };
    eventually("an extension", async || Ok(extended().await?.pop())).await?;
    world.let_it_look().await?;
    assert_eq!(extended().await?, std::slice::from_ref(&busy));

    // At the cap the session ends, and the next wake begins another.
    sim.age(&busy, Duration::from_hours(5)).await?;
    world.reason::<Workspace>("busy", Reason::Stopped).await?;
    world.grant("busy", json!({"wake": true})).await?;
    assert_eq!(world.view(&busy).await?.boots, 2);
    Ok(())
}
