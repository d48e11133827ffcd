//! What is peculiar to Runtime Cloud, and what its provider makes of trouble. Always simulated.

use std::time::Duration;

use anyhow::{Context, Result};
use sandyard_e2e::http;
use sandyard_e2e::programs::simulator;
use sandyard_providers::ErrorKind::*;
use sandyard_providers::{Injection, Launch, Network, Role, Size, Source, State, Vm};
use sandyard_sim::{Effect, Fault, Op, Simulator, SnapshotStatus, VmState};
use serde_json::{Value, json};

use super::account::{Account, shell};
use super::{block_on, eventually, failure};

pub const KEY: &str = "rtkey_contract";

pub fn account_with(sim: &Simulator, key: &str) -> Result<Account> {
    Account::new(json!({"runtime": {}}), Some(sim.url()), Some(key), Some("base"))
}

fn check(args: &[&str], test: impl AsyncFnOnce(&Account, &Simulator) -> Result<()>) -> Result<()> {
    let sim = simulator("runtime", args)?;
    block_on(test(&account_with(&sim, KEY)?, &sim))
}

fn refusal(status: u16) -> Effect {
    Effect::Status { status, retry_after: None }
}

fn brokering(keys: &[(&str, &str)]) -> Network {
    let injections = keys.iter().map(|&(host, value)| Injection {
        host: host.into(),
        header: "x-api-key".into(),
        replaces: None,
        value: value.into(),
    });
    Network { allow: None, injections: injections.collect() }
}

async fn secrets(sim: &Simulator) -> Result<Vec<Value>> {
    let answer = http()?.get(format!("{}/v2/secrets", sim.url())).bearer_auth(KEY).send().await?;
    Ok(serde_json::from_value(answer.json::<Value>().await?["items"].take())?)
}

#[test]
fn a_sandbox_neither_pauses_nor_wakes_by_itself() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let vm = account.workspace().await?;
        sim.age(&vm.id, Duration::from_hours(1000)).await?;
        assert_eq!(account.observe(&vm).await?.state, State::Running);
        for (until_traffic, state) in [(false, State::Paused), (true, State::Running)] {
            account.provider.pause(&vm, until_traffic).await?;
            account.list().await?;
            assert_eq!(account.observe(&vm).await?.state, State::Paused);
            http()?.get(format!("{}/.sandyard/health", vm.url().unwrap())).send().await?;
            assert_eq!(account.observe(&vm).await?.state, state);
        }
        account.stop(&vm).await?;
        assert_eq!(failure(account.provider.run(&vm, &shell("true")).await), Some(StateChanged));
        Ok(())
    })
}

#[test]
fn a_stop_ends_what_was_paused_and_what_ignores_term() -> Result<()> {
    check(&[], async |account, _| {
        let vm = account.workspace().await?;
        let polite = "trap \"echo saved > /var/tmp/last; exit\" TERM; touch /var/tmp/polite";
        let deaf = "trap \"\" TERM; touch /var/tmp/deaf";
        for first in [polite, deaf] {
            let script = format!("{first}; while :; do sleep 1; done");
            account.sh(&vm, &format!("setsid sh -c '{script}' >/dev/null 2>&1 &")).await?;
        }
        let both_run = "until test -e /var/tmp/polite -a -e /var/tmp/deaf; do sleep 0.1; done";
        account.sh(&vm, both_run).await?;
        account.provider.pause(&vm, false).await?;
        let vm = account.start(&account.stop(&vm).await?).await?;
        let left = account.sh(&vm, "set -- /proc/[0-9]*; echo $#; cat /var/tmp/last").await?;
        assert_eq!(left, "2\nsaved", "only init and this shell");
        Ok(())
    })
}

