//! Scenarios that kill the operator or count everything it does, and so have it to themselves.

use std::pin::pin;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use sandyard_api::{Environment, GoldenImage, Provider, Workspace};
use sandyard_e2e::cluster::OPERATOR_NAMESPACE;
use sandyard_e2e::eventually;
use sandyard_sim::{Effect, Fault, Op};

use super::world::World;

scenarios! {
    alone => [
        a_kill_after_any_vendor_call_still_converges,
        a_cluster_rebuilt_from_git_takes_everything_back,
        a_create_takes_at_most_three_writes_and_rest_takes_none,
    ],
}

/// Lets `work` run, killing the operator each time a call has taken effect but before it hears so.
/// Each life gets one call further than the last, unless it has moved on to something new.
pub async fn with_kills(world: &World, work: impl Future<Output = Result<()>>) -> Result<()> {
    use Op::{Create, Delete, Fork, Resume, Run, Stop, Upload};
    let (sim, mut work) = (world.site.sim(), pin!(work));
    let (mut repeats, mut kills) = (0, 0);
    loop {
        sim.clear_faults().await?;
        sim.clear_calls().await?;
        for op in [Create, Fork, Resume, Stop] {
            sim.fault(Fault::once(op, Effect::Hang)).await?;
        }
        // These leave no trace that the next life could go by, so it makes them again.
        for (op, skip) in [(Run, repeats), (Upload, repeats / 2), (Delete, repeats)] {
            sim.fault(Fault { skip, ..Fault::once(op, Effect::Hang) }).await?;
        }
        world.stack.start_operator().await?;

        let hanging = eventually("a call to hang", async || {
            let now = std::time::UNIX_EPOCH.elapsed()?.as_millis() as u64;
            Ok(sim
                .calls()
                .await?
                .into_iter()
                .find(|call| call.status.is_none() && call.at_ms + 300 < now))
        });
        tokio::select! {
            done = &mut work => {
                assert!(kills > 0);
                return done.and(sim.clear_faults().await);
            }
            call = hanging => repeats = if matches!(call?.op, Run | Upload | Delete) { repeats + 1 } else { 0 },
        }
        world.stack.kill_operator().await;
        kills += 1;
    }
}

async fn a_kill_after_any_vendor_call_still_converges(world: &World) -> Result<()> {
    let count = |file| format!("echo once >> {file}");
    with_kills(world, async {
        world.golden(&count("builds"), "", "checks: [{name: built, run: test -s builds}]").await?;
        world
            .golden_environment(&format!("onBoot: [{{name: count, run: {}}}]", count("boots")))
            .await?;
        world.ready_workspace("alice", "").await?;
        world.power("alice", "Stopped").await?;
        world.power("alice", "Running").await.map(drop)
    })
    .await?;
    assert_eq!(world.sh("alice", "wc -l < builds; wc -l < boots").await?, "1\n2");
    assert_eq!(
        (world.ready::<GoldenImage>("web").await?.latest_revision, world.site.vms().await?.len()),
        (Some(1), 2)
    );

    with_kills(world, async {
        tokio::try_join!(world.delete::<Workspace>("alice"), world.delete::<GoldenImage>("web"))
            .map(drop)
    })
    .await?;
    world.site.emptied().await
}

async fn a_cluster_rebuilt_from_git_takes_everything_back(world: &World) -> Result<()> {
    let apply_all = async || {
        world.workspace("alice", "").await?;
        world.workspace("asleep", "").await?;
        world
            .golden_environment(&format!(
                "{}\nonBoot: [{{name: count, run: echo boot >> boots.log}}]",
                world.repository()
            ))
            .await?;
        world.golden("true", "", "").await?;
        world.site.register(world).await
    };
    apply_all().await?;
    world.sh("alice", "echo unpushed > README").await?;
    let before = [world.vm_of("alice").await?, world.vm_of("asleep").await?];
    world.power("asleep", "Stopped").await?;

    world.stack.kill_operator().await;
    world.forget_all::<Workspace>().await?;
    world.forget::<Environment>("dev").await?;
    world.forget::<GoldenImage>("web").await?;
    world.forget::<Provider>(world.provider()).await?;
    world
        .stack
        .cluster
        .tenant(OPERATOR_NAMESPACE)
        .await?
        .delete::<Secret>("sandyard-signing-key")
        .await?;
    world.site.sim().clear_calls().await?;
    world.stack.start_operator().await?;
    apply_all().await?;

    assert_eq!([world.vm_of("alice").await?, world.vm_of("asleep").await?], before);
    assert_eq!(world.sh("alice", "cat README boots.log").await?, "unpushed\nboot");
    assert_eq!(world.ready::<GoldenImage>("web").await?.latest_revision, Some(1));
    world.until::<Workspace>("alice", "of revision 1", |status| status.revision == Some(1)).await?;
    assert!(!world.calls().await?.contains(&Op::Create), "the golden was built again");
    assert_eq!(world.site.vms().await?.len(), 3);
    Ok(())
}

async fn a_create_takes_at_most_three_writes_and_rest_takes_none(world: &World) -> Result<()> {
    let writes = async |resources| world.stack.cluster.writes(resources).await;
    world.golden("true", "", "").await?;
    world.golden_environment("").await?;
    world.ready::<Environment>("dev").await?;
    world.event("web", "Published").await?;
    world
        .site
        .sim()
        .switch(|switches| switches.fork_delay = std::time::Duration::from_secs(2))
        .await?;

    let before = writes(&["workspaces", "events"]).await?;
    world.ready_workspace("alice", "").await?;
    assert_eq!(
        writes(&["workspaces", "events"]).await? - before,
        1 + 3,
        "ours, the finalizer, Provisioning and Ready"
    );

    world
        .until::<Environment>("dev", "counted", |status| {
            status.workspaces.is_some_and(|all| all.running == 1)
        })
        .await?;
    world
        .until::<Provider>(world.provider(), "counted", |status| {
            status.vms.is_some_and(|vms| (vms.total, vms.running) == (2, 1))
        })
        .await?;
    let everything = ["workspaces", "environments", "goldenimages", "providers", "events"];
    let before = writes(&everything).await?;
    world.site.sim().clear_calls().await?;
    world.let_it_look().await?;
    world.stack.kill_operator().await;
    world.stack.start_operator().await?;
    world.let_it_look().await?;
    assert_eq!((writes(&everything).await? - before, world.calls().await?), (0, vec![]));
    Ok(())
}
