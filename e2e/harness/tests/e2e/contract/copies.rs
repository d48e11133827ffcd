//! Copying a workspace's disk, for every provider that has snapshots.

use anyhow::Result;
use sandyard_providers::{ErrorKind, Launch, Role, Snapshot, Source, State, Vm};

use super::account::Account;
use super::failure;

pub fn copy_of(account: &Account, workspace: &Vm, snapshot: &Snapshot) -> Launch {
    let source = Source::Copy { workspace: workspace.id.clone(), snapshot: snapshot.id.clone() };
    Launch { source, region: workspace.region.clone(), ..account.launch(Role::Golden) }
}

/// A stopped workspace on which `script` has run.
pub async fn source(account: &Account, script: &str) -> Result<(Vm, Snapshot)> {
    let workspace = account.workspace().await?;
    account.sh(&workspace, script).await?;
    let workspace = account.stop(&workspace).await?;
    let snapshot = account.snapshot(&workspace).await?;
    Ok((workspace, snapshot))
}

pub async fn a_copy_has_the_files_and_needs_nothing_of_its_source(account: &Account) -> Result<()> {
    let (workspace, snapshot) =
        source(account, "cd /var/tmp; echo kept > a; echo mine > b").await?;
    let launch = copy_of(account, &workspace, &snapshot);
    let copy = account.boot(&launch).await?;
    assert_eq!((copy.tags.as_ref(), &copy.booted_from), (Some(&launch.tags), &Some(snapshot.id)));
    if account.provider.capabilities().unique_names {
        assert_eq!(failure(account.provider.create(&launch).await), Some(ErrorKind::NameTaken));
    }
    assert_eq!(account.observe(&workspace).await?.state, State::Stopped);
    account.sh(&copy, "rm /var/tmp/b").await?;

    let workspace = account.start(&workspace).await?;
    assert_eq!(account.sh(&workspace, "cat /var/tmp/a /var/tmp/b").await?, "kept\nmine");
    account.provider.delete(&workspace.id).await?;

    let golden = account.stop(&copy).await?;
    let baked = account.snapshot(&golden).await?;
    let fork = account.boot(&account.fork_of(&golden, &baked)).await?;
    assert_eq!(account.sh(&fork, "cd /var/tmp; test ! -e b && cat a").await?, "kept");
    assert_eq!((fork.booted_from, &fork.region), (Some(baked.id), &workspace.region));
    Ok(())
}