#[test]
fn secrets_are_scoped_to_one_sandbox_and_go_with_it() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let network = brokering(&[("a.test", "key-a"), ("b.test", "key-b"), ("c.test", "key-c")]);
        let launch = Launch { network, ..account.launch(Role::Workspace) };
        let missing = Launch { source: Source::Image(Some("none".into())), ..launch.clone() };
        assert_eq!(failure(account.provider.create(&missing).await), Some(ImageNotFound));
        assert!(secrets(sim).await?.is_empty());

        let vm = account.boot(&launch).await?;
        let installation = &account.connection.installation;
        let own = json!({"sandyard-installation": installation, "sandyard-vm": vm.id});
        let scopes: Vec<_> = secrets(sim).await?.iter().map(|it| it["scope"].clone()).collect();
        assert_eq!(scopes, vec![json!({"labelsAny": [own]}); 3]);

        // A clean-up that breaks off half way is finished by the next.
        sim.fault(Fault { skip: 1, ..Fault::once(Op::DeleteSecret, refusal(500)) }).await?;
        let fewer = brokering(&[("c.test", "key-c")]);
        assert_eq!(failure(account.provider.set_network(&vm, &fewer).await), Some(Ambiguous));
        account.provider.set_network(&vm, &fewer).await?;
        let hosts: Vec<_> = secrets(sim).await?.iter().map(|it| it["hosts"].clone()).collect();
        assert_eq!(hosts, [json!(["c.test"])]);

        let bad = brokering(&[("c.test", "sesame\t")]);
        let refused = account.provider.set_network(&vm, &bad).await.unwrap_err();
        assert!(refused.kind == Unsupported && !refused.message.contains("sesame"), "{refused}");

        account.provider.delete(&vm.id).await?;
        assert!(secrets(sim).await?.is_empty());
        Ok(())
    })
}

#[test]
fn a_create_that_breaks_off_is_finished_or_leaves_nothing() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let launch = account.launch(Role::Workspace);
        sim.fault(Fault::once(Op::OpenRoute, refusal(503))).await?;
        assert_eq!(failure(account.provider.create(&launch).await), Some(Ambiguous));
        assert_eq!(account.list().await?[0].state, State::Unfinished);
        let mut rival = launch.clone();
        rival.tags.installation = "another".into();
        assert_eq!(failure(account.provider.create(&rival).await), Some(NameTaken));
        let vm = account.provider.create(&launch).await?;
        assert_eq!((vm.state, vm.routes.len()), (State::Running, 2));

        // As for an account without credit, which may have no public preview.
        sim.fault(Fault::always(Op::OpenRoute, refusal(402))).await?;
        let unpaid = account.provider.create(&account.launch(Role::Workspace)).await;
        assert_eq!((failure(unpaid), sim.vms().await?.len()), (Some(Billing), 1));
        Ok(())
    })
}

#[test]
fn a_workspace_keeps_one_image_of_its_disk_and_stays_stopped() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let stopped = account.stop(&account.workspace().await?).await?;
        let after = |boot: &str| Vm { boot: Some(boot.into()), ..stopped.clone() };
        sim.fault(Fault::once(Op::Snapshot, Effect::LoseAnswer)).await?;
        assert_eq!(failure(account.snapshots().current(&after("1")).await), Some(Ambiguous));
        assert_eq!(sim.vms().await?[0].state, VmState::Paused);
        account.snapshot(&after("1")).await?;
        account.snapshot(&after("2")).await?;
        let statuses: Vec<_> = sim.snapshots().await?.iter().map(|it| it.status).collect();
        assert_eq!(statuses, [SnapshotStatus::Deleted, SnapshotStatus::Created]);

        sim.switch(|switches| switches.fail_snapshots = true).await?;
        let outcome = async || Ok(failure(account.snapshots().current(&after("3")).await));
        assert_eq!(eventually("a failure", outcome).await?, SnapshotFailed);
        assert_eq!(account.observe(&stopped).await?.state, State::Stopped);
        Ok(())
    })
}

