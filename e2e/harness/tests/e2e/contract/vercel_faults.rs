//! What the Vercel provider makes of a service that refuses, stalls or breaks. Always simulated.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};
use sandyard_providers::ErrorKind::*;
use sandyard_providers::{Launch, Output, Role, Size, State};
use sandyard_sim::{Effect, Fault, Op, Simulator};

use super::account::{Account, LEASE, shell};
use super::copies::copy_of;
use super::vercel::{KEY, simulated};
use super::{block_on, eventually, failure};
use sandyard_e2e::programs::simulator;

const MINUTE: Duration = Duration::from_secs(60);

/// With no guests, and so nothing to clean up but the simulator.
fn check(test: impl AsyncFnOnce(&Account, &Simulator) -> Result<()>) -> Result<()> {
    let sim = simulator("vercel", &["--light"])?;
    block_on(test(&simulated(&sim, "24h")?, &sim))
}

fn refusal(status: u16) -> Effect {
    Effect::Status { status, retry_after: None }
}

async fn count(sim: &Simulator, op: Op) -> Result<usize> {
    Ok(sim.calls().await?.iter().filter(|call| call.op == op).count())
}

#[test]
fn a_sandbox_is_made_to_last_in_the_region_and_size_asked() -> Result<()> {
    check(async |account, sim| {
        let golden = account.stop(&account.boot(&account.launch(Role::Golden)).await?).await?;
        let fork = account.fork_of(&golden, &account.snapshot(&golden).await?);
        let size = Size { millicpus: None, memory_bytes: Some(8 << 30) };
        account.boot(&Launch { size, ..fork }).await?;
        let vms = sim.vms().await?;
        let seen: Vec<_> =
            vms.iter().map(|vm| (vm.vcpus, &*vm.region, vm.snapshot_expiration)).collect();
        assert_eq!(seen, [(1, "sfo1", None), (4, "sfo1", None)]);
        Ok(())
    })
}

#[test]
fn a_disk_stays_in_its_region_and_keeps_its_images_digest() -> Result<()> {
    check(async |account, _| {
        let launch = Launch { region: Some("fra1".into()), ..account.launch(Role::Workspace) };
        let workspace = account.stop(&account.boot(&launch).await?).await?;
        let copy = copy_of(account, &workspace, &account.snapshot(&workspace).await?);
        let elsewhere = Launch { region: None, ..copy.clone() };
        assert_eq!(failure(account.provider.create(&elsewhere).await), Some(SnapshotNotFound));

        let golden = account.stop(&account.boot(&copy).await?).await?;
        let fork = account.fork_of(&golden, &account.snapshot(&golden).await?);
        let fork = account.boot(&fork).await?;
        assert_eq!((fork.region.as_deref(), &fork.image), (Some("fra1"), &workspace.image));
        assert!(fork.image.is_some_and(|image| image.contains("/base@sha256:")));
        Ok(())
    })
}

#[test]
fn a_failed_call_is_made_once_and_is_never_an_absence() -> Result<()> {
    check(async |account, sim| {
        let vm = account.workspace().await?;
        for (effect, on_read, on_write) in [
            (refusal(401), Unauthorized, Unauthorized),
            (refusal(403), Unauthorized, Unauthorized),
            (refusal(402), Billing, Billing),
            (refusal(500), Transient, Ambiguous),
            (refusal(503), Transient, Ambiguous),
            (Effect::Html(502), Transient, Ambiguous),
            (Effect::Html(404), Transient, Transient),
            (Effect::Html(400), Transient, Transient),
            (Effect::Html(307), Transient, Transient),
        ] {
            sim.clear_faults().await?;
            sim.clear_calls().await?;
            sim.fault(Fault { op: None, skip: 0, times: None, effect }).await?;
            let error = account.provider.observe(&vm.id).await.unwrap_err();
            assert_eq!(account.provider.observe(&vm.id).await, Err(error.clone()), "{effect:?}");
            assert!(!error.message.contains('<'), "{error}");
            let kinds = [
                failure(account.provider.list(None).await),
                failure(account.provider.create(&account.launch(Role::Workspace)).await),
                failure(account.provider.start(&vm).await),
                failure(account.provider.stop(&vm).await),
                failure(account.provider.delete(&vm.id).await),
            ];
            assert_eq!((error.kind, kinds[0]), (on_read, Some(on_read)), "{effect:?}");
            assert_eq!(kinds[1..], [Some(on_write); 4], "{effect:?}");
            assert_eq!(sim.calls().await?.len(), 7, "{effect:?}");
        }
        Ok(())
    })
}

