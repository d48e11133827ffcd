//! A golden's revisions over time and across regions.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use sandyard_api::golden::RevisionPhase::{Failed, Ready, Verifying};
use sandyard_api::golden::{GoldenImageStatus, Timing};
use sandyard_api::{Environment, GoldenImage, Reason, Workspace, annotations};
use sandyard_e2e::source_file;
use sandyard_sim::Op;
use serde_json::json;

use super::goldens::has_revisions;
use super::world::{World, message};

scenarios! {
    vercel => [
        history_is_kept_and_a_pin_rolls_back,
        regions_build_side_by_side_and_publish_together,
        the_examples_release_and_promote,
    ],
    docker => [history_is_kept_and_a_pin_rolls_back],
    light => [a_schedule_rebuilds_unless_it_is_bad_or_suspended],
    alone => [failures_back_off_across_restarts, a_cluster_rebuilt_from_git_neither_builds_nor_promotes],
}

async fn rebuild(world: &World, revision: u32) -> Result<GoldenImageStatus> {
    world.annotate::<GoldenImage>("web", annotations::REBUILD, &revision.to_string()).await?;
    world.published(revision).await
}

async fn history_is_kept_and_a_pin_rolls_back(world: &World) -> Result<()> {
    let step = "cat /proc/sys/kernel/random/uuid > build";
    let more = "revisionHistoryLimit: 1\nchecks: [{name: built, run: test -s build}]";
    world.golden(step, &world.repository(), more).await?;
    world.golden_environment("").await?;
    let made_from =
        world.published(1).await?.revisions.remove(0).provenance.context("no provenance")?;
    world.ready_workspace("first", "").await?;
    let names = |timings: Vec<Timing>| timings.into_iter().map(|it| it.name).collect::<Vec<_>>();
    assert_eq!(made_from.commit, Some(world.sh("first", "git rev-parse HEAD").await?));
    assert!(made_from.image.as_ref().is_some_and(|it| it.contains("sha256:")), "{made_from:?}");
    assert_eq!(
        [names(made_from.steps), names(made_from.checks)],
        [&["checkout", "build"][..], &["built"]]
    );
    let first = world.sh("first", "cat build").await?;
    world.delete::<Workspace>("first").await?;

    assert_eq!(rebuild(world, 2).await?.handled.rebuild.as_deref(), Some("2"));
    world.ready_workspace("second", "").await?;
    assert_ne!(world.sh("second", "cat build").await?, first);
    world.delete::<Workspace>("second").await?;

    world.environment("source: {goldenImageRef: {name: web, revision: 1}}").await?;
    rebuild(world, 3).await?;
    rebuild(world, 4).await?;
    has_revisions(world, &[(1, Ready), (3, Ready), (4, Ready)]).await?;
    world.ready_workspace("rolled-back", "").await?;
    assert_eq!(world.sh("rolled-back", "cat build").await?, first);

    world.golden_environment("").await?;
    world.delete::<Workspace>("rolled-back").await?;
    has_revisions(world, &[(3, Ready), (4, Ready)]).await?;
    assert_eq!(world.site.vms().await?.len(), 2);
    world.delete::<GoldenImage>("web").await?;
    world.site.emptied().await
}

