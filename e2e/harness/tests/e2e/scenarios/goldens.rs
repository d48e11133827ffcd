//! Building, the stop barrier, the trial, publishing and collecting.

use std::time::Duration;

use anyhow::Result;
use sandyard_api::golden::{GoldenImageStatus, GoldenPhase as Phase, RevisionPhase};
use sandyard_api::{Environment, GoldenImage, Reason, Workspace, annotations};
use sandyard_providers::State;
use sandyard_sim::{Op, StopOrder};
use serde_json::json;

use super::boot::assert_written_nowhere;
use super::world::{World, message};

scenarios! {
    with_snapshots => [
        forks_have_the_goldens_files_and_not_each_others,
        an_edit_builds_the_next_revision_while_the_last_one_serves,
    ],
    vercel => [
        a_failed_step_or_check_publishes_nothing_and_keeps_the_evidence,
        with_a_slow_stop_nothing_forks_before_the_snapshot,
        a_build_secret_is_for_the_steps_alone,
        a_fork_gets_what_was_pushed_since_the_build,
        a_build_that_overruns_is_stopped,
    ],
    docker => [
        a_failed_step_or_check_publishes_nothing_and_keeps_the_evidence,
    ],
    docker_without_root => [forks_have_the_goldens_files_and_not_each_others],
    light => [
        a_failed_or_missing_snapshot_publishes_nothing,
        a_fork_of_the_wrong_snapshot_is_never_served,
        a_golden_that_is_woken_or_deleted_at_the_vendor_is_built_again,
        a_pinned_revision_is_served_and_kept,
        a_suspended_golden_starts_no_build,
    ],
}

fn phases(status: &GoldenImageStatus) -> Vec<(u32, RevisionPhase)> {
    status.revisions.iter().map(|revision| (revision.number, revision.phase)).collect()
}

pub async fn has_revisions(
    world: &World,
    wanted: &[(u32, RevisionPhase)],
) -> Result<GoldenImageStatus> {
    world
        .until::<GoldenImage>("web", &format!("at {wanted:?}"), |status| phases(status) == wanted)
        .await
}

async fn forks_have_the_goldens_files_and_not_each_others(world: &World) -> Result<()> {
    let build = format!("{}, resources: {{cpu: 1, memory: 2Gi}}", world.repository());
    world
        .golden(
            "mkdir deps; echo baked > deps/lib",
            &build,
            "checks: [{name: deps, run: test -s deps/lib; touch trial.log}]",
        )
        .await?;
    world.golden_environment(&world.repository()).await?;
    let (alice, bob) = tokio::try_join!(
        world.ready_workspace("alice", ""),
        world.ready_workspace("bob", "ref: feature")
    )?;

    world.sh("alice", "echo mine > deps/lib; touch notes").await?;
    assert_eq!(world.sh("bob", "cat deps/lib README; ls").await?, "baked\nfeature\nREADME\ndeps");
    assert_eq!(world.sh("alice", "cat deps/lib README").await?, "mine\nmain");

    let golden = world
        .ready::<GoldenImage>("web")
        .await?
        .revisions
        .remove(0)
        .disks
        .remove(0)
        .builder
        .id
        .unwrap();
    let [golden, alice, bob] =
        [world.site.vm(&golden).await?, world.site.vm(&alice).await?, world.site.vm(&bob).await?];
    assert_eq!(
        (golden.state, alice.size, &alice.region),
        (State::Stopped, golden.size, &golden.region)
    );
    assert_eq!([alice.tags.unwrap().name, bob.tags.unwrap().name], ["alice", "bob"]);
    assert_eq!(world.site.vms().await?.len(), 3, "the trial is deleted");
    assert_eq!(world.ready::<Workspace>("bob").await?.revision, Some(1));
    Ok(())
}

