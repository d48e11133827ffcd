//! Blaxel: standby, forks that take several calls, and plans that force an expiry.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use sandyard_api::{GoldenImage, Provider, Reason, Workspace};
use sandyard_e2e::eventually;
use sandyard_sim::{Effect, Fault, Op, VmState};
use serde_json::json;

use crate::scenarios::plugin::laptop::Laptop;
use crate::scenarios::world::{World, message};

on!(tests simulated at("blaxel") [
    it_is_held_awake_after_every_kind_of_sleep,
    a_golden_holds_no_memory_and_a_lost_fork_is_finished,
]);
on!(tests light light_at("blaxel") [
    a_forced_expiry_is_refused_until_accepted_and_then_shown,
    no_preview_leads_to_the_vendors_own_api,
]);

async fn it_is_held_awake_after_every_kind_of_sleep(world: &World) -> Result<()> {
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    let left_alone = async || {
        world.site.sim().age(&vm, Duration::from_mins(1)).await?;
        world.let_it_look().await?;
        world.view(&vm).await.map(|view| (view.state, view.boots))
    };
    let port = Laptop::new(world)?.run("$S exec alice -- sh -c 'echo ${PORT-unset}'").await?;
    assert_eq!(port.stdout, b"unset\n");

    // It pauses unless told otherwise.
    world.power("alice", "Stopped").await?;
    assert_eq!(left_alone().await?, (VmState::Paused, 1));
    world.image_environment("sleepMode: Stop").await?;
    let is_archived = async || Ok((world.view(&vm).await?.state == VmState::Stopped).then_some(()));
    eventually("an archive", is_archived).await?;

    world.power("alice", "Running").await?;
    world.site.sim().clear_calls().await?;
    assert_eq!((left_alone().await?, world.calls().await?), ((VmState::Running, 2), vec![]));
    Ok(())
}

async fn a_golden_holds_no_memory_and_a_lost_fork_is_finished(world: &World) -> Result<()> {
    let sim = world.site.sim();
    for op in [Op::Resume, Op::Snapshot, Op::OpenRoute] {
        sim.fault(Fault::once(op, Effect::LoseAnswer)).await?;
    }
    world.golden("echo baked > file", "", "").await?;
    world.ready::<GoldenImage>("web").await?;
    assert!(sim.snapshots().await?.iter().all(|snapshot| snapshot.processes == 0));

    sim.fault(Fault::once(Op::Fork, Effect::LoseAnswer)).await?;
    world.golden_environment("").await?;
    world.workspace("alice", "").await?;
    assert_eq!(world.sh("alice", "cat file").await?, "baked");
    assert_eq!(sim.vms().await?.len(), 2);
    Ok(())
}

async fn a_forced_expiry_is_refused_until_accepted_and_then_shown(world: &World) -> Result<()> {
    let (sim, week) = (world.site.sim(), Duration::from_hours(7 * 24));
    sim.switch(|switches| switches.forced_expiry = Some(week)).await?;
    world.image_environment("").await?;
    world.workspace("alice", "").await?;
    let refused = world.reason::<Workspace>("alice", Reason::ForcedExpiry).await?;
    assert!(message(&refused.summary).contains("acceptForcedExpiry"), "{refused:?}");
    eventually("no VM", async || Ok(sim.vms().await?.is_empty().then_some(()))).await?;

    world.edit::<Provider>(world.provider(), json!({"acceptForcedExpiry": true})).await?;
    let ready = world.ready::<Workspace>("alice").await?;
    let expiry = ready.vm.and_then(|vm| vm.expires_at).expect("status has the date");
    assert_eq!((expiry.duration_since(Timestamp::now()).as_hours() + 12) / 24, 7);
    assert!(message(&ready.summary).contains(&expiry.strftime("%F").to_string()));

    sim.age(&ready.vm_id.unwrap(), week).await?;
    world.reason::<Workspace>("alice", Reason::VmLost).await.map(drop)
}

async fn no_preview_leads_to_the_vendors_own_api(world: &World) -> Result<()> {
    world.image_environment("").await?;
    world.ready_workspace("alice", "").await?;
    world.image_environment("services: [{name: web, run: serve, port: 8080}]").await?;
    world.workspace("bob", "").await?;
    for name in ["alice", "bob"] {
        let refused = world.reason::<Workspace>(name, Reason::Unsupported).await?;
        assert!(message(&refused.summary).contains("port 8080"), "{refused:?}");
    }
    assert_eq!(world.site.vms().await?.len(), 1);
    Ok(())
}
