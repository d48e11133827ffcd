//! The suite on the simulator or, if a key is given, on the real service. Then what is odd about it.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use sandyard_e2e::programs::simulator;
use sandyard_providers::ErrorKind::*;
use sandyard_providers::{Executable, Launch, Network, Role, Size, Source, State};
use sandyard_sim::{Effect, Fault, Op, Simulator};
use serde_json::{Value, json};

use super::account::{Account, PORT, command, live};
use super::{block_on, eventually, failure};

const KEY: &str = "contract-key";

suite!(fixture, without snapshots);

async fn fixture(case: impl AsyncFnOnce(&Account) -> Result<()>) -> Result<()> {
    if let Some([key]) = live("BOXCOMPUTE", ["KEY"])? {
        return account(None, &key)?.lend(case).await;
    }
    let sim = simulator("boxcompute", &[])?;
    account(Some(sim.url()), KEY)?.lend(case).await
}

fn account(endpoint: Option<&str>, key: &str) -> Result<Account> {
    let mut account = Account::new(json!({"boxcompute": {}}), endpoint, Some(key), None)?;
    account.size = Size { millicpus: Some(500), memory_bytes: Some(1 << 30) };
    Ok(account)
}

fn check(args: &[&str], test: impl AsyncFnOnce(&Account, &Simulator) -> Result<()>) -> Result<()> {
    let sim = simulator("boxcompute", args)?;
    block_on(test(&account(Some(sim.url()), KEY)?, &sim))
}

#[test]
fn what_it_lacks_is_refused_by_name_and_without_a_call() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let launch = || account.launch(Role::Workspace);
        let sized = |cpu, memory| Launch {
            size: Size { millicpus: cpu, memory_bytes: memory },
            ..launch()
        };
        let fork = Source::Fork { golden: "golden".into(), snapshot: "snapshot".into() };
        let closed = Network { allow: Some(Vec::new()), ..Network::default() };
        for (launch, named) in [
            (account.launch_of("node:22", Role::Workspace), "node:22"),
            (Launch { source: fork, ..launch() }, "snapshots"),
            (Launch { region: Some("fra1".into()), ..launch() }, "regions"),
            (Launch { network: closed, ..launch() }, "egress"),
            (sized(Some(500), Some(3 << 30)), "cpu 1500m with memory 3Gi"),
        ] {
            let error = account.provider.create(&launch).await.unwrap_err();
            assert!(error.kind == Unsupported && error.message.contains(named), "{error}");
        }
        assert_eq!(sim.calls().await?, []);
        assert_eq!(account.boot(&sized(None, Some(3 << 30))).await?.size.millicpus, Some(1500));
        Ok(())
    })
}

#[test]
fn a_failed_call_is_made_once_and_is_never_an_absence() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let (provider, vm) = (&account.provider, account.workspace().await?);
        let status = |status, retry_after| Effect::Status { status, retry_after };
        for (effect, on_read, on_write) in [
            (status(401, None), Unauthorized, Unauthorized),
            (status(402, None), Billing, Billing),
            (status(503, None), Transient, Ambiguous),
            (Effect::Html(404), Transient, Transient),
            (Effect::Html(200), Transient, Ambiguous),
        ] {
            sim.clear_faults().await?;
            sim.clear_calls().await?;
            sim.fault(Fault { op: None, ..Fault::always(Op::Get, effect) }).await?;
            let reads =
                [failure(provider.observe(&vm.id).await), failure(provider.list(None).await)];
            let created = provider.create(&account.launch(Role::Workspace)).await;
            let writes = [failure(created), failure(provider.stop(&vm).await)];
            assert_eq!((reads, writes), ([Some(on_read); 2], [Some(on_write); 2]), "{effect:?}");
            assert_eq!(sim.calls().await?.len(), 4, "{effect:?}");
        }
        sim.clear_faults().await?;

        let astray = self::account(Some(&format!("{}/elsewhere", sim.url())), KEY)?;
        assert_eq!(failure(astray.provider.observe(&vm.id).await), Some(Transient));
        sim.switch(|switches| switches.valid_key = Some("another".into())).await?;
        assert_eq!(failure(provider.observe(&vm.id).await), Some(Unauthorized));
        sim.fault(Fault::once(Op::List, status(429, Some(7)))).await?;
        let retry_after = Duration::from_secs(7);
        assert_eq!(failure(provider.list(None).await), Some(Throttled { retry_after }));
        Ok(())
    })
}