async fn an_edit_builds_the_next_revision_while_the_last_one_serves(world: &World) -> Result<()> {
    let no_history = "revisionHistoryLimit: 0";
    world.golden("echo one > version", "", no_history).await?;
    world.golden_environment("").await?;
    world.ready_workspace("old", "").await?;
    world.power("old", "Stopped").await?;

    let held_check = "checks: [{name: held, run: 'until test -e go; do sleep 0.1; done'}]";
    world.golden("echo two > version", "", &format!("{no_history}\n{held_check}")).await?;
    let is_held = |status: &GoldenImageStatus| {
        status.operation.as_ref().is_some_and(|operation| operation.step.contains("held"))
    };
    let mut verifying = world.until::<GoldenImage>("web", "at its check", is_held).await?;
    assert_eq!((verifying.phase, verifying.current_revision), (Some(Phase::Verifying), Some(1)));
    world.ready_workspace("meanwhile", "").await?;
    assert_eq!(world.sh("meanwhile", "cat version").await?, "one");

    world
        .site
        .sh(
            &verifying.revisions.remove(1).disks.remove(0).trial.unwrap().id.unwrap(),
            "touch /workspace/go",
        )
        .await?;
    world.until::<Environment>("dev", "switched", |status| status.revision == Some(2)).await?;
    world.ready_workspace("new", "").await?;
    assert_eq!(world.sh("new", "cat version").await?, "two");
    world.power("old", "Running").await?;
    assert_eq!(world.sh("old", "cat version").await?, "one");

    has_revisions(world, &[(1, RevisionPhase::Ready), (2, RevisionPhase::Ready)]).await?;
    tokio::try_join!(world.delete::<Workspace>("old"), world.delete::<Workspace>("meanwhile"))?;
    has_revisions(world, &[(2, RevisionPhase::Ready)]).await?;
    assert_eq!(world.site.vms().await?.len(), 2);

    // Its deletion ends a build at once, but waits for the fork.
    world.golden("sleep 600", "", no_history).await?;
    world
        .until::<GoldenImage>("web", "building", |status| {
            status.revisions.iter().all(|it| it.disks[0].builder.id.is_some())
        })
        .await?;
    world.begin_deleting::<GoldenImage>("web").await?;
    assert_eq!(
        phases(&world.reason::<GoldenImage>("web", Reason::InUse).await?),
        [(2, RevisionPhase::Ready)]
    );
    world.delete::<Workspace>("new").await?;
    world.gone::<GoldenImage>("web").await?;
    world.site.emptied().await
}

async fn a_failed_step_or_check_publishes_nothing_and_keeps_the_evidence(
    world: &World,
) -> Result<()> {
    world.golden("true", "", "").await?;
    world.golden_environment("").await?;
    world.ready::<GoldenImage>("web").await?;

    world.golden("echo registry is down; false; echo unreached", "", "").await?;
    let mut failed = world.reason::<GoldenImage>("web", Reason::StepFailed).await?;
    let failure = failed.failure.take().unwrap();
    assert_eq!(
        (failure.step.as_deref(), failure.output.as_deref()),
        (Some("build"), Some("registry is down\n"))
    );
    assert_eq!((failed.phase, failed.current_revision), (Some(Phase::Failed), Some(1)));
    world
        .site
        .vm_in_state(failed.revisions[1].disks[0].builder.id.as_ref().unwrap(), State::Stopped)
        .await?;

    world.golden("true", "", "checks: [{name: deps, run: test -d deps}]").await?;
    world.reason::<GoldenImage>("web", Reason::CheckFailed).await?;
    let failed =
        has_revisions(world, &[(1, RevisionPhase::Ready), (3, RevisionPhase::Failed)]).await?;
    world
        .site
        .vm_in_state(
            failed.revisions[1].disks[0].trial.as_ref().unwrap().id.as_ref().unwrap(),
            State::Stopped,
        )
        .await?;
    assert_eq!(world.ready::<Environment>("dev").await?.revision, Some(1));

    world.golden("mkdir deps", "", "checks: [{name: deps, run: test -d deps}]").await?;
    let mended =
        has_revisions(world, &[(1, RevisionPhase::Ready), (4, RevisionPhase::Ready)]).await?;
    assert_eq!((mended.failure, world.site.vms().await?.len()), (None, 2));
    Ok(())
}