async fn regions_build_side_by_side_and_publish_together(world: &World) -> Result<()> {
    let held = "until test -e go; do sleep 0.1; done";
    let more =
        format!("regions: [iad1, fra1]\nchecks: [{{name: held, run: 'test -e ok || {held}'}}]");
    world.golden(&format!("{held}; mv go region"), "", &more).await?;
    world.golden_environment("").await?;
    world.workspace("default", "").await?;
    world.workspace("europe", "region: fra1").await?;

    // Neither builder can finish before both have begun.
    let have_begun = |status: &GoldenImageStatus| {
        status.revisions.first().is_some_and(|it| it.builders().all(|vm| vm.config.is_some()))
    };
    let building = world.until::<GoldenImage>("web", "at both steps", have_begun).await?;
    for builder in building.revisions[0].builders() {
        let region = builder.region.as_deref().unwrap_or_default();
        let script = format!(
            "cd /workspace; test {region} = fra1 || touch ok; echo {region} > it; mv it go"
        );
        world.site.sh(builder.id.as_ref().unwrap(), &script).await?;
    }
    let is_half_done = |status: &GoldenImageStatus| {
        let disks = &status.revisions[0].disks;
        disks[0].verified_at.is_some()
            && disks[1].trial.as_ref().is_some_and(|it| it.config.is_some())
    };
    let mut half =
        world.until::<GoldenImage>("web", "verified in one region", is_half_done).await?;
    assert_eq!((half.current_revision, half.revisions[0].phase), (None, Verifying));
    world.reason::<Workspace>("default", Reason::GoldenImageNotReady).await?;
    let trial = half.revisions[0].disks[1].trial.take().and_then(|trial| trial.id);
    world.site.sh(&trial.unwrap(), "touch /workspace/go").await?;

    for (name, region) in [("default", "iad1"), ("europe", "fra1")] {
        assert_eq!(world.sh(name, "cat region").await?, region);
        assert_eq!(world.view(&world.vm_of(name).await?).await?.region, region);
    }
    world.workspace("asia", "region: sin1").await?;
    let refused = world.reason::<Workspace>("asia", Reason::RegionUnavailable).await?;
    assert!(message(&refused.summary).contains("iad1, fra1") && refused.vm_id.is_none());

    // One region's failure is the whole revision's.
    world.golden(&format!("{held}; false"), "", "regions: [iad1, fra1]").await?;
    let second_has_begun = |status: &GoldenImageStatus| {
        status.revisions.get(1).is_some_and(|it| it.builders().all(|vm| vm.config.is_some()))
    };
    let building = world.until::<GoldenImage>("web", "building again", second_has_begun).await?;
    let builders: Vec<_> =
        building.revisions[1].builders().filter_map(|it| it.id.as_ref()).collect();
    world.site.sh(builders[1], "touch /workspace/go").await?;
    let failed = has_revisions(world, &[(1, Ready), (2, Failed)]).await?;
    assert!(message(&failed.summary).starts_with("In fra1: Step"), "{failed:?}");
    world.site.vm_in_state(builders[0], sandyard_providers::State::Stopped).await.map(drop)
}

async fn a_schedule_rebuilds_unless_it_is_bad_or_suspended(world: &World) -> Result<()> {
    world.golden("true", "", "").await?;
    world.golden_environment("").await?;
    world.published(1).await?;
    let schedule = async |cron: &str, zone: &str| {
        let spec = json!({"rebuildSchedule": {"cron": cron, "timeZone": zone}});
        world.edit::<GoldenImage>("web", spec).await
    };
    for (cron, zone, named) in
        [("0 25 * * *", "UTC", "0 25 * * *"), ("@daily", "Mars/Base", "Mars/Base")]
    {
        schedule(cron, zone).await?;
        let bad = world.reason::<GoldenImage>("web", Reason::InvalidSchedule).await?;
        assert!(message(&bad.summary).contains(named), "{bad:?}");
        assert_eq!(world.ready::<Environment>("dev").await?.revision, Some(1));
    }

    world.edit::<GoldenImage>("web", json!({"suspend": true})).await?;
    schedule("* * * * *", "Asia/Kathmandu").await?;
    let suspended = world.reason::<GoldenImage>("web", Reason::Suspended).await?;
    assert!(suspended.next_rebuild.is_some_and(|due| due <= Timestamp::now()));
    assert_eq!(suspended.latest_revision, Some(1));

    world.edit::<GoldenImage>("web", json!({"suspend": false})).await?;
    let has_rebuilt = |status: &GoldenImageStatus| status.current_revision > Some(1);
    let rebuilt = world.until::<GoldenImage>("web", "rebuilt", has_rebuilt).await?;
    assert!(rebuilt.next_rebuild > suspended.next_rebuild);
    Ok(())
}

