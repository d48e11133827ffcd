//! What is peculiar to E2B, and what its provider makes of trouble. Always simulated.

use std::time::Duration;

use anyhow::{Context, Result};
use sandyard_e2e::http;
use sandyard_e2e::programs::simulator;
use sandyard_providers::ErrorKind::*;
use sandyard_providers::{
    Executable, Injection, Launch, Network, Role, Size, Sleep, Source, State, Vm,
};
use sandyard_sim::{Effect, Fault, Op, Simulator, SnapshotStatus, VmState};

use super::account::{Account, PORT, shell};
use super::e2b::simulated;
use super::openapi::{self, Document};
use super::{block_on, eventually, failure};

const HOUR: Duration = Duration::from_hours(1);
const LIGHT: &[&str] = &["--light"];

fn check(args: &[&str], test: impl AsyncFnOnce(&Account, &Simulator) -> Result<()>) -> Result<()> {
    let sim = simulator("e2b", args)?;
    block_on(async { test(&simulated(&sim)?, &sim).await })
}

fn brokering(value: &str) -> Network {
    let (host, header) = ("a.test".to_owned(), "x-api-key".into());
    let injection = Injection { host: host.clone(), header, replaces: None, value: value.into() };
    Network { allow: Some(vec![host]), injections: vec![injection] }
}

async fn kept_snapshots(sim: &Simulator) -> Result<usize> {
    Ok(sim.snapshots().await?.iter().filter(|it| it.status == SnapshotStatus::Created).count())
}

#[test]
fn no_port_but_the_launchs_is_reachable_in_any_boot() -> Result<()> {
    // Services that the user has enabled: on our port, on any address, and on localhost alone.
    const PORTS: [u16; 3] = [PORT, 8080, 8081];
    const ENABLE: &str = r#"
        cat >/root/serve <<'END'
            for ([7373, "0.0.0.0"], [8080, "0.0.0.0"], [8081, "127.0.0.1"]) {
                my $server = IO::Socket::INET->new(LocalAddr => "$$_[1]:$$_[0]", Listen => 8) or die;
                next if fork;
                while (my $client = $server->accept) {
                    1 while <$client> =~ /\S/;
                    print $client "HTTP/1.0 200 OK\r\n\r\n";
                }
            }
END
        serve='perl -MIO::Socket::INET /root/serve >/dev/null 2>&1'
        mkdir /etc/systemd/system/multi-user.target.wants
        echo "ExecStart=$serve" >/etc/systemd/system/multi-user.target.wants/web.service
        eval "$serve""#;
    check(&[], async |account, _| {
        let reached = async |vm: &Vm| {
            let knock = async |port: u16| {
                let url = vm.routes[&PORT].replacen(&format!("//{PORT}"), &format!("//{port}"), 1);
                anyhow::Ok(http()?.get(url).send().await?.status().is_success())
            };
            futures::future::try_join_all(PORTS.map(knock)).await
        };
        let vm = account.workspace().await?;
        account.sh(&vm, ENABLE).await?;
        assert_eq!(reached(&vm).await?, [true, false, false]);

        // We run nothing in this boot, as if someone else had resumed it.
        let vm = account.start(&account.stop(&vm).await?).await?;
        assert_eq!(reached(&vm).await?, [true, false, false]);
        account.sh(&vm, "curl -fs --noproxy '*' localhost:8080 localhost:8081").await?;

        account.sh(&vm, "iptables -t raw --flush").await?;
        assert_eq!(reached(&vm).await?, [true; 3], "the simulator publishes them all");
        Ok(())
    })
}

#[test]
fn nothing_runs_in_a_sandbox_whose_ports_cannot_be_blocked() -> Result<()> {
    check(&[], async |account, sim| {
        let vm = account.workspace().await?;
        let disk = sim.vms().await?.remove(0).disk.context("it has a disk")?;
        std::fs::remove_dir(disk.join("run/systemd/system"))?;
        let error = account.provider.run(&vm, &shell("touch /ran")).await.unwrap_err();
        assert!(error.kind == Unsupported && error.message.contains("systemd"), "{error:?}");
        assert!(!disk.join("ran").exists());
        Ok(())
    })
}

