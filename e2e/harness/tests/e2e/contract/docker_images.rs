//! Docker's images: pulled, odd, unfit, and committed from goldens.

use std::future::IntoFuture;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use bollard::models::{ContainerConfig, ContainerCreateBody, HealthConfig};
use bollard::query_parameters::{
    CommitContainerOptions, InspectImageOptions, RemoveContainerOptions,
};
use sandyard_e2e::docker::{Engine, ImageOptions, root_filesystem};
use sandyard_providers::{ErrorKind, Launch, Role, Size, State, Tags, Vm};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::account::{Account, SIZE};
use super::docker::{account, check, engine};
use super::{block_on, eventually, failure, unique, with_cleanup};

#[test]
fn a_missing_image_is_pulled_in_the_background() -> Result<()> {
    block_on(async {
        let engine = engine().await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let image = format!("{}/dev", listener.local_addr()?);
        let (release, released) = watch::channel(false);
        let server = tokio::spawn(axum::serve(listener, registry(released)?).into_future());
        let test = async |account: &Account| {
            let launch = account.launch(Role::Workspace);
            let outcome = account.provider.create(&launch).await;
            assert_eq!(failure(outcome), Some(ErrorKind::ImagePreparing));
            release.send(true)?;
            let vm = create_once_pulled(account, &launch).await??;
            let pulled = engine.client().inspect_image(&image, None::<InspectImageOptions>).await?;
            let by_digest = pulled.repo_digests.and_then(|mut all| all.pop());
            assert_eq!((vm.state, vm.image), (State::Running, by_digest));

            let missing = account.launch_of(&format!("{image}:missing"), Role::Workspace);
            let error = create_once_pulled(account, &missing).await?.unwrap_err();
            assert_eq!(error.kind, ErrorKind::ImageNotFound);
            assert!(error.message.contains("never pushed"), "{error}");
            Ok(())
        };
        let account = account(&engine, "IfNotPresent", &image)?;
        let outcome = with_cleanup(account.lend(test), engine.remove_image(&image)).await;
        server.abort();
        outcome
    })
}

async fn create_once_pulled(
    account: &Account,
    launch: &Launch,
) -> Result<sandyard_providers::Result<Vm>> {
    eventually("the pull", async || {
        let outcome = account.provider.create(launch).await;
        Ok((failure(outcome.clone()) != Some(ErrorKind::ImagePreparing)).then_some(outcome))
    })
    .await
}

/// Has one image, `dev:latest`, whose manifest it holds back until released.
fn registry(released: watch::Receiver<bool>) -> Result<Router> {
    const MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
    let digest = |blob: &[u8]| format!("sha256:{}", hex::encode(Sha256::digest(blob)));
    let layer = root_filesystem(ImageOptions::default())?;
    let config = serde_json::to_vec(&json!({
        "os": "linux",
        "comment": unique("pulled"),
        "config": {},
        "rootfs": {"type": "layers", "diff_ids": [digest(&layer)]},
    }))?;
    let describe = |kind: &str, blob: &[u8]| {
        let media_type = format!("application/vnd.docker.{kind}");
        json!({"mediaType": media_type, "size": blob.len(), "digest": digest(blob)})
    };
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": describe("container.image.v1+json", &config),
        "layers": [describe("image.rootfs.diff.tar", &layer)],
    })
    .to_string();

    let by_digest = format!("/v2/dev/manifests/{}", digest(manifest.as_bytes()));
    let serve_manifest = get(async move || {
        let _ = released.clone().wait_for(|&released| released).await;
        ([(CONTENT_TYPE, MANIFEST)], manifest)
    });
    let unknown = json!({"errors": [{"code": "MANIFEST_UNKNOWN", "message": "never pushed"}]});
    Ok(Router::new()
        .without_v07_checks()
        .route("/v2/", get("{}"))
        .route("/v2/dev/manifests/latest", serve_manifest.clone())
        .route(&by_digest, serve_manifest)
        .route(&format!("/v2/dev/blobs/{}", digest(&config)), get(config))
        .route(&format!("/v2/dev/blobs/{}", digest(&layer)), get(layer))
        .fallback((axum::http::StatusCode::NOT_FOUND, axum::Json(unknown))))
}

#[test]
fn a_shell_is_all_that_an_image_needs_and_nothing_of_its_own_runs() -> Result<()> {
    check(async |account, engine, image| {
        let trespass = |first: &str| Some([first, "-c", ": > /ran"].map(Into::into).into());
        let config = ContainerConfig {
            entrypoint: trespass("/bin/sh"),
            stop_signal: Some("SIGKILL".into()),
            healthcheck: Some(HealthConfig { test: trespass("CMD"), ..Default::default() }),
            ..Default::default()
        };
        let bare = "cp /bin/sh /tmp/sh; cp /bin/mv /tmp/mv; rm /usr/bin/*; /tmp/mv /tmp/sh /bin/sh";
        with_variant(account, engine, image, bare, config, async |image| {
            let vm = account.boot(&account.launch_of(image, Role::Workspace)).await?;
            account.sh(&vm, "! test -e /ran").await?;
            account.stop(&vm).await?;
            let state = engine.client().inspect_container(&vm.id, None).await?.state;
            assert_eq!(state.map(|state| (state.exit_code, state.health)), Some((Some(0), None)));
            Ok(account.provider.delete(&vm.id).await?)
        })
        .await
    })
}