#[test]
fn a_wrong_key_is_unauthorized_and_not_repeated() -> Result<()> {
    check(async |account, sim| {
        sim.switch(|switches| switches.valid_key = Some("another".into())).await?;
        let error = account.provider.observe("ws-1").await.unwrap_err();
        assert_eq!(error.kind, Unauthorized);
        assert!(!error.message.contains(KEY), "{error}");
        Ok(())
    })
}

#[test]
fn a_write_that_cannot_connect_has_changed_nothing() -> Result<()> {
    // Bound, so that nobody else gets the port, but not listening.
    let closed = tokio::net::TcpSocket::new_v4()?;
    closed.bind("127.0.0.1:0".parse()?)?;
    let spec = serde_json::json!({"vercel": {"teamId": "team_1", "projectId": "prj_1"}});
    let endpoint = format!("http://{}", closed.local_addr()?);
    let account = Account::new(spec, Some(&endpoint), Some(KEY), None)?;
    let error = block_on(account.provider.create(&account.launch(Role::Workspace))).unwrap_err();
    assert_eq!(error.kind, Transient);
    assert!(error.message.contains("Connection refused"), "{error}");
    Ok(())
}

#[test]
fn a_create_whose_answer_is_lost_is_in_doubt_until_observed() -> Result<()> {
    check(async |account, sim| {
        sim.fault(Fault::once(Op::Create, Effect::LoseAnswer)).await?;
        let launch = account.launch(Role::Workspace);
        assert_eq!(failure(account.provider.create(&launch).await), Some(Ambiguous));
        let vm = account.provider.observe(&launch.name).await?.context("it has landed")?;
        assert_eq!((vm.tags, count(sim, Op::Create).await?), (Some(launch.tags), 1));
        Ok(())
    })
}

#[test]
fn a_429_holds_back_the_whole_account() -> Result<()> {
    check(async |account, sim| {
        let throttle = |seconds| Effect::Status { status: 429, retry_after: Some(seconds) };
        sim.fault(Fault::once(Op::List, throttle(1))).await?;
        let start = Instant::now();
        let retry_after = Duration::from_secs(1);
        assert_eq!(failure(account.provider.list(None).await), Some(Throttled { retry_after }));
        account.provider.observe("ws-1").await?;
        assert!(start.elapsed() >= retry_after, "a short pause is slept through");

        sim.fault(Fault::once(Op::List, throttle(3600))).await?;
        account.provider.list(None).await.unwrap_err();
        sim.clear_calls().await?;
        let held = failure(account.neighbour()?.observe("ws-1").await);
        assert!(matches!(held, Some(Throttled { retry_after }) if retry_after > MINUTE * 50));
        assert_eq!(sim.calls().await?, []);
        Ok(())
    })
}

#[test]
fn the_budget_holds_its_rate() -> Result<()> {
    check(async |account, sim| {
        // Twenty a second, and a second's worth at once.
        account.connection.budget.set_requests_per_minute(NonZeroU32::new(1200));
        let launches: Vec<_> = (0..30).map(|_| account.launch(Role::Workspace)).collect();
        let start = Instant::now();
        tokio::try_join!(
            try_join_all(launches.iter().map(|launch| account.provider.create(launch))),
            try_join_all(launches.iter().map(|launch| account.provider.observe(&launch.name))),
        )?;
        assert!(start.elapsed() >= Duration::from_secs(2), "{:?}", start.elapsed());
        assert_eq!(sim.calls().await?.len(), 60);
        Ok(())
    })
}

#[test]
fn a_flood_of_stalled_creates_is_bounded_and_starves_nothing() -> Result<()> {
    const WIDTH: usize = 256;
    check(async |account, sim| {
        let vm = account.workspace().await?;
        sim.clear_calls().await?;
        sim.fault(Fault::always(Op::Create, Effect::Hang)).await?;
        let launches: Vec<_> = (0..10_000).map(|_| account.launch(Role::Workspace)).collect();
        let meanwhile = async {
            let full = async || Ok((count(sim, Op::Create).await? >= WIDTH).then_some(()));
            eventually("the flood", full).await?;
            account.provider.list(None).await?;
            account.provider.renew(&account.observe(&vm).await?, MINUTE).await?;
            account.provider.stop(&vm).await?;
            assert_eq!(count(sim, Op::Create).await?, WIDTH);
            Ok(())
        };
        tokio::select! {
            _ = join_all(launches.iter().map(|it| account.provider.create(it))) => unreachable!(),
            outcome = meanwhile => outcome,
        }
    })
}