#[test]
fn no_snapshot_holds_a_process_even_of_a_sandbox_paused_with_its_memory() -> Result<()> {
    check(&[], async |account, sim| {
        let vm = account.workspace().await?;
        account.sh(&vm, "setsid sleep 4321 >/dev/null 2>&1 &").await?;
        account.provider.pause(&vm, false).await?;
        sim.fault(Fault::once(Op::Snapshot, Effect::LoseAnswer)).await?;
        let vm = Vm { boot: Some("first".into()), ..vm };
        assert_eq!(failure(account.snapshots().current(&vm).await), Some(Ambiguous));
        account.snapshot(&vm).await?;

        let taken = sim.calls().await?.into_iter().filter(|call| call.op == Op::Snapshot).count();
        let view = sim.vms().await?.remove(0);
        assert_eq!((taken, view.state), (1, VmState::Stopped));
        assert!(sim.snapshots().await?.iter().all(|snapshot| snapshot.processes == 0));
        assert!(view.commands.last().is_some_and(|last| last.args[1].starts_with("sync")));
        Ok(())
    })
}

#[test]
fn the_last_fork_takes_a_deleted_goldens_snapshot_along_even_if_an_answer_is_lost() -> Result<()> {
    check(LIGHT, async |account, sim| {
        sim.switch(|switches| switches.page_size = Some(1)).await?;
        let (other, spared) = account.golden("true").await?;
        let before = kept_snapshots(sim).await?;
        let (golden, snapshot) = account.golden("true").await?;
        let fork = account.boot(&account.fork_of(&golden, &snapshot)).await?;
        account.provider.delete(&golden.id).await?;
        assert_eq!(kept_snapshots(sim).await?, before + 1);

        sim.fault(Fault::once(Op::Delete, Effect::LoseAnswer)).await?;
        assert_eq!(failure(account.provider.delete(&fork.id).await), Some(Ambiguous));
        account.provider.delete(&fork.id).await?;
        assert_eq!(kept_snapshots(sim).await?, before);
        account.boot(&account.fork_of(&other, &spared)).await.map(drop)
    })
}

#[test]
fn a_lease_fits_the_plan_and_its_end_destroys_nothing() -> Result<()> {
    check(LIGHT, async |account, sim| {
        sim.switch(|switches| switches.session_cap = HOUR * 2).await?;
        for (sleep, state) in [(Sleep::Stop, VmState::Stopped), (Sleep::Pause, VmState::Paused)] {
            let launch = Launch { lease: HOUR * 4, sleep, ..account.launch(Role::Workspace) };
            let vm = account.boot(&launch).await?;
            let renewed = account.provider.renew(&vm, HOUR * 4).await?;
            assert_eq!(renewed.lease_ends, vm.lease_ends.map(|end| end + HOUR));
            assert_eq!(failure(account.provider.renew(&renewed, HOUR).await), Some(LeaseCapped));

            sim.age(&vm.id, HOUR * 2).await?;
            let is_asleep = async || Ok(sim.vms().await?.pop().filter(|vm| vm.state == state));
            eventually("the lease to end", is_asleep).await?;
            account.start(&account.observe(&vm).await?).await?;
        }
        Ok(())
    })
}

#[test]
fn waking_on_traffic_is_settled_at_creation() -> Result<()> {
    check(LIGHT, async |account, _| {
        let plain = account.workspace().await?;
        assert_eq!(failure(account.provider.pause(&plain, true).await), Some(Unsupported));

        let launch = Launch { sleep: Sleep::PauseUntilTraffic, ..account.launch(Role::Workspace) };
        let vm = account.boot(&launch).await?;
        for (until_traffic, state) in [(true, State::Running), (false, State::Stopped)] {
            account.provider.pause(&vm, until_traffic).await?;
            assert_eq!(
                failure(account.provider.run(&vm, &shell("true")).await),
                Some(StateChanged)
            );
            assert_eq!(account.observe(&vm).await?.state, State::Stopped);
            http()?.get(&vm.routes[&PORT]).send().await?;
            assert_eq!(account.observe(&vm).await?.state, state);
        }
        Ok(())
    })
}

#[test]
fn rules_are_set_only_while_it_runs_and_their_echo_is_not_read() -> Result<()> {
    check(LIGHT, async |account, _| {
        let (vm, network) = (account.workspace().await?, brokering("MARKER"));
        account.provider.set_network(&vm, &network).await?;
        assert!(!format!("{:?}", account.observe(&vm).await?).contains("MARKER"));
        let too_long = account.provider.set_network(&vm, &brokering(&"x".repeat(2049))).await;
        assert_eq!(failure(too_long), Some(Unsupported));

        // The first is told that the sandbox does not exist.
        for vm in [&vm, &account.stop(&vm).await?] {
            assert_eq!(
                failure(account.provider.set_network(vm, &network).await),
                Some(StateChanged)
            );
        }
        Ok(())
    })
}