async fn with_a_slow_stop_nothing_forks_before_the_snapshot(world: &World) -> Result<()> {
    let sim = world.site.sim();
    world.golden_environment("").await?;
    for (revision, order) in [(1, StopOrder::StatusFirst), (2, StopOrder::SnapshotFirst)] {
        sim.switch(|switches| {
            (switches.stop_delay, switches.stop_order) = (Duration::from_millis(1500), order)
        })
        .await?;
        sim.clear_calls().await?;
        world.golden(&format!("echo {order:?} > last-write"), "", "").await?;
        let ended = world
            .until::<GoldenImage>("web", "over", |status| {
                matches!(status.phase, Some(Phase::Ready | Phase::Failed))
            })
            .await?;

        let builder = ended.revisions.last().unwrap().disks[0].builder.id.clone().unwrap();
        let published = sim
            .snapshots()
            .await?
            .into_iter()
            .find(|snapshot| snapshot.vm == builder)
            .map(|it| it.published_at_ms);
        let forked = sim.calls().await?.into_iter().find(|call| call.op == Op::Fork).unwrap().at_ms;
        assert!(
            published.is_some_and(|published| published <= forked),
            "a fork was sent before the snapshot existed"
        );
        assert_eq!(ended.current_revision, Some(revision));
        let name = format!("fork-{revision}");
        world.ready_workspace(&name, "").await?;
        assert_eq!(world.sh(&name, "cat last-write").await?, format!("{order:?}"));
    }
    Ok(())
}

async fn a_build_secret_is_for_the_steps_alone(world: &World) -> Result<()> {
    world.put_secret("npm", &[("NPM_TOKEN", "MARKER55aa-npm\n")]).await?;
    let secret = "envFrom: [{secretRef: {name: npm}}]";
    world.golden("echo \"token=$NPM_TOKEN\" > .npmrc", secret, "").await?;
    let said = message(&world.reason::<GoldenImage>("web", Reason::SecretOnDisk).await?.summary);
    assert!(said.contains("NPM_TOKEN") && said.contains("/workspace/.npmrc"), "{said}");

    let no_secret = "test -z \"$NPM_TOKEN\"";
    world
        .golden(
            "echo ${#NPM_TOKEN} > length; echo $NPM_TOKEN",
            secret,
            &format!("checks: [{{name: clean, run: {no_secret:?}}}]"),
        )
        .await?;
    world.golden_environment(&format!("onBoot: [{{name: clean, run: {no_secret:?}}}]")).await?;
    world.ready_workspace("alice", "").await?;
    assert_eq!(world.sh("alice", "cat length").await?, "14");
    has_revisions(world, &[(2, RevisionPhase::Ready)]).await?;
    assert_written_nowhere(world, "MARKER55aa").await
}

async fn a_fork_gets_what_was_pushed_since_the_build(world: &World) -> Result<()> {
    world.golden("mkdir deps; touch deps/lib", &world.repository(), "").await?;
    world.ready::<GoldenImage>("web").await?;
    let pushed = world.git.commit("main", &[("README", "newer\n")])?;
    world.golden_environment(&world.repository()).await?;
    world.ready_workspace("alice", "").await?;
    assert_eq!(world.sh("alice", "git rev-parse HEAD; ls deps").await?, format!("{pushed}\nlib"));
    Ok(())
}

async fn a_build_that_overruns_is_stopped(world: &World) -> Result<()> {
    world.golden("sleep 600", "timeout: 2s", "").await?;
    let failed = world.reason::<GoldenImage>("web", Reason::TimedOut).await?;
    world
        .site
        .vm_in_state(failed.revisions[0].disks[0].builder.id.as_ref().unwrap(), State::Stopped)
        .await
        .map(drop)
}

