//! A vendor that misbehaves.

use std::time::Duration;

use anyhow::Result;
use sandyard_api::workspace::WorkspacePhase as Phase;
use sandyard_api::{GoldenImage, Reason, Workspace, annotations};
use sandyard_e2e::eventually;
use sandyard_providers::{Launch, Role, Size, Source, Tags};
use sandyard_sim::{Effect, Fault, Op};
use serde_json::json;

use super::world::{World, message};

scenarios! {
    hosted => [a_lost_answer_to_any_write_still_gives_one_vm_and_one_boot],
    docker => [a_missing_image_fails_with_nothing_left],
    light => [
        a_missing_image_fails_with_nothing_left,
        an_image_that_is_pushed_late_or_still_preparing_is_waited_for,
        a_foreign_vm_of_the_same_name_is_left_alone,
        a_create_that_lands_after_the_deletion_is_deleted,
        a_deletion_during_a_slow_create_outwaits_it,
        a_vm_that_cannot_resume_fails_and_is_kept,
        a_sleeper_that_cannot_resume_stays_failed,
        a_slow_renewal_leaves_a_workspace_ready,
        an_outage_fails_nothing,
        a_size_that_the_vendor_cannot_give_is_refused,
        abandon_lets_go_of_a_vm_that_cannot_be_deleted,
    ],
}

fn status(status: u16, retry_after: Option<u64>) -> Effect {
    Effect::Status { status, retry_after }
}

async fn a_lost_answer_to_any_write_still_gives_one_vm_and_one_boot(world: &World) -> Result<()> {
    for op in [Op::Create, Op::Upload, Op::Stop, Op::Resume, Op::Delete] {
        world.site.sim().fault(Fault::once(op, Effect::LoseAnswer)).await?;
    }
    world.site.sim().fault(Fault { skip: 2, ..Fault::once(Op::Run, Effect::LoseAnswer) }).await?;
    world
        .image_environment("sleepMode: Stop\nonBoot: [{name: count, run: echo boot >> boots.log}]")
        .await?;
    world.ready_workspace("alice", "").await?;
    world.power("alice", "Stopped").await?;
    world.power("alice", "Running").await?;
    assert_eq!(
        (world.sh("alice", "cat boots.log").await?.as_str(), world.site.vms().await?.len()),
        ("boot\nboot", 1)
    );
    world.delete::<Workspace>("alice").await?;
    world.site.emptied().await
}

async fn a_missing_image_fails_with_nothing_left(world: &World) -> Result<()> {
    world.environment("source: {image: no-such-image}").await?;
    world.workspace("alice", "").await?;
    let failed = world.reason::<Workspace>("alice", Reason::ImageNotFound).await?;
    assert!(message(&failed.summary).contains("no-such-image"), "{failed:?}");
    assert_eq!((failed.phase, world.site.vms().await?), (Some(Phase::Failed), vec![]));
    world.image_environment("").await?;
    world.ready::<Workspace>("alice").await.map(drop)
}

async fn an_image_that_is_pushed_late_or_still_preparing_is_waited_for(
    world: &World,
) -> Result<()> {
    let sim = world.site.sim();
    world.environment("source: {image: late}").await?;
    world.workspace("alice", "").await?;
    world
        .put::<GoldenImage>(
            "web",
            &format!(
                "{{providerRef: {{name: {}}}, source: {{build: {{image: late}}}}}}",
                world.provider()
            ),
        )
        .await?;
    let both = async |reason| {
        tokio::try_join!(
            world.reason::<Workspace>("alice", reason),
            world.reason::<GoldenImage>("web", reason)
        )
    };
    both(Reason::ImageNotFound).await?;
    sim.switch(|switches| switches.preparing_images.push("late".into())).await?;
    assert_eq!(both(Reason::ImagePreparing).await?.0.phase, Some(Phase::Provisioning));
    sim.switch(|switches| switches.images = std::mem::take(&mut switches.preparing_images)).await?;
    world.ready::<Workspace>("alice").await?;
    assert_eq!(world.ready::<GoldenImage>("web").await?.current_revision, Some(1));
    Ok(())
}

