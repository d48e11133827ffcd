//! The suite on the simulator or, if a key is given, on the real service. Then Blaxel's oddities,
//! always simulated.

use std::time::Duration;

use anyhow::{Context, Result};
use sandyard_e2e::programs::simulator;
use sandyard_providers::ErrorKind::*;
use sandyard_providers::{Executable, Injection, Launch, Network, Role, Size, State};
use sandyard_sim::{Effect, Fault, Op, Simulator, VmState};
use serde_json::{Value, json};

use super::account::{Account, LEASE, emptied, live, shell};
use super::openapi::{self, Document};
use super::{block_on, copies, eventually, failure};

const MINUTE: Duration = Duration::from_mins(1);

suite!(fixture);

#[test]
fn a_copy_has_the_files_and_needs_nothing_of_its_source() -> Result<()> {
    block_on(fixture(copies::a_copy_has_the_files_and_needs_nothing_of_its_source))
}

async fn fixture(case: impl AsyncFnOnce(&Account) -> Result<()>) -> Result<()> {
    if let Some([key, workspace]) = live("BLAXEL", ["KEY", "WORKSPACE"])? {
        let spec = json!({"blaxel": {"workspace": workspace}});
        return Account::new(spec, None, Some(&key), None)?.lend(case).await;
    }
    let sim = simulator("blaxel", &[])?;
    simulated(&sim)?.lend(case).await?;
    emptied(&sim).await
}

fn simulated(sim: &Simulator) -> Result<Account> {
    Account::new(json!({"blaxel": {"workspace": "acme"}}), Some(sim.url()), Some("key"), None)
}

fn check(args: &[&str], test: impl AsyncFnOnce(&Account, &Simulator) -> Result<()>) -> Result<()> {
    let sim = simulator("blaxel", args)?;
    block_on(async { test(&simulated(&sim)?, &sim).await })
}

/// What the account's owner might do in Blaxel's console, with no body if `body` is null.
async fn by_hand(sim: &Simulator, method: &str, path: &str, body: Value) -> Result<Value> {
    let request = sandyard_e2e::http()?
        .request(method.parse()?, format!("{}{path}", sim.url()))
        .bearer_auth("key")
        .header("x-blaxel-workspace", "acme")
        .header("blaxel-version", "2026-04-28");
    let request = if body.is_null() { request } else { request.json(&body) };
    Ok(request.send().await?.error_for_status()?.json().await?)
}

/// The state of the first VM, once it has been left alone for long enough to go into standby.
async fn left_alone(sim: &Simulator) -> Result<VmState> {
    sim.age(&sim.vms().await?[0].name, MINUTE).await?;
    Ok(sim.vms().await?[0].state)
}

#[test]
fn a_vm_stays_awake_until_it_is_paused_and_then_nothing_but_start_wakes_it() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let vm = account.workspace().await?;
        assert_eq!(left_alone(sim).await?, VmState::Running);

        account.provider.pause(&vm, false).await?;
        assert_eq!(left_alone(sim).await?, VmState::Paused);
        let paused = account.observe(&vm).await?;
        assert_eq!((paused.state, account.list().await?[0].state), (State::Paused, State::Paused));
        assert_eq!(failure(account.provider.run(&vm, &shell("true")).await), Some(StateChanged));
        let health = format!("{}/.sandyard/health", vm.url().unwrap());
        assert_eq!(sandyard_e2e::http()?.get(health).send().await?.status(), 401);
        assert_eq!(sim.vms().await?[0].state, VmState::Paused);

        assert_eq!(account.provider.start(&paused).await?, vm);
        assert_eq!(left_alone(sim).await?, VmState::Running);
        Ok(())
    })
}

#[test]
fn a_vm_that_nothing_holds_up_has_a_lease_to_renew() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let vm = account.workspace().await?;
        let is_held_by_a_renewal = async || {
            let loose = account.observe(&vm).await?;
            assert_eq!((loose.state, loose.lease_ends.is_some()), (State::Running, true));
            assert_eq!(account.list().await?[0].lease_ends, loose.lease_ends);
            assert_eq!(account.provider.renew(&loose, LEASE).await?, vm);
            assert_eq!(left_alone(sim).await?, VmState::Running);
            anyhow::Ok(())
        };
        let keeper = format!("/sbx/{}/process/sandyard-keeper/kill", vm.id);
        by_hand(sim, "DELETE", &keeper, Value::Null).await?;
        assert_eq!(left_alone(sim).await?, VmState::Paused);
        is_held_by_a_renewal().await.context("its keeper was killed")?;

        account.provider.pause(&vm, false).await?;
        left_alone(sim).await?;
        account.start(&account.stop(&vm).await?).await?;
        is_held_by_a_renewal().await.context("it was archived while paused")?;

        sim.fault(Fault::once(Op::Kill, Effect::Html(502))).await?;
        assert_eq!(failure(account.provider.pause(&vm, false).await), Some(Ambiguous));
        is_held_by_a_renewal().await.context("a pause was cut short")
    })
}

