//! The suite that every provider passes. It knows only the trait.

use std::time::Duration;

use anyhow::{Context, Result};
use sandyard_e2e::http;
use sandyard_providers::{
    Command, ErrorKind, Executable, Launch, Role, Sleep, Source, State, Tags, Vm,
};

use super::account::{Account, PORT, command, shell};
use super::{eventually, failure, unique};

pub async fn a_new_vm_reads_back_as_asked(account: &Account) -> Result<()> {
    let launch = account.launch(Role::Workspace);
    assert_eq!(account.provider.observe(&launch.name).await?, None);
    account.provider.admit(&launch)?;
    let vm = account.boot(&launch).await?;
    let can = account.provider.capabilities();
    assert_eq!((vm.name(), vm.tags.as_ref()), (&*launch.name, Some(&launch.tags)));
    assert_eq!((vm.size, &vm.booted_from, vm.expires), (account.size, &None, None));
    assert_eq!(
        (vm.boot.is_some(), vm.routes.len()),
        (can.boot_ids, if can.previews { 2 } else { 0 })
    );
    assert_eq!(account.provider.observe(&launch.name).await?.as_ref(), Some(&vm));
    assert_eq!(account.provider.snapshots().is_some(), can.snapshots);
    if can.snapshots {
        assert_eq!((account.snapshots().origin(&vm).await?, vm.image.is_some()), (None, true));
    }

    let listed = listed(account, &vm).await?;
    assert_eq!((listed.name(), &listed.tags, listed.state), (vm.name(), &vm.tags, State::Running));
    assert!(
        listed.boot == vm.boot || listed.boot.is_none() && listed.routes == vm.routes,
        "{listed:?}"
    );
    assert_eq!(listed.lease_ends.is_some(), account.provider.capabilities().leases);
    Ok(())
}

pub async fn a_list_holds_only_the_installations_own(account: &Account) -> Result<()> {
    let vm = account.workspace().await?;
    listed(account, &vm).await?;
    let neighbour = account.neighbour()?;
    let page = neighbour.list(None).await?;
    assert_eq!((page.vms, page.next), (vec![], None));
    assert_eq!(neighbour.observe(&vm.id).await?, Some(vm));
    Ok(())
}

pub async fn a_name_finds_the_first_vm_that_got_it(account: &Account) -> Result<()> {
    let launch = account.launch(Role::Workspace);
    let vm = account.boot(&launch).await?;
    let rival = Launch { tags: Tags { name: "bob".into(), ..launch.tags.clone() }, ..launch };
    let unique = account.provider.capabilities().unique_names;
    assert_eq!(
        failure(account.provider.create(&rival).await),
        unique.then_some(ErrorKind::NameTaken)
    );
    assert_eq!(account.provider.observe(&rival.name).await?, Some(vm));
    Ok(())
}

pub async fn a_missing_image_leaves_nothing(account: &Account) -> Result<()> {
    let launch = account.launch_of(&unique("no-such-image"), Role::Workspace);
    let outcome = account.provider.create(&launch).await;
    assert_eq!(account.provider.create(&launch).await, outcome, "the message is steady");
    // One that has no images refuses them all, without a call.
    let expected = failure(account.provider.admit(&launch)).or(Some(ErrorKind::ImageNotFound));
    assert_eq!(failure(outcome), expected);
    assert_eq!(account.provider.observe(&launch.name).await?, None);
    Ok(())
}

pub async fn an_uploaded_program_runs(account: &Account) -> Result<()> {
    let (provider, vm) = (&account.provider, account.workspace().await?);
    let script = b"#!/bin/sh\necho \"out $1\"\necho err >&2\nexit $2\n";
    let program = Executable::pack("/var/tmp/contract-program".into(), script)?;
    let call = command(program.path(), &["'a b' $HOME", "7"]);
    assert_eq!(failure(provider.run(&vm, &call).await), Some(ErrorKind::ProgramNotFound));

    provider.upload(&vm, &program).await?;
    let output = provider.run(&vm, &call).await?;
    let mut lines: Vec<_> = output.text.lines().collect();
    lines.sort_unstable();
    assert_eq!((output.exit_code, lines), (7, vec!["err", "out 'a b' $HOME"]));

    // What a program itself cannot find is its own affair.
    assert_eq!(provider.run(&vm, &shell("/no/such/program")).await?.exit_code, 127);
    let as_root = Command { as_root: true, ..shell("id -u") };
    assert_eq!(provider.run(&vm, &as_root).await?.text, "0\n");
    let flood = provider.run(&vm, &shell("seq 300000; exit 3")).await?;
    assert_eq!((flood.exit_code, flood.text.len(), &flood.text[..4]), (3, 4096, "1\n2\n"));
    Ok(())
}

