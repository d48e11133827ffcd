//! A Workspace's life: power, drift, actions and deletion.

use std::time::Duration;

use anyhow::Result;
use sandyard_api::conditions::RUNNING;
use sandyard_api::workspace::WorkspacePhase as Phase;
use sandyard_api::{Environment, Provider, Reason, Workspace, annotations};
use sandyard_e2e::eventually;
use sandyard_protocol::routes;
use sandyard_providers::State;
use sandyard_sim::{Op, VmState};
use serde_json::json;

use super::world::World;

scenarios! {
    everywhere => [
        a_stop_keeps_files_and_a_start_boots_once,
        a_vm_stopped_at_the_vendor_is_started_again,
        a_vm_deleted_at_the_vendor_is_never_replaced,
        a_retained_vm_is_taken_back_and_a_deleted_one_is_not,
        restart_boots_once_for_each_new_value,
    ],
    docker_without_root => [a_stop_keeps_files_and_a_start_boots_once],
    light => [
        a_vm_is_made_as_asked_and_never_expires,
        nothing_wakes_a_stopped_workspace,
        the_lease_is_renewed_in_its_last_hour_up_to_the_cap,
        a_suspended_workspace_is_only_observed,
        an_environment_waits_for_its_workspaces,
    ],
}

const COUNT_BOOTS: &str = "sleepMode: Stop\nonBoot: [{name: count, run: echo boot >> boots.log}]";

async fn a_stop_keeps_files_and_a_start_boots_once(world: &World) -> Result<()> {
    world.image_environment(&format!("{}\n{COUNT_BOOTS}", world.repository())).await?;
    let vm = world.ready_workspace("alice", "ref: feature").await?;
    let before = world.ready::<Workspace>("alice").await?;
    assert_eq!(
        world.sh("alice", "git branch --show-current; cat README").await?,
        "feature\nfeature"
    );
    world.sh("alice", "echo unpushed > README; git checkout -q -b mine").await?;

    let stopped = world.power("alice", "Stopped").await?;
    assert_eq!((stopped.phase, stopped.summary.is_true(RUNNING)), (Some(Phase::Stopped), false));
    assert_eq!(world.site.vm(&vm).await?.state, State::Stopped);

    let after = world.power("alice", "Running").await?;
    assert_eq!(
        (after.phase, after.summary.is_true(RUNNING), after.vm_id),
        (Some(Phase::Running), true, Some(vm))
    );
    assert_eq!(
        world.sh("alice", "git branch --show-current; cat README boots.log").await?,
        "mine\nunpushed\nboot\nboot"
    );
    assert!(!world.site.vendor.capabilities().stable_url || after.url == before.url);
    let (http, url) = (sandyard_e2e::http()?, after.url.unwrap());
    assert_eq!(http.get(format!("{url}{}", routes::HEALTH)).send().await?.status(), 200);
    assert_eq!(http.get(format!("{url}{}", routes::INFO)).send().await?.status(), 401);
    Ok(())
}

async fn a_vm_stopped_at_the_vendor_is_started_again(world: &World) -> Result<()> {
    world.image_environment(COUNT_BOOTS).await?;
    let vm = world.site.vm(&world.ready_workspace("alice", "").await?).await?;
    let boot = world.ready::<Workspace>("alice").await?.vm.and_then(|vm| vm.boot);
    world.site.vendor.stop(&vm).await?;
    world.event("alice", "StoppedAtVendor").await?;
    world
        .until::<Workspace>("alice", "booted anew", |status| {
            status.vm.as_ref().is_some_and(|now| now.booted && now.boot != boot)
        })
        .await?;
    assert_eq!(world.sh("alice", "cat boots.log").await?, "boot\nboot");
    Ok(())
}

async fn a_vm_deleted_at_the_vendor_is_never_replaced(world: &World) -> Result<()> {
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    world.site.vendor.delete(&vm).await?;
    let lost = world.reason::<Workspace>("alice", Reason::VmLost).await?;
    assert_eq!(
        (lost.phase, lost.url, lost.summary.is_true(RUNNING)),
        (Some(Phase::Failed), None, false)
    );

    world.annotate::<Workspace>("alice", annotations::RETRY, "1").await?;
    let retried = world
        .until::<Workspace>("alice", "retried", |status| status.handled.retry.is_some())
        .await?;
    assert_eq!((retried.summary.reason(), world.site.vms().await?), (Some(Reason::VmLost), vec![]));
    world.delete::<Workspace>("alice").await
}

async fn a_retained_vm_is_taken_back_and_a_deleted_one_is_not(world: &World) -> Result<()> {
    world
        .image_environment(&format!(
            "{}\nworkspaceDefaults: {{deletionPolicy: Retain}}",
            world.repository()
        ))
        .await?;
    let vm = world.ready_workspace("alice", "").await?;
    world.sh("alice", "echo unpushed > README").await?;
    world.delete::<Workspace>("alice").await?;
    assert_eq!(world.site.vm(&vm).await?.state, State::Stopped);
    world
        .until::<Provider>(world.provider(), "one orphan", |status| {
            status.vms.is_some_and(|vms| vms.orphans == 1)
        })
        .await?;

    assert_eq!(world.ready_workspace("alice", "deletionPolicy: Delete").await?, vm);
    assert_eq!(world.sh("alice", "cat README").await?, "unpushed");
    world.event("alice", "TakenBack").await?;

    world.delete::<Workspace>("alice").await?;
    world.site.emptied().await?;
    assert_ne!(world.ready_workspace("alice", "").await?, vm);
    assert_eq!(world.sh("alice", "cat README").await?, "main");
    Ok(())
}