async fn a_failed_or_missing_snapshot_publishes_nothing(world: &World) -> Result<()> {
    let sim = world.site.sim();
    world.golden_environment("").await?;
    world.workspace("alice", "").await?;
    for (revision, fails) in [(1, true), (2, false)] {
        sim.switch(|switches| (switches.fail_snapshots, switches.never_snapshot) = (fails, !fails))
            .await?;
        world.golden(&format!("echo {revision}"), "", "").await?;
        let failed = world.reason::<GoldenImage>("web", Reason::SnapshotFailed).await?;
        assert_eq!((failed.latest_revision, failed.current_revision), (Some(revision), None));
    }
    world.reason::<Workspace>("alice", Reason::GoldenImageFailed).await?;
    assert!(!world.calls().await?.contains(&Op::Fork));

    sim.switch(|switches| switches.never_snapshot = false).await?;
    world.annotate::<GoldenImage>("web", annotations::RETRY, "1").await?;
    world.ready::<Workspace>("alice").await.map(drop)
}

async fn a_fork_of_the_wrong_snapshot_is_never_served(world: &World) -> Result<()> {
    world.golden("true", "", "").await?;
    world.golden_environment("").await?;
    world.ready::<GoldenImage>("web").await?;
    world.site.sim().switch(|switches| switches.fork_from_bare_image = true).await?;
    world.site.sim().clear_calls().await?;

    world.workspace("alice", "").await?;
    assert_eq!(world.reason::<Workspace>("alice", Reason::WrongSnapshot).await?.url, None);
    world.until::<Workspace>("alice", "rid of its VM", |status| status.vm.is_none()).await?;
    assert!(!world.calls().await?.contains(&Op::Run), "its agent was started");
    assert_eq!(world.site.vms().await?.len(), 1);

    world.annotate::<GoldenImage>("web", annotations::REBUILD, "1").await?;
    assert_eq!(
        world.reason::<GoldenImage>("web", Reason::WrongSnapshot).await?.current_revision,
        Some(1)
    );
    Ok(())
}

async fn a_golden_that_is_woken_or_deleted_at_the_vendor_is_built_again(
    world: &World,
) -> Result<()> {
    world.golden("true", "", "").await?;
    let golden = async |number| {
        anyhow::Ok(
            has_revisions(world, &[(number, RevisionPhase::Ready)])
                .await?
                .revisions
                .remove(0)
                .disks
                .remove(0)
                .builder
                .id
                .unwrap(),
        )
    };
    world.site.vendor.start(&world.site.vm(&golden(1).await?).await?).await?;
    world.site.vendor.delete(&golden(2).await?).await?;
    golden(3).await?;
    assert_eq!(world.site.vms().await?.len(), 1);
    Ok(())
}

async fn a_pinned_revision_is_served_and_kept(world: &World) -> Result<()> {
    world.environment("source: {goldenImageRef: {name: web, revision: 1}}").await?;
    for revision in 1..=3 {
        world.golden(&format!("echo {revision}"), "", "revisionHistoryLimit: 0").await?;
        world.ready::<GoldenImage>("web").await?;
    }
    has_revisions(world, &[(1, RevisionPhase::Ready), (3, RevisionPhase::Ready)]).await?;
    world.ready_workspace("alice", "").await?;
    assert_eq!(world.ready::<Workspace>("alice").await?.revision, Some(1));

    world.environment("source: {goldenImageRef: {name: web, revision: 2}}").await?;
    world.reason::<Environment>("dev", Reason::RevisionNotFound).await.map(drop)
}

async fn a_suspended_golden_starts_no_build(world: &World) -> Result<()> {
    world.golden("true", "", "suspend: true").await?;
    assert_eq!(world.reason::<GoldenImage>("web", Reason::Suspended).await?.revisions, []);
    world.edit::<GoldenImage>("web", json!({"suspend": false})).await?;
    world.reason::<GoldenImage>("web", Reason::Published).await.map(drop)
}