pub async fn a_stop_keeps_files_and_ends_processes(account: &Account) -> Result<()> {
    let first = account.workspace().await?;
    let only_workspace = account.provider.capabilities().keeps_only_workspace;
    let file = if only_workspace { "/workspace/file" } else { "/var/tmp/file" };
    account.sh(&first, &format!("echo kept > {file}; setsid sleep 4321 >/dev/null 2>&1 &")).await?;
    let sleepers = async |vm: &Vm| {
        account.sh(vm, "grep -las '^sleep.4321' /proc/[0-9]*/cmdline | wc -l").await
    };
    eventually("a process", async || Ok((sleepers(&first).await? == "1").then_some(()))).await?;

    let stopped = account.stop(&first).await?;
    assert_eq!((&stopped.boot, stopped.lease_ends), (&first.boot, None));
    account.provider.stop(&first).await.context("a second stop")?;

    let second = account.start(&stopped).await?;
    assert_eq!(second.boot != first.boot, account.provider.capabilities().boot_ids, "{second:?}");
    assert!(second.routes == first.routes || !account.provider.capabilities().stable_url);
    assert_eq!(account.sh(&second, &format!("cat {file}")).await?, "kept");
    assert_eq!(sleepers(&second).await?, "0");
    assert_eq!(account.start(&stopped).await?.boot, second.boot, "a second start boots nothing");
    Ok(())
}

pub async fn a_pause_keeps_processes_where_there_is_one(account: &Account) -> Result<()> {
    let launch = Launch { sleep: Sleep::Pause, ..account.launch(Role::Workspace) };
    if !account.provider.capabilities().pause {
        let refusal = account.provider.pause(&account.workspace().await?, false).await;
        assert_eq!(failure(refusal), Some(ErrorKind::Unsupported));
        return Ok(());
    }
    let vm = account.boot(&launch).await?;
    let pid = account.sh(&vm, "setsid sleep 4321 >/dev/null 2>&1 & echo $!").await?;
    account.provider.pause(&vm, false).await?;
    let is_asleep = |vm: &Vm| matches!(vm.state, State::Paused | State::Stopped);
    let paused =
        eventually("a pause", async || Ok(Some(account.observe(&vm).await?).filter(is_asleep)))
            .await?;
    let woken = account.start(&paused).await?;
    account.sh(&woken, &format!("grep -qa 4321 /proc/{pid}/cmdline")).await.map(drop)
}

pub async fn nothing_but_start_wakes_a_vm(account: &Account) -> Result<()> {
    let running = account.workspace().await?;
    let stopped = account.stop(&running).await?;
    let outcome = account.provider.run(&running, &shell("true")).await;
    assert_eq!(failure(outcome), Some(ErrorKind::StateChanged));
    account.list().await?;
    if account.provider.capabilities().snapshots {
        account.snapshot(&stopped).await?;
        account.snapshots().origin(&stopped).await?;
    }
    for _ in 0..2 {
        let vm = account.observe(&stopped).await?;
        assert_eq!((vm.state, &vm.boot), (State::Stopped, &running.boot));
    }
    Ok(())
}

pub async fn the_port_is_reachable(account: &Account) -> Result<()> {
    // Builtins alone, so that it needs none of perl's modules.
    const SERVER: &str = r#"
        socket S, 2, 1, 0; bind S, pack "Snx12", 2, shift; listen S, 8;
        while (accept C, S) {
            while (<C>) { last if /^\r?$/ }
            print C "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello";
            close C;
        }"#;
    let vm = account.workspace().await?;
    account
        .sh(&vm, &format!("perl -v && (setsid perl -e '{SERVER}' {PORT} >/dev/null 2>&1 &)"))
        .await?;
    let url = &match account.provider.capabilities().expiring_url {
        true => {
            let first = account.provider.open_route(&vm, PORT, None).await?;
            account.provider.open_route(&vm, PORT, Some(&first.id)).await?.url
        }
        false => vm.url().context("a running VM has an address")?.clone(),
    };
    let http = if url.starts_with("https:") { reqwest::Client::new() } else { http()? };
    let request = || http.get(url).timeout(Duration::from_secs(10));
    let greeting = async || request().send().await?.error_for_status()?.text().await;
    assert_eq!(eventually("an answer", async || Ok(greeting().await.ok())).await?, "hello");
    Ok(())
}

