//! The suite on a real engine, and how a container stands in for a VM.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sandyard_e2e::docker::{Engine, ImageOptions};
use sandyard_providers::{Command, ErrorKind, Executable, Launch, Role, Size, State};
use serde_json::json;

use super::account::{Account, command, shell};
use super::{block_on, eventually, failure, unique, with_cleanup};

suite!(fixture);

async fn fixture(case: impl AsyncFnOnce(&Account) -> Result<()>) -> Result<()> {
    on(&engine().await?, ImageOptions::default(), async |account, _| case(account).await).await
}

pub async fn engine() -> Result<Engine> {
    Engine::find().await.context("no Docker engine answers: set DOCKER_HOST, or use e2e/test")
}

pub fn account(engine: &Engine, pull_policy: &str, image: &str) -> Result<Account> {
    let spec = json!({"docker": {"pullPolicy": pull_policy}});
    Account::new(spec, Some(engine.endpoint()), None, Some(image))
}

/// Gives the test an account and its image, and checks that deleting its VMs leaves nothing.
pub async fn on(
    engine: &Engine,
    options: ImageOptions<'_>,
    test: impl AsyncFnOnce(&Account, &str) -> Result<()>,
) -> Result<()> {
    let image = unique("contract-image");
    let account = account(engine, "Never", &image)?;
    let installation = &account.connection.installation;
    engine.import_image(&image, options).await?;
    let test = async {
        account.lend(async |account| test(account, &image).await).await?;
        assert_eq!(engine.snapshots(installation).await?, [""; 0]);
        Ok(())
    };
    let cleanup = async {
        engine.remove_installation(installation).await?;
        engine.remove_image(&image).await
    };
    with_cleanup(test, cleanup).await
}

/// For a test that also looks at the engine, and gets the image's name.
pub fn check(test: impl AsyncFnOnce(&Account, &Engine, &str) -> Result<()>) -> Result<()> {
    block_on(async {
        let engine = engine().await?;
        let test = async |account: &Account, image: &str| test(account, &engine, image).await;
        on(&engine, ImageOptions::default(), test).await
    })
}

#[test]
fn a_container_is_private_roomy_and_limited() -> Result<()> {
    check(async |account, engine, _| {
        let vm = account.workspace().await?;
        let details = engine.client().inspect_container(&vm.id, None).await?;
        let ports = details.network_settings.and_then(|it| it.ports).unwrap_or_default();
        let bindings: Vec<_> =
            ports.into_values().flatten().flatten().map(|it| it.host_ip).collect();
        assert_eq!(bindings, vec![Some("127.0.0.1".to_owned()); 2]);
        assert_eq!(
            account.sh(&vm, "df -m --output=size /dev/shm | tail -1 | tr -d ' '").await?,
            "2048"
        );

        let size = Size { millicpus: Some(100_000_000), memory_bytes: None };
        let huge = Launch { size, ..account.launch(Role::Workspace) };
        let error = account.provider.create(&huge).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unsupported);
        assert!(error.message.contains("CPUs available"), "{error}");
        Ok(())
    })
}

#[test]
fn a_stop_gives_processes_time_but_wastes_none() -> Result<()> {
    check(async |account, engine, _| {
        let stop_while = async |script: &str| {
            let vm = account.workspace().await?;
            let script = format!("{script}; touch /tmp/up; while :; do sleep 0.1; done");
            account.sh(&vm, &format!("setsid sh -c '{script}' >/dev/null 2>&1 &")).await?;
            eventually("the script", async || Ok(account.sh(&vm, "ls /tmp/up").await.ok())).await?;
            let start = Instant::now();
            let vm = account.stop(&vm).await?;
            let state = engine.client().inspect_container(&vm.id, None).await?.state;
            anyhow::Ok((vm, state.and_then(|state| state.exit_code), start.elapsed()))
        };

        let (vm, exit_code, _) = stop_while(r#"trap "sleep 0.3; touch /saved; exit" TERM"#).await?;
        assert_eq!(exit_code, Some(0), "it ended by itself, without waiting to be killed");
        account.sh(&account.start(&vm).await?, "test -e /saved").await?;

        let (_, exit_code, took) = stop_while(r#"trap "" TERM"#).await?;
        assert_eq!(exit_code, Some(137));
        assert!(took >= Duration::from_secs(5), "{took:?}");
        Ok(())
    })
}

#[test]
fn a_paused_container_goes_on_where_it_was() -> Result<()> {
    check(async |account, engine, _| {
        let vm = account.workspace().await?;
        engine.client().pause_container(&vm.id).await?;
        let paused = account.observe(&vm).await?;
        assert_eq!((paused.state, account.list().await?[0].state), (State::Paused, State::Paused));
        let outcome = account.provider.run(&vm, &shell("true")).await;
        assert_eq!(failure(outcome), Some(ErrorKind::StateChanged));
        assert_eq!(account.provider.start(&paused).await?, vm);
        Ok(())
    })
}

#[test]
fn the_start_of_a_containers_id_is_not_its_name() -> Result<()> {
    check(async |account, engine, _| {
        let vm = account.workspace().await?;
        let id = engine.client().inspect_container(&vm.id, None).await?.id.context("an id")?;
        assert_eq!(account.provider.observe(&id[..12]).await?, None);
        account.provider.delete(&id[..12]).await?;
        assert_eq!(account.observe(&vm).await?, vm);
        Ok(())
    })
}

#[test]
fn an_image_may_have_a_user_other_than_root() -> Result<()> {
    let test = async |account: &Account, _: &str| {
        let vm = account.workspace().await?;
        let program = Executable::pack("/var/tmp/whoami".into(), b"#!/bin/sh\nid -u\n")?;
        account.provider.upload(&vm, &program).await?;
        for (as_root, id) in [(false, "1000\n"), (true, "0\n")] {
            let command = Command { as_root, ..command(program.path(), &[]) };
            assert_eq!(account.provider.run(&vm, &command).await?.text, id);
        }
        let (golden, snapshot) = account.golden("touch ~/file").await?;
        let fork = account.boot(&account.fork_of(&golden, &snapshot)).await?;
        assert_eq!(account.sh(&fork, "id -un; stat -c %U ~/file").await?, "dev\ndev");
        Ok(())
    };
    let options = ImageOptions { user: Some("dev"), ..Default::default() };
    block_on(async { on(&engine().await?, options, test).await })
}