#[test]
fn nothing_comes_back_after_a_stop_and_no_process_is_in_a_snapshot() -> Result<()> {
    check(&[], async |account, sim| {
        let vm = account.workspace().await?;
        assert_eq!(account.sh(&vm, "echo ${PORT-unset}").await?, "unset");
        let relaunched = json!({"command": "exec sleep 4321"});
        by_hand(sim, "POST", &format!("/sbx/{}/process", vm.id), relaunched.clone()).await?;
        let vm = account.start(&account.stop(&vm).await?).await?;
        assert_eq!(account.sh(&vm, "grep -las '^sleep' /proc/[0-9]*/cmdline | wc -l").await?, "0");

        // If the stop cannot end it, it is there in the cold boot.
        by_hand(sim, "POST", &format!("/sbx/{}/process", vm.id), relaunched).await?;
        sim.fault(Fault::once(Op::ListCommands, Effect::Html(502))).await?;
        let id = account.snapshot(&account.stop(&vm).await?).await?.id;
        let snapshot = sim.snapshots().await?.into_iter().find(|it| it.id == id).unwrap();
        assert_eq!((snapshot.processes, sim.vms().await?[0].state), (0, VmState::Stopped));
        Ok(())
    })
}

#[test]
fn a_create_goes_on_behind_a_gateway_timeout() -> Result<()> {
    check(&["--light", "--create-delay", "5m"], async |account, sim| {
        let launch = account.launch(Role::Workspace);
        assert_eq!(failure(account.provider.create(&launch).await), Some(Ambiguous));
        assert_eq!(account.provider.create(&launch).await?.state, State::Unfinished);
        sim.age(&launch.name, MINUTE * 5).await?;
        let vm = account.provider.create(&launch).await?;
        assert_eq!((vm.state, vm.routes.len(), sim.vms().await?.len()), (State::Running, 2, 1));
        Ok(())
    })
}

#[test]
fn a_sandbox_that_cannot_be_reached_yet_is_not_gone() -> Result<()> {
    check(&["--light", "--boot-delay", "5m"], async |account, sim| {
        let launch = account.launch(Role::Workspace);
        assert_eq!(failure(account.provider.create(&launch).await), Some(StateChanged));
        assert_eq!(account.list().await?[0].state, State::Unfinished);
        sim.age(&launch.name, MINUTE * 5).await?;
        assert_eq!(account.provider.create(&launch).await?.state, State::Running);
        Ok(())
    })
}

#[test]
fn a_fork_whose_answer_is_lost_is_finished_whatever_labels_it_began_with() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let (golden, snapshot) = account.golden("true").await?;
        let (newer, newer_snapshot) = account.golden("true").await?;
        let lose = async |launch: &Launch| {
            sim.fault(Fault::once(Op::Fork, Effect::LoseAnswer)).await?;
            assert_eq!(failure(account.provider.create(launch).await), Some(Ambiguous));
            let begun = account.provider.observe(&launch.name).await?.context("it has landed")?;
            assert_eq!((begun.state, begun.tags), (State::Unfinished, None));
            assert!(account.list().await?.iter().all(|vm| vm.id != launch.name));
            anyhow::Ok(sim.vms().await?.pop().unwrap().tags.is_empty())
        };
        for began_unlabelled in [false, true] {
            let launch = account.fork_of(&golden, &snapshot);
            assert_eq!(lose(&launch).await?, began_unlabelled);
            let fork = account.provider.create(&launch).await?;
            assert_eq!((fork.state, fork.tags), (State::Running, Some(launch.tags)));
        }

        // A newer revision has been published in between.
        let old = account.fork_of(&golden, &snapshot);
        lose(&old).await?;
        let new = Launch { name: old.name, ..account.fork_of(&newer, &newer_snapshot) };
        assert_eq!(failure(account.provider.create(&new).await), Some(Transient));
        account.provider.create(&new).await?;
        assert_eq!(sim.vms().await?.pop().unwrap().source_snapshot, Some(newer_snapshot.id));
        Ok(())
    })
}

#[test]
fn a_fork_that_has_lost_its_labels_is_not_taken_for_a_new_one() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let (golden, snapshot) = account.golden("true").await?;
        let launch = account.fork_of(&golden, &snapshot);
        let vm = account.boot(&launch).await?;
        let path = format!("/v0/sandboxes/{}", vm.id);
        let mut sandbox = by_hand(sim, "GET", &path, Value::Null).await?;
        sandbox["metadata"]["labels"] = json!({"owner": "someone"});
        by_hand(sim, "PUT", &path, sandbox).await?;

        let stripped = account.observe(&vm).await?;
        assert_eq!((stripped.state, stripped.tags), (State::Unknown, None));
        assert_eq!(failure(account.provider.create(&launch).await), Some(NameTaken));
        assert_eq!(sim.vms().await?[1].tags.len(), 1);
        Ok(())
    })
}