pub async fn a_lease_is_renewed_where_there_is_one(account: &Account) -> Result<()> {
    let vm = account.workspace().await?;
    let by = Duration::from_secs(300);
    let renewed = account.provider.renew(&vm, by).await;
    if !account.provider.capabilities().leases {
        assert_eq!((vm.lease_ends, failure(renewed)), (None, Some(ErrorKind::Unsupported)));
        return Ok(());
    }
    let (ended, later) = (vm.lease_ends.context("it has a lease")?, renewed?);
    // Some vendors count from now, so it may not be exact.
    let gain = if account.provider.capabilities().longest_lease.is_some() {
        Duration::ZERO
    } else {
        by / 2
    };
    assert!(later.lease_ends >= Some(ended + gain), "{later:?}");
    assert_eq!(account.observe(&later).await?, later);
    account.stop(&later).await?;
    assert_eq!(failure(account.provider.renew(&later, by).await), Some(ErrorKind::StateChanged));
    Ok(())
}

pub async fn forks_start_from_the_snapshot_and_share_nothing(account: &Account) -> Result<()> {
    let (mut golden, mut snapshot) = account.golden("echo baked > /var/tmp/file").await?;
    if account.provider.capabilities().boot_ids {
        golden = account.stop(&account.start(&golden).await?).await?;
        let stale = std::mem::replace(&mut snapshot, account.snapshot(&golden).await?);
        assert_ne!(snapshot.id, stale.id);
    }
    assert_eq!(account.snapshot(&golden).await?, snapshot, "one snapshot for each boot");

    let launch = account.fork_of(&golden, &snapshot);
    let first = account.boot(&launch).await?;
    assert_eq!((first.tags.as_ref(), first.size), (Some(&launch.tags), account.size));
    assert_eq!(first.booted_from.as_ref(), Some(&snapshot.id));
    account.sh(&first, "echo mine >> /var/tmp/file").await?;

    let second = account.boot(&account.fork_of(&golden, &snapshot)).await?;
    assert_eq!(account.sh(&second, "cat /var/tmp/file").await?, "baked");

    let first = account.start(&account.stop(&first).await?).await?;
    assert_eq!(account.sh(&first, "cat /var/tmp/file").await?, "baked\nmine");
    assert_eq!(account.snapshots().origin(&first).await?, Some(snapshot.id));
    assert_eq!(account.observe(&golden).await?.state, State::Stopped);
    Ok(())
}

pub async fn a_snapshot_cannot_be_booted_as_an_image(account: &Account) -> Result<()> {
    let (_, snapshot) = account.golden("true").await?;
    let source = Source::Image(Some(snapshot.id));
    let launch = Launch { source, ..account.launch(Role::Workspace) };
    let refusal = failure(account.provider.create(&launch).await);
    assert!(
        matches!(refusal, Some(ErrorKind::Unsupported | ErrorKind::ImageNotFound)),
        "{refusal:?}"
    );
    Ok(())
}

pub async fn a_deleted_golden_cannot_be_forked_but_its_forks_live_on(
    account: &Account,
) -> Result<()> {
    let (golden, snapshot) = account.golden("echo baked > /var/tmp/file").await?;
    let fork = account.boot(&account.fork_of(&golden, &snapshot)).await?;
    let fork = account.stop(&fork).await?;
    account.provider.delete(&golden.id).await?;

    let late = account.provider.create(&account.fork_of(&golden, &snapshot)).await;
    assert_eq!(failure(late), Some(ErrorKind::SnapshotNotFound));
    let fork = account.start(&fork).await?;
    assert_eq!(account.sh(&fork, "cat /var/tmp/file").await?, "baked");
    Ok(())
}

pub async fn deleting_twice_is_no_error(account: &Account) -> Result<()> {
    let vm = account.workspace().await?;
    for _ in 0..2 {
        account.provider.delete(&vm.id).await?;
        assert_eq!(account.provider.observe(&vm.id).await?, None);
    }
    assert_eq!(failure(account.provider.start(&vm).await), Some(ErrorKind::StateChanged));
    Ok(())
}

/// A vendor's list may lag behind its reads.
async fn listed(account: &Account, vm: &Vm) -> Result<Vm> {
    let is_it = |listed: &Vm| listed.id == vm.id && listed.state == vm.state;
    eventually("the list", async || Ok(account.list().await?.into_iter().find(is_it))).await
}