#[test]
fn a_failed_call_is_made_once_and_is_never_an_absence() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let (provider, vm) = (&account.provider, account.workspace().await?);
        let throttled = Throttled { retry_after: Duration::ZERO };
        for (effect, on_read, on_write) in [
            (refusal(401), Unauthorized, Unauthorized),
            (refusal(402), Billing, Billing),
            (refusal(403), Unauthorized, Unauthorized),
            (refusal(500), Transient, Ambiguous),
            (refusal(503), Transient, Transient),
            (refusal(200), Transient, Ambiguous),
            (Effect::Html(200), Transient, Ambiguous),
            (Effect::Html(404), Transient, Transient),
            (Effect::Status { status: 429, retry_after: Some(0) }, throttled, throttled),
        ] {
            sim.clear_faults().await?;
            sim.clear_calls().await?;
            sim.fault(Fault { op: None, skip: 0, times: None, effect }).await?;
            let reads =
                [failure(provider.observe(&vm.id).await), failure(provider.list(None).await)];
            // With a named image, a create would begin with a read.
            let launch = Launch { source: Source::Image(None), ..account.launch(Role::Workspace) };
            let writes = [
                failure(provider.create(&launch).await),
                failure(provider.set_network(&vm, &Network::default()).await),
                failure(provider.run(&vm, &shell("true")).await),
            ];
            assert_eq!((reads, writes), ([Some(on_read); 2], [Some(on_write); 3]), "{effect:?}");
            assert_eq!(sim.calls().await?.len(), 5, "{effect:?}");
        }
        Ok(())
    })
}

#[test]
fn what_cannot_work_is_refused_by_name() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let signing =
            account_with(sim, " rtsk_sesame\n").err().context("it was taken")?.to_string();
        assert!(signing.contains("rtsk_") && !signing.contains("sesame"), "{signing}");

        let launch = account.launch(Role::Workspace);
        let sized = |millicpus, memory_bytes| Launch {
            size: Size { millicpus, memory_bytes },
            ..launch.clone()
        };
        let network = brokering(&[("a.test", &"k".repeat(8193))]);
        for (launch, named) in [
            (sized(Some(1500), None), "whole vCPUs"),
            (sized(None, Some(512 << 20)), "1Gi"),
            (Launch { region: Some("sfo1".into()), ..launch.clone() }, "regions"),
            (Launch { network, ..launch.clone() }, "8192"),
        ] {
            let error = account.provider.create(&launch).await.unwrap_err();
            assert!(error.kind == Unsupported && error.message.contains(named), "{error}");
        }
        assert_eq!(sim.calls().await?, []);
        let odd = sized(Some(3000), Some(1536 << 20));
        assert_eq!(account.boot(&odd).await?.size, odd.size);

        sim.switch(|switches| switches.vm_quota = Some(1)).await?;
        let another = account.launch(Role::Workspace);
        assert_eq!(failure(account.provider.create(&another).await), Some(Quota));
        sim.switch(|switches| switches.valid_key = Some("another".into())).await?;
        assert_eq!(failure(account.provider.observe(&odd.name).await), Some(Unauthorized));
        Ok(())
    })
}

#[test]
fn short_pages_lose_no_sandbox_and_no_route() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let (first, second) = (account.workspace().await?, account.workspace().await?);
        sim.switch(|switches| switches.page_size = Some(1)).await?;
        let listed: Vec<_> = account.list().await?.into_iter().map(|vm| vm.id).collect();
        assert_eq!(listed, [second.id, first.id.clone()]);
        assert_eq!(account.observe(&first).await?, first);
        Ok(())
    })
}

#[test]
fn a_command_outlasts_its_stream_and_a_signal_is_an_exit_code() -> Result<()> {
    check(&[], async |account, sim| {
        let vm = account.workspace().await?;
        sim.fault(Fault::once(Op::Run, Effect::CutStream)).await?;
        assert_eq!(account.provider.run(&vm, &shell("sleep 0.2; exit 5")).await?.exit_code, 5);
        assert_eq!(account.provider.run(&vm, &shell("kill $$")).await?.exit_code, 143);
        Ok(())
    })
}
