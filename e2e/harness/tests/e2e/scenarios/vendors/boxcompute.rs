//! One address that lasts an hour, a short lease, slow stops, and nothing but `/workspace`.

use std::time::Duration;

use anyhow::{Context, Result};
use sandyard_api::workspace::WorkspaceStatus;
use sandyard_api::{Environment, GoldenImage, Reason, Workspace, annotations};
use sandyard_e2e::site::KEY;
use sandyard_e2e::{eventually, http, unique};
use sandyard_sim::{Effect, Fault, Op};
use serde_json::{Value, json};

use crate::scenarios::plugin::laptop::{Laptop, Running};
use crate::scenarios::plugin::ports::WEB_SERVER;
use crate::scenarios::world::{World, message};

scenarios! {
    boxcompute => [
        sessions_outlast_a_new_address_and_one_that_the_vendor_forgets,
        an_address_whose_answer_is_lost_costs_a_restart_and_no_file,
        the_idle_stop_is_put_off_and_a_slow_stop_is_seen_through,
        a_full_account_is_named_and_heals,
        what_it_lacks_is_refused_with_a_condition,
    ],
}

const COUNT_BOOTS: &str = "onBoot: [{name: count, run: echo boot >> boots.log}]";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// The operator's clock cannot be moved, but its record can.
async fn backdate(world: &World, record: Value) -> Result<()> {
    world.patch_status::<Workspace>("alice", json!({"vm": record})).await?;
    world.annotate::<Workspace>("alice", annotations::RETRY, &unique("look")).await
}

fn route(status: &WorkspaceStatus) -> Option<String> {
    Some(status.vm.as_ref()?.route.as_ref()?.id.clone())
}

async fn until_line(command: &mut Running, words: &str) -> Result<()> {
    while !command.line().await?.contains(words) {}
    Ok(())
}

async fn sessions_outlast_a_new_address_and_one_that_the_vendor_forgets(
    world: &World,
) -> Result<()> {
    let services = json!([
        {"name": "web", "run": WEB_SERVER, "port": 3000},
        {"name": "news", "run": "echo first >news; tail -f news"},
    ]);
    world.image_environment(&format!("services: {services}")).await?;
    let vm = world.ready_workspace("alice", "").await?;
    let (laptop, http) = (Laptop::new(world)?, http()?);
    laptop.sh("echo 'kept=42; echo first-$kept' >keys").await?;
    let mut shell = laptop.start("bash -c 'exec $S shell alice < <(tail --pid $$ -f keys)'")?;
    let mut log = laptop.start("$S logs alice news -f")?;
    let mut forward = laptop.start("$S port-forward alice :3000 -o json")?;
    let mut open = laptop.start("$S open alice --print")?;
    let port = serde_json::from_str::<Value>(&forward.line().await?)?["local"].clone();
    let links = [format!("http://127.0.0.1:{port}"), open.line().await?];
    until_line(&mut shell, "first-42").await?;
    assert_eq!(log.line().await?, "first");

    for cause in ["rotated", "forgotten"] {
        let old = route(&world.ready::<Workspace>("alice").await?).context("no route")?;
        if cause == "rotated" {
            backdate(world, json!({"route": {"expiresAt": LONG_AGO}})).await?;
        } else {
            let url = format!("{}/api/v2/sandboxes/{vm}/previews/{old}", world.site.sim().url());
            http.delete(url).bearer_auth(KEY.trim()).send().await?.error_for_status()?;
        }
        world.until::<Workspace>("alice", cause, |now| route(now).as_ref() != Some(&old)).await?;

        laptop.sh(&format!("echo 'echo {cause}-$kept; echo {cause} >>news' >>keys")).await?;
        until_line(&mut shell, &format!("{cause}-42")).await?;
        assert_eq!(log.line().await?, cause);
        for link in &links {
            assert_eq!(http.get(link).send().await?.text().await?, "hello");
        }
    }
    assert_eq!(world.view(&vm).await?.boots, 1);
    Ok(())
}

async fn an_address_whose_answer_is_lost_costs_a_restart_and_no_file(world: &World) -> Result<()> {
    let lose_one = || world.site.sim().fault(Fault::once(Op::OpenRoute, Effect::LoseAnswer));
    lose_one().await?;
    world.image_environment(COUNT_BOOTS).await?;
    let vm = world.ready_workspace("alice", "").await?;
    assert_eq!(world.view(&vm).await?.boots, 2);

    lose_one().await?;
    backdate(world, json!({"route": {"expiresAt": LONG_AGO}})).await?;
    assert_eq!(world.reason::<Workspace>("alice", Reason::AgentUnreachable).await?.url, None);
    backdate(world, json!({"since": LONG_AGO, "lockedOutSince": LONG_AGO})).await?;
    world.event("alice", "LockedOut").await?;
    assert_eq!(
        Laptop::new(world)?.sh("$S exec --wake alice -- cat boots.log").await?,
        "boot\nboot"
    );
    assert_eq!(world.view(&vm).await?.boots, 3);
    Ok(())
}

async fn the_idle_stop_is_put_off_and_a_slow_stop_is_seen_through(world: &World) -> Result<()> {
    let sim = world.site.sim();
    world.image_environment(COUNT_BOOTS).await?;
    let vm = world.ready_workspace("alice", "").await?;
    for _ in 0..2 {
        sim.clear_calls().await?;
        sim.age(&vm, Duration::from_mins(21)).await?;
        let renewed = async || Ok(world.calls().await?.contains(&Op::Extend).then_some(()));
        eventually("a renewal", renewed).await?;
        world.let_it_look().await?;
    }
    assert_eq!(world.view(&vm).await?.boots, 1);

    // Asking the agent whether anyone is there is itself a use, after which a stop is refused.
    sim.switch(|switches| switches.stop_delay = Duration::from_secs(2)).await?;
    sim.clear_calls().await?;
    world.image_environment(&format!("{COUNT_BOOTS}\nidleTimeout: 1s")).await?;
    world.edit::<Workspace>("alice", json!({"power": "OnDemand"})).await?;
    world.reason::<Workspace>("alice", Reason::Stopped).await?;
    assert!(!world.calls().await?.contains(&Op::Run), "an agent was started in a stopping VM");
    world.power("alice", "Running").await?;
    assert_eq!(world.sh("alice", "ls -A; cat boots.log").await?, "boots.log\nboot\nboot");
    Ok(())
}

async fn a_full_account_is_named_and_heals(world: &World) -> Result<()> {
    world.site.sim().switch(|switches| switches.vm_quota = Some(0)).await?;
    world.image_environment("").await?;
    world.workspace("alice", "").await?;
    world.reason::<Workspace>("alice", Reason::QuotaExceeded).await?;
    world.site.sim().switch(|switches| switches.vm_quota = None).await?;
    world.ready::<Workspace>("alice").await?;
    assert_eq!(world.site.vms().await?.len(), 1);
    Ok(())
}

async fn what_it_lacks_is_refused_with_a_condition(world: &World) -> Result<()> {
    world.golden("true", "", "").await?;
    let golden = world.reason::<GoldenImage>("web", Reason::Unsupported).await?;
    assert!(message(&golden.summary).contains("onBoot"), "{golden:?}");
    for (spec, named) in [
        ("source: {image: 'node:22'}", "onBoot"),
        ("services: [{name: web, run: serve, port: 80, public: true}]", "public"),
    ] {
        world.environment(spec).await?;
        let refused = world.reason::<Environment>("dev", Reason::Unsupported).await?;
        assert!(message(&refused.summary).contains(named), "{refused:?}");
    }
    assert_eq!(world.calls().await?, []);
    Ok(())
}