#[test]
fn an_image_without_a_shell_is_refused() -> Result<()> {
    check(async |account, engine, image| {
        with_variant(account, engine, image, "rm /bin/sh", Default::default(), async |image| {
            let launch = account.launch_of(image, Role::Workspace);
            let error = account.provider.create(&launch).await.unwrap_err();
            assert_eq!(
                (error.kind, &*error.message),
                (ErrorKind::Unsupported, "the image has no /bin/sh")
            );
            assert_eq!(account.provider.observe(&launch.name).await?, None);
            Ok(())
        })
        .await
    })
}

#[test]
fn a_volume_suits_a_workspace_but_not_a_snapshot() -> Result<()> {
    check(async |account, engine, image| {
        let config =
            ContainerConfig { volumes: Some(vec!["/workspace".into()]), ..Default::default() };
        with_variant(account, engine, image, "true", config, async |image| {
            let golden = account.launch_of(image, Role::Golden);
            let error = account.provider.create(&golden).await.unwrap_err();
            assert_eq!(error.kind, ErrorKind::Unsupported);
            assert!(error.message.contains("VOLUME /workspace"), "{error}");

            let vm = account.boot(&account.launch_of(image, Role::Workspace)).await?;
            account.sh(&vm, "touch /workspace/file").await?;
            let vm = account.stop(&vm).await?;
            let snapshot = account.snapshots().current(&vm).await;
            assert_eq!(failure(snapshot), Some(ErrorKind::SnapshotFailed));
            account.sh(&account.start(&vm).await?, "test -e /workspace/file").await?;

            let mounts = engine.client().inspect_container(&vm.id, None).await?.mounts;
            let volume = mounts.and_then(|mut it| it.pop()?.name).context("it has a volume")?;
            account.provider.delete(&vm.id).await?;
            assert!(engine.client().inspect_volume(&volume).await.is_err(), "{volume} is left");
            Ok(())
        })
        .await
    })
}

/// Gives the test an image that is `base` after `script`, with `config` on top.
pub async fn with_variant(
    account: &Account,
    engine: &Engine,
    base: &str,
    script: &str,
    config: ContainerConfig,
    test: impl AsyncFnOnce(&str) -> Result<()>,
) -> Result<()> {
    let builder = account.boot(&account.launch_of(base, Role::Workspace)).await?;
    engine.exec(&builder.id, script).await?;
    let image = unique("contract-variant");
    let options = CommitContainerOptions {
        container: Some(builder.id),
        repo: Some(image.clone()),
        ..Default::default()
    };
    engine.client().commit_container(options, config).await?;
    with_cleanup(test(&image), engine.remove_image(&image)).await
}

#[test]
fn a_snapshot_is_reached_only_by_forking_its_golden() -> Result<()> {
    check(async |account, engine, _| {
        let (golden, snapshot) = account.golden("true").await?;
        let time: String = snapshot.boot.chars().filter(char::is_ascii_alphanumeric).collect();
        let tag = format!("sandyard/{}:{time}", golden.id);
        for name in [&tag, &snapshot.id, &snapshot.id["sha256:".len()..][..12]] {
            let outcome = account.provider.create(&account.launch_of(name, Role::Workspace)).await;
            assert_eq!(failure(outcome), Some(ErrorKind::Unsupported), "{name}");
        }
        let impostor = account.fork_of(&account.workspace().await?, &snapshot);
        let outcome = account.provider.create(&impostor).await;
        assert_eq!(failure(outcome), Some(ErrorKind::SnapshotNotFound));

        // The engine's owner can run it all the same, and what they get is theirs.
        let config = ContainerCreateBody { image: Some(tag), ..Default::default() };
        let theirs = engine.client().create_container(None, config).await?.id;
        let details = engine.client().inspect_container(&theirs, None).await;
        let listed = account.list().await;
        engine.client().remove_container(&theirs, None).await?;
        let labels = details?.config.and_then(|config| config.labels).unwrap_or_default();
        assert_eq!((Tags::parse(|key| labels.get(key)), listed?.len()), (None, 2));
        Ok(())
    })
}

#[test]
fn a_snapshot_goes_with_the_last_vm_that_needs_it() -> Result<()> {
    check(async |account, engine, _| {
        let snapshots = async || engine.snapshots(&account.connection.installation).await;
        let (golden, snapshot) = account.golden("true").await?;
        let size = Size { millicpus: Some(500), memory_bytes: None };
        let first = account.boot(&Launch { size, ..account.fork_of(&golden, &snapshot) }).await?;
        assert_eq!(first.size, Size { memory_bytes: SIZE.memory_bytes, ..size });
        account.provider.delete(&first.id).await?;
        assert_eq!(snapshots().await?, [&*snapshot.id], "the golden needs it");

        let last = account.boot(&account.fork_of(&golden, &snapshot)).await?;
        account.stop(&last).await?;
        account.provider.delete(&golden.id).await?;
        assert_eq!(snapshots().await?, [&*snapshot.id], "a stopped fork needs it");

        // As when the operator dies halfway through a deletion.
        engine.client().remove_container(&last.id, None::<RemoveContainerOptions>).await?;
        account.provider.delete(&last.id).await?;
        assert_eq!(snapshots().await?, [""; 0]);
        Ok(())
    })
}