#[test]
fn a_failed_snapshot_is_reported_with_the_vm_stopped() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let vm = account.stop(&account.workspace().await?).await?;
        sim.switch(|switches| switches.fail_snapshots = true).await?;
        let failed = async || Ok(failure(account.snapshots().current(&vm).await));
        assert_eq!(eventually("a failure", failed).await?, SnapshotFailed);
        assert_eq!(sim.vms().await?[0].state, VmState::Stopped);
        Ok(())
    })
}

#[test]
fn what_cannot_be_done_safely_is_refused_by_name() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let (golden, snapshot) = account.golden("true").await?;
        let (host, header) = ("api.test".into(), "x-api-key".into());
        let injections = vec![Injection { host, header, replaces: None, value: "secret".into() }];
        let with = |network| Launch { network, ..account.launch(Role::Workspace) };
        let size = Size { millicpus: Some(4000), memory_bytes: None };
        for (launch, named) in [
            (with(Network { allow: Some(vec![]), ..Network::default() }), "egress"),
            (with(Network { injections, ..Network::default() }), "brokered"),
            (Launch { ports: vec![8080], ..account.launch(Role::Workspace) }, "8080"),
            (Launch { size, ..account.fork_of(&golden, &snapshot) }, "2048Mi"),
        ] {
            let error = account.provider.create(&launch).await.unwrap_err();
            assert!(error.kind == Unsupported && error.message.contains(named), "{error:?}");
        }
        assert_eq!(sim.vms().await?.len(), 1);
        Ok(())
    })
}

#[test]
fn each_refusal_has_its_meaning_and_none_is_an_absence() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let vm = account.workspace().await?;
        sim.switch(|switches| switches.vm_quota = Some(1)).await?;
        let another = account.launch(Role::Workspace);
        assert_eq!(failure(account.provider.create(&another).await), Some(Quota));

        let status = |status, retry_after| Effect::Status { status, retry_after };
        for (effect, kind) in [
            (status(402, None), Billing),
            (status(404, None), Transient),
            (status(500, None), Transient),
            (Effect::Html(404), Transient),
            (Effect::Html(200), Transient),
            (status(429, Some(1)), Throttled { retry_after: Duration::from_secs(1) }),
        ] {
            sim.fault(Fault::once(Op::Get, effect)).await?;
            assert_eq!(failure(account.provider.observe(&vm.id).await), Some(kind), "{effect:?}");
        }
        sim.switch(|switches| switches.valid_key = Some("another".into())).await?;
        assert_eq!(failure(account.provider.observe(&vm.id).await), Some(Unauthorized));
        Ok(())
    })
}

#[test]
fn short_pages_hold_every_vm_of_ours_and_none_that_merely_mentions_us() -> Result<()> {
    check(&["--light"], async |account, sim| {
        sim.switch(|switches| switches.page_size = Some(1)).await?;
        let mut lookalike = account.launch(Role::Workspace);
        lookalike.tags.installation.push('2');
        account.provider.create(&lookalike).await?;
        let mut ours = [account.workspace().await?.id, account.workspace().await?.id];
        ours.sort();
        assert_eq!(account.list().await?.into_iter().map(|vm| vm.id).collect::<Vec<_>>(), ours);
        Ok(())
    })
}

#[test]
fn a_vm_is_deleted_in_an_account_that_has_no_snapshots() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let forbidden = Effect::Status { status: 403, retry_after: None };
        sim.fault(Fault::always(Op::ListSnapshots, forbidden)).await?;
        account.provider.delete(&account.workspace().await?.id).await?;
        emptied(sim).await
    })
}

#[test]
#[ignore = "needs Blaxel's document in SANDYARD_VENDOR_SPECS"]
fn every_request_to_a_sandbox_fits_the_openapi_document() -> Result<()> {
    check(&[], async |account, sim| {
        sim.switch(|switches| switches.record_requests = true).await?;
        let vm = account.workspace().await?;
        account.provider.upload(&vm, &Executable::pack("/var/tmp/a".into(), b"a")?).await?;
        account.sh(&vm, "true").await?;
        account.stop(&vm).await?;

        // The document does not cover the control plane.
        let (mut requests, gateway) = (openapi::requests(sim).await?, format!("/sbx/{}", vm.id));
        requests.retain(|request| request.path.starts_with(&gateway));
        requests.iter_mut().for_each(|request| request.path.replace_range(..gateway.len(), ""));
        let used = Document::of("blaxel")?.check(&requests)?;
        assert_eq!(used.len(), 7, "{used:?}");
        Ok(())
    })
}