#[test]
fn a_region_or_a_size_that_is_not_the_templates_is_refused() -> Result<()> {
    check(LIGHT, async |account, _| {
        let launch = Launch { region: Some("eu".into()), ..account.launch(Role::Workspace) };
        assert!(account.provider.admit(&launch).unwrap_err().message.contains("region"));

        let size = Size { millicpus: Some(4000), memory_bytes: None };
        let vm = account.boot(&Launch { size, ..account.launch(Role::Workspace) }).await?;
        let error = account.provider.run(&vm, &shell("true")).await.unwrap_err();
        assert!(error.kind == Unsupported && error.message.contains("cpu 1 with"), "{error:?}");
        Ok(())
    })
}

#[test]
fn each_refusal_has_its_meaning_and_none_is_an_absence() -> Result<()> {
    check(LIGHT, async |account, sim| {
        let (vm, provider) = (account.workspace().await?, &account.provider);
        let launch = account.launch(Role::Workspace);
        sim.switch(|switches| switches.vm_quota = Some(1)).await?;
        assert_eq!(failure(provider.create(&launch).await), Some(Quota));

        let status = |status, retry_after| Effect::Status { status, retry_after };
        let throttled = Throttled { retry_after: Duration::ZERO };
        for (effect, on_read, on_write) in [
            (status(402, None), Billing, Billing),
            (status(404, None), Transient, Transient),
            (status(429, Some(0)), throttled, throttled),
            (status(504, None), Transient, Ambiguous),
            (Effect::Html(404), Transient, Transient),
            (Effect::Html(200), Transient, Ambiguous),
        ] {
            sim.fault(Fault { op: None, skip: 0, times: Some(4), effect }).await?;
            let kinds = [
                failure(provider.observe(&vm.id).await),
                failure(provider.observe(vm.name()).await),
                failure(provider.delete(&vm.id).await),
                failure(provider.create(&launch).await),
            ];
            assert_eq!(kinds, [on_read, on_read, on_read, on_write].map(Some), "{effect:?}");
        }

        sim.fault(Fault::once(Op::Run, Effect::CutStream)).await?;
        assert_eq!(failure(provider.run(&vm, &shell("true")).await), Some(Ambiguous));
        sim.switch(|switches| switches.valid_key = Some("another".into())).await?;
        assert_eq!(failure(provider.observe(&vm.id).await), Some(Unauthorized));
        Ok(())
    })
}

#[test]
fn short_pages_miss_no_sandbox_that_is_resumed_meanwhile() -> Result<()> {
    check(LIGHT, async |account, sim| {
        let sleeper = account.stop(&account.workspace().await?).await?;
        let mut ids = vec![account.workspace().await?.id, account.workspace().await?.id];
        sim.switch(|switches| switches.page_size = Some(1)).await?;
        ids.push(sleeper.id.clone());

        let mut page = account.provider.list(None).await?;
        account.start(&sleeper).await?;
        loop {
            ids.retain(|id| *id != page.vms[0].id);
            let Some(cursor) = page.next else { break };
            page = account.provider.list(Some(&cursor)).await?;
        }
        assert_eq!(ids, [""; 0]);
        Ok(())
    })
}

#[test]
#[ignore = "needs E2B's document in SANDYARD_VENDOR_SPECS"]
fn every_request_fits_the_openapi_document() -> Result<()> {
    check(LIGHT, async |account, sim| {
        sim.switch(|it| (it.record_requests, it.page_size) = (true, Some(1))).await?;
        let (network, provider) = (brokering("key"), &account.provider);
        let vm = account.boot(&Launch { network, ..account.launch(Role::Workspace) }).await?;
        provider.upload(&vm, &Executable::pack("/var/tmp/a".into(), b"")?).await?;
        provider.renew(&vm, HOUR).await?;
        provider.set_network(&vm, &brokering("key")).await?;
        provider.pause(&vm, false).await?;
        let (workspace, snapshot) = (vm.id.clone(), account.snapshot(&vm).await?.id);
        let source = Source::Copy { workspace, snapshot };
        account.boot(&Launch { source, ..account.launch(Role::Golden) }).await?;
        for vm in account.list().await? {
            provider.delete(&vm.id).await?;
        }

        let mut requests = openapi::requests(sim).await?;
        // The document does not cover envd. It has create and connect only in their older forms,
        // whose bodies the SDK also sends to the new ones.
        requests.retain(|it| !matches!(&*it.path, "/files" | "/process.Process/Start"));
        for request in requests.iter_mut().filter(|it| it.method == "POST") {
            request.path = request.path.trim_start_matches("/v2").to_owned();
        }
        let used = Document::of("e2b")?.check(&requests)?;
        assert_eq!(used.len(), 11, "{used:?}");
        Ok(())
    })
}