#[test]
fn a_vm_whose_metadata_differs_is_not_ours() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let ours = account.workspace().await?;
        let url = format!("{}/api/v2/sandboxes", sim.url());
        let http = sandyard_e2e::http()?;
        let read = http.get(format!("{url}/{}", ours.id)).bearer_auth(KEY).send().await?;
        let mut theirs = read.json::<Value>().await?["sandbox"].take();
        theirs["metadata"]["owner"] = json!("someone");
        let made =
            http.post(url).bearer_auth(KEY).header("idempotency-key", "theirs").json(&theirs);
        let made: Value = made.send().await?.json().await?;
        let theirs = account.provider.observe(made["sandbox"]["id"].as_str().unwrap()).await?;
        assert_eq!((theirs.unwrap().tags, account.list().await?), (None, vec![ours]));

        sim.switch(|switches| switches.drop_tags = true).await?;
        let error = account.provider.create(&account.launch(Role::Workspace)).await.unwrap_err();
        assert!(error.kind == Unsupported && error.message.contains("metadata"), "{error}");
        assert_eq!(sim.vms().await?.len(), 2);
        Ok(())
    })
}

#[test]
fn a_name_that_is_used_again_gets_a_new_vm_and_no_replay() -> Result<()> {
    check(&["--light"], async |account, _| {
        let launch = account.launch(Role::Workspace);
        let first = account.boot(&launch).await?;
        account.provider.delete(&first.id).await?;
        assert_ne!(account.boot(&launch).await?.id, first.id);
        Ok(())
    })
}

#[test]
fn an_expired_vm_is_a_full_account_if_it_never_ran_and_else_a_lost_disk() -> Result<()> {
    check(&["--light"], async |account, sim| {
        sim.switch(|switches| (switches.vm_quota, switches.never_snapshot) = (Some(1), true))
            .await?;
        let first = account.stop(&account.workspace().await?).await?;
        let second = account.provider.create(&account.launch(Role::Workspace)).await?;
        let is_over =
            async || Ok((account.observe(&second).await?.state == State::Stopped).then_some(()));
        eventually("it to expire", is_over).await?;
        assert_eq!(failure(account.provider.start(&second).await), Some(Quota));
        assert_eq!(failure(account.provider.start(&first).await), Some(Unresumable));
        Ok(())
    })
}

#[test]
fn a_stop_just_after_use_and_a_second_address_are_refused() -> Result<()> {
    check(&["--light", "--stop-delay", "20m"], async |account, _| {
        let vm = account.workspace().await?;
        assert_eq!(failure(account.provider.stop(&vm).await), Some(StateChanged));
        account.provider.open_route(&vm, PORT, Some("forgotten")).await?;
        assert_eq!(failure(account.provider.open_route(&vm, PORT, None).await), Some(RouteTaken));
        Ok(())
    })
}

#[test]
fn a_list_of_over_a_megabyte_comes_whole() -> Result<()> {
    check(&["--light"], async |account, sim| {
        let create = async |_| {
            let mut launch = account.launch(Role::Workspace);
            (launch.tags.namespace, launch.tags.name) = ("n".repeat(63), "w".repeat(253));
            account.provider.create(&launch).await
        };
        try_join_all((0..1500).map(create)).await?;
        let list = sandyard_e2e::http()?.get(format!("{}/api/v2/sandboxes", sim.url()));
        assert!(list.bearer_auth(KEY).send().await?.bytes().await?.len() > 1 << 20);
        assert_eq!(account.list().await?.len(), 1500);
        let groups = sim.calls().await?.into_iter().filter(|call| call.op == Op::Account);
        assert_eq!(groups.count(), 2, "one look for the group, and one create");
        Ok(())
    })
}

#[test]
fn a_program_goes_up_in_parts_and_none_stays_in_the_workspace() -> Result<()> {
    check(&[], async |account, sim| {
        let (provider, vm) = (&account.provider, account.workspace().await?);
        // Noise does not shrink when packed.
        let mut noise = vec![0; 9 << 20];
        getrandom::fill(&mut noise).unwrap();
        let script = [b"#!/bin/sh\nexec wc -c <$0\n", &noise[..]].concat();
        let program = Executable::pack("/var/tmp/program".into(), &script)?;
        sim.fault(Fault { skip: 1, ..Fault::once(Op::Upload, Effect::LoseAnswer) }).await?;
        assert_eq!(failure(provider.upload(&vm, &program).await), Some(Ambiguous));
        provider.upload(&vm, &program).await?;
        let size = provider.run(&vm, &command(program.path(), &[])).await?.text;
        assert_eq!(size.trim(), script.len().to_string());

        let misplaced = Executable::pack("/var/lib/program".into(), b"")?;
        assert!(provider.upload(&vm, &misplaced).await.unwrap_err().message.contains("denied"));
        assert_eq!(account.sh(&vm, "ls -A /workspace").await?, "");
        Ok(())
    })
}
