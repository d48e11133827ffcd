//! A copy on Docker: flat, faithful, and whole or not there at all.

use anyhow::{Context, Result};
use bollard::models::{ContainerConfig, ContainerCreateBody};
use bollard::query_parameters::{
    CreateContainerOptions, ExportImageOptions, InspectImageOptions, ListImagesOptions,
};
use futures::TryStreamExt;
use sandyard_e2e::docker::Engine;
use sandyard_providers::{ErrorKind, Launch, Role, Size};

use super::copies::{self, copy_of, source};
use super::docker::check;
use super::docker_images::with_variant;
use super::{failure, unique};

#[test]
fn a_copy_has_the_files_and_needs_nothing_of_its_source() -> Result<()> {
    check(async |account, _, _| {
        copies::a_copy_has_the_files_and_needs_nothing_of_its_source(account).await
    })
}

#[test]
fn what_a_copy_deletes_is_in_no_layer() -> Result<()> {
    check(async |account, engine, _| {
        let snapshots = async || engine.snapshots(&account.connection.installation).await;
        let (kept, deleted) = (unique("kept"), unique("deleted"));
        let script = format!("echo {kept} > /kept; echo {deleted} > /deleted");
        let (workspace, snapshot) = source(account, &script).await?;
        assert_eq!(snapshots().await?, [""; 0], "a workspace is never committed");

        let copy = account.boot(&copy_of(account, &workspace, &snapshot)).await?;
        account.sh(&copy, "rm /deleted").await?;
        account.snapshot(&account.stop(&copy).await?).await?;
        let mut layers = String::new();
        for image in snapshots().await? {
            let saved = engine
                .client()
                .export_image(&image, None::<ExportImageOptions>)
                .map_ok(Vec::from)
                .try_concat()
                .await?;
            layers += &String::from_utf8_lossy(&saved);
        }
        assert_eq!((layers.contains(&kept), layers.contains(&deleted)), (true, false));
        Ok(())
    })
}

#[test]
fn a_copy_and_its_forks_keep_the_images_settings_and_digest() -> Result<()> {
    check(async |account, engine, image| {
        let config = ContainerConfig {
            user: Some("1000:1000".into()),
            env: Some(vec!["GREETING=it's \"$HOME\"".into()]),
            working_dir: Some("/srv/my app".into()),
            ..Default::default()
        };
        let script = "mkdir -p '/srv/my app' && chown 1000:1000 '/srv/my app'";
        with_variant(account, engine, image, script, config, async |image| {
            let workspace = account.boot(&account.launch_of(image, Role::Workspace)).await?;
            account.sh(&workspace, "touch a && chmod 4710 a && ln a b && ln -s a c").await?;
            let workspace = account.stop(&workspace).await?;
            let launch = copy_of(account, &workspace, &account.snapshot(&workspace).await?);
            let golden = account.stop(&account.boot(&launch).await?).await?;
            let fork = account.fork_of(&golden, &account.snapshot(&golden).await?);
            let fork = account.boot(&fork).await?;

            let script = "id -u; pwd; echo $GREETING; stat -c '%u %a %h' . b; readlink c";
            assert_eq!(
                account.sh(&fork, script).await?,
                "1000\n/srv/my app\nit's \"$HOME\"\n1000 755 2\n1000 4710 2\na"
            );
            let id = engine
                .client()
                .inspect_image(image, None::<InspectImageOptions>)
                .await?
                .id
                .context("an id")?;
            for vm in [&workspace, &golden, &fork] {
                assert_eq!(vm.image, Some(format!("{image}@{id}")));
            }
            Ok(account.provider.delete(&workspace.id).await?)
        })
        .await
    })
}

#[test]
fn a_copy_that_fails_leaves_nothing() -> Result<()> {
    check(async |account, engine, _| {
        let fails = async |launch: Launch| {
            let kind = failure(account.provider.create(&launch).await);
            assert!(!has_trace_of(engine, &launch.name).await?);
            anyhow::Ok(kind)
        };
        let (workspace, snapshot) = source(account, "true").await?;
        let size = Size { millicpus: Some(100_000_000), memory_bytes: None };
        let huge = Launch { size, ..copy_of(account, &workspace, &snapshot) };
        assert_eq!(fails(huge).await?, Some(ErrorKind::Unsupported));

        let workspace = account.start(&workspace).await?;
        account.sh(&workspace, "rm /bin/sh").await?;
        let workspace = account.stop(&workspace).await?;
        let stale = copy_of(account, &workspace, &snapshot);
        assert_eq!(fails(stale).await?, Some(ErrorKind::SnapshotNotFound));
        let shellless = copy_of(account, &workspace, &account.snapshot(&workspace).await?);
        assert_eq!(fails(shellless).await?, Some(ErrorKind::Unsupported));
        Ok(())
    })
}

#[test]
fn what_a_crash_left_of_a_copy_is_no_vm_and_is_cleared_away() -> Result<()> {
    check(async |account, engine, image| {
        let (workspace, snapshot) = source(account, "true").await?;
        let [retried, abandoned] = [(); 2].map(|()| copy_of(account, &workspace, &snapshot));
        for launch in [&retried, &abandoned] {
            let name = Some(format!("{}.draft", launch.name));
            let config = ContainerCreateBody {
                image: Some(image.into()),
                cmd: Some(vec!["true".into()]),
                labels: Some(launch.tags.to_pairs().map(|(key, it)| (key.into(), it)).into()),
                ..Default::default()
            };
            let options = CreateContainerOptions { name, ..Default::default() };
            engine.client().create_container(Some(options), config).await?;
            assert_eq!(account.provider.observe(&launch.name).await?, None);
        }
        account.boot(&retried).await?;
        assert!(has_trace_of(engine, &abandoned.name).await?);
        assert_eq!(account.list().await?.len(), 2);
        assert!(!has_trace_of(engine, &abandoned.name).await?);
        Ok(())
    })
}

/// Whether any container or image is named after this VM.
async fn has_trace_of(engine: &Engine, vm: &str) -> Result<bool> {
    for name in [vm, &format!("{vm}.draft")] {
        if engine.client().inspect_container(name, None).await.is_ok() {
            return Ok(true);
        }
    }
    let images = engine.client().list_images(None::<ListImagesOptions>).await?;
    Ok(images.iter().flat_map(|image| &image.repo_tags).any(|tag| tag.contains(vm)))
}