async fn a_foreign_vm_of_the_same_name_is_left_alone(world: &World) -> Result<()> {
    // A create that is turned away tells us the name that the Workspace wants.
    let sim = world.site.sim();
    sim.switch(|switches| switches.preparing_images.push("late".into())).await?;
    world.environment("source: {image: late}").await?;
    world.workspace("alice", "").await?;
    let name = eventually("a create", async || {
        Ok(sim.calls().await?.into_iter().find_map(|call| call.vm))
    })
    .await?;
    let tags = Tags {
        installation: "another".into(),
        namespace: world.namespace.clone(),
        name: "alice".into(),
        role: Role::Workspace,
        number: 1,
        origin: None,
    };
    let (source, lease) = (Source::Image(None), Duration::from_hours(1));
    let foreign = world
        .site
        .vendor
        .create(&Launch {
            name,
            tags,
            source,
            region: None,
            network: Default::default(),
            size: Size::default(),
            ports: vec![8080],
            lease,
            sleep: Default::default(),
        })
        .await?;

    world.image_environment("").await?;
    assert_eq!(world.reason::<Workspace>("alice", Reason::NameTaken).await?.vm_id, None);
    world.delete::<Workspace>("alice").await?;
    assert!(world.calls().await?.iter().all(|op| matches!(op, Op::Create | Op::Get)));
    assert_eq!(world.site.vm(&foreign.id).await?.state, foreign.state);
    Ok(())
}

async fn a_create_that_lands_after_the_deletion_is_deleted(world: &World) -> Result<()> {
    let sim = world.site.sim();
    sim.fault(Fault::once(Op::Create, Effect::LandLate(Duration::from_secs(4)))).await?;
    sim.fault(Fault::always(Op::Create, status(429, Some(0)))).await?;
    world.image_environment("").await?;
    world.workspace("alice", "").await?;
    eventually("a create", async || Ok(world.calls().await?.contains(&Op::Create).then_some(())))
        .await?;
    world.delete::<Workspace>("alice").await?;
    assert!(
        world.calls().await?.contains(&Op::Delete),
        "the finalizer went before the create landed"
    );
    world.site.emptied().await
}

async fn a_deletion_during_a_slow_create_outwaits_it(world: &World) -> Result<()> {
    // The create's answer is lost only after the deletion has begun, so the write that tells of it fails.
    let sim = world.site.sim();
    sim.switch(|switches| switches.create_delay = Duration::from_secs(3)).await?;
    sim.fault(Fault::once(Op::Create, Effect::LoseAnswer)).await?;
    world.image_environment("").await?;
    world.ready::<sandyard_api::Environment>("dev").await?;
    // No list may show the VM meanwhile.
    sim.fault(Fault::always(Op::List, Effect::Hang)).await?;
    world.workspace("alice", "").await?;
    world.reason::<Workspace>("alice", Reason::Provisioning).await?;
    world.delete::<Workspace>("alice").await?;
    assert_eq!(sim.vms().await?, []);
    Ok(())
}

async fn a_sleeper_that_cannot_resume_stays_failed(world: &World) -> Result<()> {
    world.site.sim().switch(|switches| switches.never_snapshot = true).await?;
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "power: OnDemand").await?;
    world.site.vendor.stop(&world.site.vm(&vm).await?).await?;
    world.reason::<Workspace>("alice", Reason::Stopped).await?;
    let answer = world.answer(&world.ask("alice", json!({"wake": true})).await?).await?;
    assert_eq!(answer.summary.reason(), Some(Reason::VmLost));
    world.let_it_look().await?;
    assert_eq!(world.get::<Workspace>("alice").await?.status.unwrap().phase, Some(Phase::Failed));
    Ok(())
}