#[test]
fn short_pages_miss_no_vm_while_others_come_and_go() -> Result<()> {
    check(async |account, sim| {
        sim.switch(|switches| switches.page_size = Some(2)).await?;
        let vms = try_join_all((0..7).map(|_| account.workspace())).await?;
        let (mut seen, mut cursor) = (Vec::new(), None);
        loop {
            let page = account.provider.list(cursor.as_deref()).await?;
            assert!(page.vms.len() <= 2);
            seen.extend(page.vms.into_iter().map(|vm| vm.id));
            let Some(next) = page.next else { break };
            cursor = Some(next);
            account.provider.delete(&seen[seen.len() - 1]).await?;
            account.workspace().await?;
        }
        for vm in vms {
            assert_eq!(seen.iter().filter(|id| **id == vm.id).count(), 1, "{seen:?}");
        }
        Ok(())
    })
}

#[test]
fn an_image_that_is_not_ready_is_preparing() -> Result<()> {
    check(async |account, sim| {
        sim.switch(|switches| switches.preparing_images.push("fresh".into())).await?;
        let outcome = account.provider.create(&account.launch_of("fresh", Role::Golden)).await;
        assert_eq!(failure(outcome), Some(ImagePreparing));
        Ok(())
    })
}

#[test]
fn a_failed_snapshot_is_reported_and_cannot_be_resumed_in_either_dialect() -> Result<()> {
    check(async |account, sim| {
        sim.switch(|switches| switches.fail_snapshots = true).await?;
        let vm = account.stop(&account.workspace().await?).await?;
        assert_eq!(failure(account.snapshots().current(&vm).await), Some(SnapshotFailed));
        for as_400 in [false, true] {
            sim.switch(|switches| switches.unresumable_as_400 = as_400).await?;
            assert_eq!(failure(account.provider.start(&vm).await), Some(Unresumable));
        }
        Ok(())
    })
}

#[test]
fn during_a_slow_stop_the_snapshot_is_still_the_last_boots() -> Result<()> {
    check(async |account, sim| {
        let vm = account.stop(&account.workspace().await?).await?;
        let old = account.snapshot(&vm).await?;
        let vm = account.start(&vm).await?;
        sim.switch(|switches| switches.stop_delay = MINUTE * 5).await?;
        for _ in 0..2 {
            account.provider.stop(&vm).await?;
        }
        assert_eq!(account.observe(&vm).await?.state, State::Stopping);
        assert_eq!(account.snapshots().current(&vm).await?, Some(old));
        assert_eq!(failure(account.provider.run(&vm, &shell("true")).await), Some(StateChanged));
        Ok(())
    })
}

#[test]
fn no_lease_is_asked_beyond_the_session_limit() -> Result<()> {
    check(async |unlimited, sim| {
        sim.switch(|switches| switches.session_cap = MINUTE * 45).await?;
        let limited = simulated(sim, "45m")?;
        let long = Launch { lease: MINUTE * 240, ..limited.launch(Role::Workspace) };
        let error = unlimited.provider.create(&long).await.unwrap_err();
        assert!(error.kind == Unsupported && error.message.contains("sessionLimit"), "{error:?}");
        limited.boot(&long).await?;

        let vm = limited.workspace().await?;
        assert_eq!(failure(unlimited.provider.renew(&vm, MINUTE * 240).await), Some(LeaseCapped));
        let renewed = limited.provider.renew(&vm, MINUTE * 240).await?;
        assert_eq!(renewed.lease_ends, vm.lease_ends.map(|end| end + (MINUTE * 45 - LEASE)));
        assert_eq!(failure(limited.provider.renew(&renewed, MINUTE).await), Some(LeaseCapped));
        assert_eq!(count(sim, Op::Extend).await?, 2, "the last was never sent");
        Ok(())
    })
}

#[test]
fn a_command_outlives_a_cut_stream_and_runs_once() -> Result<()> {
    let sim = simulator("vercel", &[])?;
    let account = simulated(&sim, "24h")?;
    block_on(async {
        let vm = account.workspace().await?;
        let command = shell("sleep 0.2; echo ran >> /var/tmp/runs; cat /var/tmp/runs; exit 5");
        sim.fault(Fault::once(Op::Run, Effect::CutStream)).await?;
        let output = account.provider.run(&vm, &command).await?;
        assert_eq!(output, Output { exit_code: 5, text: "ran\n".into() });
        assert_eq!((count(&sim, Op::Run).await?, count(&sim, Op::GetCommand).await?), (1, 1));

        sim.fault(Fault::once(Op::Run, Effect::CutStream)).await?;
        sim.fault(Fault::once(Op::GetCommand, refusal(503))).await?;
        assert_eq!(failure(account.provider.run(&vm, &command).await), Some(Ambiguous));
        Ok(())
    })
}
