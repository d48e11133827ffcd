//! `power: OnDemand`: sleeping when idle, and waking only when asked.

use std::time::Duration;

use anyhow::Result;
use sandyard_api::workspace::WorkspacePhase as Phase;
use sandyard_api::{Environment, Reason, Workspace};
use sandyard_e2e::{eventually, http};
use sandyard_protocol::grant::Grant;
use sandyard_protocol::routes::HEALTH;
use sandyard_protocol::tasks::TASKS;
use sandyard_providers::State;
use sandyard_sim::Op;
use serde_json::json;

use super::world::{World, message};

scenarios! {
    everywhere => [it_sleeps_when_idle_and_wakes_only_when_asked],
    vercel => [a_task_keeps_it_awake, a_lease_is_renewed_for_use_and_not_for_idleness],
    with_pause => [a_pause_keeps_processes_and_traffic_ends_it_only_if_asked],
    light => [a_way_of_sleeping_that_the_vendor_lacks_is_refused],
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
        .image_environment("idleTimeout: 1s\nsleepMode: Stop\nonBoot: [{name: count, run: echo boot >> boots.log}]")
        .await?;
    world.put::<Workspace>("alice", "environmentRef: {name: dev}").await?;
    let asleep = world.reason::<Workspace>("alice", Reason::Stopped).await?;
    assert_eq!((asleep.phase, asleep.sleeps_at), (Some(Phase::Stopped), None));
    let vm = asleep.vm_id.unwrap();

    world
        .image_environment("idleTimeout: 1h\nsleepMode: Stop\nonBoot: [{name: count, run: echo boot >> boots.log}]")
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

async fn a_pause_keeps_processes_and_traffic_ends_it_only_if_asked(world: &World) -> Result<()> {
    let spec = |more: &str| {
        let steps = "onBoot: [{name: count, run: echo boot >> boots.log}]";
        let service = "services: [{name: idle, run: echo service >> boots.log; sleep 999}]";
        format!("sleepMode: Pause\n{steps}\n{service}\n{more}")
    };
    let knock = async |url: &str| {
        let request = http()?.get(format!("{url}{HEALTH}")).timeout(Duration::from_secs(2));
        anyhow::Ok(request.send().await.is_ok_and(|answer| answer.status().is_success()))
    };
    let boots = async |name| {
        world.sh(name, "until grep -q service boots.log; do sleep 0.1; done; cat boots.log").await
    };
    let is_awake = async |vm: &str| anyhow::Ok(world.site.vm(vm).await?.state == State::Running);

    world.image_environment(&spec("")).await?;
    let vm = world.ready_workspace("alice", "power: OnDemand").await?;
    let url = world.ready::<Workspace>("alice").await?.url.unwrap();
    assert_eq!(boots("alice").await?, "boot\nservice");
    world.image_environment(&spec("idleTimeout: 1s")).await?;
    world.reason::<Workspace>("alice", Reason::Stopped).await?;
    assert!(!knock(&url).await? && !is_awake(&vm).await?);

    world.image_environment(&spec("")).await?;
    world.grant("alice", json!({"wake": true})).await?;
    world.power("alice", "Stopped").await?;
    assert!(!is_awake(&vm).await?);
    world.power("alice", "Running").await?;
    assert_eq!(boots("alice").await?, "boot\nservice");

    world.image_environment(&spec("wakeOnTraffic: true")).await?;
    if !world.site.vendor.capabilities().wake_on_traffic {
        return world.reason::<Environment>("dev", Reason::Unsupported).await.map(drop);
    }
    world.ready_workspace("bob", "power: OnDemand").await?;
    let url = world.ready::<Workspace>("bob").await?.url.unwrap();
    world.image_environment(&spec("wakeOnTraffic: true\nidleTimeout: 1s")).await?;
    world.reason::<Workspace>("bob", Reason::Stopped).await?;
    world.image_environment(&spec("wakeOnTraffic: true")).await?;
    eventually("an answer", async || Ok(knock(&url).await?.then_some(()))).await?;
    world.reason::<Workspace>("bob", Reason::Running).await?;
    assert_eq!(boots("bob").await?, "boot\nservice");

    world.power("bob", "Stopped").await?;
    assert!(!knock(&url).await?, "traffic woke a Workspace that is kept down");
    Ok(())
}

async fn a_way_of_sleeping_that_the_vendor_lacks_is_refused(world: &World) -> Result<()> {
    world.image_environment("sleepMode: Pause").await?;
    world.workspace("alice", "").await?;
    let refused = world.reason::<Workspace>("alice", Reason::Unsupported).await?;
    assert!(message(&refused.summary).contains("sleepMode"), "{refused:?}");
    assert_eq!(world.site.vms().await?, []);
    let contradiction = world.image_environment("sleepMode: Stop\nwakeOnTraffic: true").await;
    assert!(format!("{:#}", contradiction.unwrap_err()).contains("wakeOnTraffic"));
    Ok(())
}