async fn a_slow_renewal_leaves_a_workspace_ready(world: &World) -> Result<()> {
    let sim = world.site.sim();
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    let before = world.get::<Workspace>("alice").await?.metadata.resource_version;
    sim.fault(Fault::once(Op::Extend, Effect::Delay(Duration::from_secs(2)))).await?;
    sim.age(&vm, Duration::from_mins(4 * 60 - 59)).await?;
    eventually("an extension", async || {
        Ok(world.calls().await?.contains(&Op::Extend).then_some(()))
    })
    .await?;
    world.let_it_look().await?;
    assert_eq!(world.get::<Workspace>("alice").await?.metadata.resource_version, before);
    Ok(())
}

async fn a_vm_that_cannot_resume_fails_and_is_kept(world: &World) -> Result<()> {
    world.image_environment("").await?;
    for (name, as_400) in [("gone-410", false), ("gone-400", true)] {
        let vm = world.ready_workspace(name, "").await?;
        world
            .site
            .sim()
            .switch(|switches| {
                (switches.never_snapshot, switches.unresumable_as_400) = (true, as_400)
            })
            .await?;
        world.power(name, "Stopped").await?;
        world.edit::<Workspace>(name, json!({"power": "Running"})).await?;
        let failed = world.reason::<Workspace>(name, Reason::VmLost).await?;
        assert_eq!(
            (failed.phase, failed.url, world.view(&vm).await?.boots),
            (Some(Phase::Failed), None, 1)
        );
    }
    Ok(())
}

async fn an_outage_fails_nothing(world: &World) -> Result<()> {
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    world.power("alice", "Stopped").await?;
    for (effect, reason) in [
        (status(403, None), Reason::Unauthorized),
        (status(503, None), Reason::ProviderUnavailable),
        (status(429, Some(3)), Reason::Throttled),
        (Effect::Html(404), Reason::ProviderUnavailable),
    ] {
        world.site.sim().clear_faults().await?;
        world.site.sim().fault(Fault { op: None, skip: 0, times: None, effect }).await?;
        // Each edit is an attempt, whatever the back-off has grown to.
        world
            .edit::<Workspace>(
                "alice",
                json!({"power": "Running", "env": [{"name": "A", "value": format!("{effect:?}")}]}),
            )
            .await?;
        let hindered = world.reason::<Workspace>("alice", reason).await?;
        assert_eq!((hindered.phase, hindered.failure), (Some(Phase::Stopped), None));
    }
    world.site.sim().clear_faults().await?;
    assert_eq!(world.vm_of("alice").await?, vm);
    Ok(())
}

async fn a_size_that_the_vendor_cannot_give_is_refused(world: &World) -> Result<()> {
    world.image_environment("resources: {cpu: 3}").await?;
    world.workspace("alice", "").await?;
    world.reason::<sandyard_api::Environment>("dev", Reason::Unsupported).await?;
    world.reason::<Workspace>("alice", Reason::Unsupported).await?;
    assert_eq!(world.calls().await?, []);
    Ok(())
}

async fn abandon_lets_go_of_a_vm_that_cannot_be_deleted(world: &World) -> Result<()> {
    world.image_environment("").await?;
    let vm = world.ready_workspace("alice", "").await?;
    world.site.sim().fault(Fault::always(Op::Delete, status(500, None))).await?;
    world.begin_deleting::<Workspace>("alice").await?;
    let stuck = world.reason::<Workspace>("alice", Reason::ProviderUnavailable).await?;
    assert!(
        stuck.phase == Some(Phase::Terminating)
            && message(&stuck.summary).contains(annotations::ABANDON),
        "{stuck:?}"
    );

    world.annotate::<Workspace>("alice", annotations::ABANDON, "yes").await?;
    world.gone::<Workspace>("alice").await?;
    assert!(world.event("alice", "Abandoned").await?.contains(&vm));
    Ok(())
}
