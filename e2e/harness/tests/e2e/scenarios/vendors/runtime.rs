//! Runtime Cloud, where a create and a stop each take several calls.

use anyhow::Result;
use sandyard_api::{Reason, Workspace};
use sandyard_providers::State;
use sandyard_sim::{Effect, Fault, Op};
use serde_json::json;

use crate::scenarios::world::World;

on!(tests simulated at("runtime") [
    a_create_and_a_stop_that_break_off_are_finished,
    a_full_quota_is_waited_out,
]);

const COUNT_BOOTS: &str = "onBoot: [{name: count, run: echo boot >> boots.log}]";

async fn a_create_and_a_stop_that_break_off_are_finished(world: &World) -> Result<()> {
    let fail_once = async |op| {
        for effect in [Effect::Html(502), Effect::LoseAnswer] {
            world.site.sim().fault(Fault::once(op, effect)).await?;
        }
        anyhow::Ok(())
    };
    for op in [Op::OpenRoute, Op::Update] {
        fail_once(op).await?;
    }
    world.image_environment(COUNT_BOOTS).await?;
    let vm = world.ready_workspace("alice", "").await?;
    assert_eq!(world.view(&vm).await?.ports.len(), 5);

    // It pauses unless told to stop, and a change of mind reaches one that already sleeps.
    world.power("alice", "Stopped").await?;
    assert_eq!(world.site.vm(&vm).await?.state, State::Paused);
    fail_once(Op::Pause).await?;
    world.image_environment(&format!("sleepMode: Stop\n{COUNT_BOOTS}")).await?;
    world.site.vm_in_state(&vm, State::Stopped).await?;
    world.power("alice", "Running").await?;
    assert_eq!(world.sh("alice", "cat boots.log").await?, "boot\nboot");
    Ok(())
}

async fn a_full_quota_is_waited_out(world: &World) -> Result<()> {
    world.site.sim().switch(|switches| switches.vm_quota = Some(1)).await?;
    world.image_environment("").await?;
    world.ready_workspace("alice", "").await?;
    world.workspace("bob", "").await?;
    world.reason::<Workspace>("bob", Reason::QuotaExceeded).await?;
    world.edit::<Workspace>("alice", json!({"power": "Stopped"})).await?;
    world.ready::<Workspace>("bob").await.map(drop)
}