async fn failures_back_off_across_restarts(world: &World) -> Result<()> {
    world.golden("false", "", "").await?;
    let first = world.reason::<GoldenImage>("web", Reason::StepFailed).await?.failure;
    // So far off that it cannot come by itself, and then already past.
    for (retry_at, count) in
        [(Timestamp::now() + Duration::from_hours(1), 1), (Timestamp::now(), 2)]
    {
        world.stack.kill_operator().await;
        let patch = json!({"status": {"failure": {"retryAt": retry_at}}}).to_string();
        let args = [
            "-n",
            &world.namespace,
            "patch",
            "golden",
            "web",
            "--subresource=status",
            "--type=merge",
            "-p",
            &patch,
        ];
        world.stack.cluster.kubectl(&args, "").await?;
        world.stack.start_operator().await?;
        world.let_it_look().await?;
        has_revisions(world, &[(count, Failed)]).await?;
    }
    let mut status = world.reason::<GoldenImage>("web", Reason::StepFailed).await?;
    let second = status.failure.take().context("no failure")?;
    assert_eq!((first.map(|it| it.count), second.count), (Some(1), 2));
    assert!(second.retry_at >= Some(status.revisions[0].started_at + Duration::from_mins(2)));
    Ok(())
}

async fn a_cluster_rebuilt_from_git_neither_builds_nor_promotes(world: &World) -> Result<()> {
    let provider = world.provider();
    let in_git = format!(
        "apiVersion: sandyard.dev/v1alpha1
kind: GoldenImage
metadata: {{name: built, annotations: {{sandyard.dev/rebuild: old}}}}
spec: {{providerRef: {{name: {provider}}}, source: {{build: {{image: dev, {}}}}}, regions: [iad1, fra1]}}",
        world.repository()
    );
    let revisions = async || {
        let (built, promoted) =
            (world.ready::<GoldenImage>("built").await?, world.published(2).await?);
        let revisions = built.revisions.into_iter().chain(promoted.revisions).map(|it| {
            let snapshots: Vec<_> = it.builders().map(|vm| vm.snapshot.clone()).collect();
            let made_from = it.provenance.map(|it| (it.commit, it.steps, it.dropped));
            (it.number, it.phase, it.promoted_from, snapshots, made_from)
        });
        anyhow::Ok(revisions.collect::<Vec<_>>())
    };
    let alice = world.source("", "touch ~/.netrc").await?;
    world.apply(&in_git).await?;
    world.promote("").await?;
    world.published(1).await?;
    // The first revision would fail this.
    let check = "checks: [{name: later, run: test -e later}]";
    world.sh("alice", "touch later").await?;
    world.promote(check).await?;
    let mut before = revisions().await?;
    // Only the spec tells whose disk a promotion was, and this one is of an earlier spec.
    before[1].2 = None;
    world.reason::<Workspace>("alice", Reason::Running).await?;
    let boots = world.view(&alice).await?.boots;

    world.stack.kill_operator().await;
    world.forget_all::<Workspace>().await?;
    world.forget_all::<GoldenImage>().await?;
    world.site.sim().clear_calls().await?;
    world.apply(&in_git).await?;
    world.promote(check).await?;
    world.workspace("alice", "").await?;
    world.stack.start_operator().await?;

    has_revisions(world, &[(1, Ready), (2, Ready)]).await?;
    assert_eq!(revisions().await?, before);
    assert_eq!(world.view(&world.vm_of("alice").await?).await?.boots, boots);
    let calls = world.site.sim().calls().await?;
    let mut made = calls.iter().filter(|call| matches!(call.op, Op::Create | Op::Fork));
    assert!(
        made.all(|call| call.vm.as_ref().is_some_and(|vm| vm.starts_with("trial-"))),
        "{calls:?}"
    );
    Ok(())
}

async fn the_examples_release_and_promote(world: &World) -> Result<()> {
    for example in ["releases.yaml", "promotion.yaml"] {
        let yaml = source_file(&format!("docs/examples/{example}"))?;
        world
            .apply(&yaml.replace("{name: vercel}", &format!("{{name: {}}}", world.provider())))
            .await?;
    }
    assert_eq!(world.sh("erin", "cat tools/version").await?, "1");
    assert_eq!(world.view(&world.vm_of("erin").await?).await?.region, "iad1");
    assert_eq!(world.sh("frank", "cat tools/version; test ! -e .env.local").await?, "1");
    Ok(())
}