async fn restart_boots_once_for_each_new_value(world: &World) -> Result<()> {
    world.image_environment(COUNT_BOOTS).await?;
    world.ready_workspace("alice", "").await?;
    for (value, boots) in [("a", "2"), ("a", "2"), ("b", "3")] {
        world.annotate::<Workspace>("alice", annotations::RESTART, value).await?;
        world
            .until::<Workspace>("alice", "echoed", |status| {
                status.handled.restart.as_deref() == Some(value)
            })
            .await?;
        assert_eq!(world.sh("alice", "wc -l < boots.log").await?, boots);
    }
    Ok(())
}

async fn a_vm_is_made_as_asked_and_never_expires(world: &World) -> Result<()> {
    world
        .image_environment("resources: {cpu: '4', memory: 8Gi}\nenv: [{name: A, value: b}]")
        .await?;
    let vm = world.view(&world.ready_workspace("alice", "").await?).await?;
    assert_eq!(
        (vm.vcpus, vm.region.as_str(), vm.snapshot_expiration, vm.env.len()),
        (4, "sfo1", None, 0)
    );
    let shown = serde_json::to_value(world.ready::<Workspace>("alice").await?.vm)?;
    assert_eq!(
        [&shown["cpu"], &shown["memory"], &shown["region"]],
        [&json!(4), &json!("8Gi"), &json!("sfo1")]
    );
    Ok(())
}

async fn nothing_wakes_a_stopped_workspace(world: &World) -> Result<()> {
    world.image_environment("").await?;
    world.workspace("unborn", "power: Stopped").await?;
    assert_eq!(world.ready::<Workspace>("unborn").await?.vm_id, None);
    let vm = world.ready_workspace("alice", "").await?;
    let url = world.power("alice", "Stopped").await?.url.unwrap();

    world.site.sim().clear_calls().await?;
    assert!(
        !sandyard_e2e::http()?
            .get(format!("{url}{}", routes::HEALTH))
            .send()
            .await?
            .status()
            .is_success()
    );
    world.image_environment("env: [{name: A, value: b}]").await?;
    world.annotate::<Workspace>("alice", annotations::RESTART, "1").await?;
    world.let_it_look().await?;
    assert_eq!((world.view(&vm).await?.state, world.calls().await?), (VmState::Stopped, vec![]));
    Ok(())
}

async fn the_lease_is_renewed_in_its_last_hour_up_to_the_cap(world: &World) -> Result<()> {
    let sim = world.site.sim();
    sim.switch(|switches| switches.session_cap = Duration::from_hours(8)).await?;
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    let extensions = async || {
        anyhow::Ok(world.calls().await?.into_iter().filter(|op| *op == Op::Extend).count())
    };
    let extended = async |times| {
        eventually("an extension", async || Ok((extensions().await? >= times).then_some(()))).await
    };

    sim.age(&vm, Duration::from_mins(4 * 60 - 62)).await?;
    world.let_it_look().await?;
    assert_eq!(extensions().await?, 0);

    sim.age(&vm, Duration::from_mins(3)).await?;
    extended(1).await?;
    world.let_it_look().await?;
    assert_eq!(extensions().await?, 1);

    // The next is refused at the cap, which is no fault. The session ends, and another begins.
    sim.age(&vm, Duration::from_hours(4)).await?;
    extended(2).await?;
    world.let_it_look().await?;
    assert_eq!(
        world.get::<Workspace>("alice").await?.status.unwrap().summary.reason(),
        Some(Reason::Running)
    );
    sim.age(&vm, Duration::from_hours(1)).await?;
    eventually("a second boot", async || Ok((world.view(&vm).await?.boots == 2).then_some(())))
        .await?;
    assert_eq!(world.vm_of("alice").await?, vm);
    Ok(())
}

async fn a_suspended_workspace_is_only_observed(world: &World) -> Result<()> {
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    world.edit::<Workspace>("alice", json!({"suspend": true})).await?;
    world.reason::<Workspace>("alice", Reason::Suspended).await?;
    world.site.vendor.stop(&world.site.vm(&vm).await?).await?;
    world
        .until::<Workspace>("alice", "seen to be stopped", |status| {
            status.phase == Some(Phase::Stopped)
        })
        .await?;
    world.let_it_look().await?;
    assert_eq!(world.view(&vm).await?.boots, 1);

    world.edit::<Workspace>("alice", json!({"suspend": false})).await?;
    world.reason::<Workspace>("alice", Reason::Running).await.map(drop)
}

async fn an_environment_waits_for_its_workspaces(world: &World) -> Result<()> {
    world.image_environment("").await?;
    world.ready_workspace("alice", "").await?;
    world.begin_deleting::<Environment>("dev").await?;
    world.reason::<Environment>("dev", Reason::Deleting).await?;
    world.workspace("late", "").await?;
    world.reason::<Workspace>("late", Reason::ReferenceDeleted).await?;
    world.power("alice", "Stopped").await?;
    world.power("alice", "Running").await?;

    world.delete::<Workspace>("alice").await?;
    world.delete::<Workspace>("late").await?;
    world.gone::<Environment>("dev").await
}
