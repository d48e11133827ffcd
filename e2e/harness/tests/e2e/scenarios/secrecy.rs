//! A marker in every kind of secret, and a search for it in all that outlives a VM's memory.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use bollard::query_parameters::ExportImageOptions;
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Secret;
use sandyard_api::{GoldenImage, Provider, Reason, Workspace};
use sandyard_e2e::cluster::OPERATOR_NAMESPACE;
use sandyard_git_server::GitServer;
use serde_json::json;
use tempfile::NamedTempFile;

use super::boot::assert_written_nowhere;
use super::world::World;

scenarios! {
    vercel => [no_secret_reaches_a_snapshot_or_a_record],
    docker => [no_secret_reaches_an_image_layer],
}

/// In every Secret.
const MARKER: &str = "MARKER4d2e";
/// In the logins that someone saves in their Workspace, which only its own disk may hold.
const LOGIN: &str = "LOGIN8b31";
/// In a file that forks must have. That it is found shows that the search works.
const WORK: &str = "WORK6c07";

/// Builds a golden, works in a fork of it and promotes that. Returns the promoted snapshot and a token.
async fn build_work_and_promote(world: &World, repository: &str) -> Result<(String, String)> {
    for (name, key) in [("git", "token"), ("build", "NPM"), ("team", "TEAM"), ("mine", "MINE")] {
        world.put_secret(name, &[(key, &format!("{MARKER}-{name}"))]).await?;
    }
    let repository = format!("repository: {{url: {repository:?}, secretRef: {{name: git}}}}");
    let from = |secret| format!("envFrom: [{{secretRef: {{name: {secret}}}}}]");
    let steps = "steps: [{name: deps, run: echo $NPM | tee ~/.npmrc}]";
    let build =
        format!("source: {{build: {{image: dev, {repository}, {}, {steps}}}}}", from("build"));
    let spec = format!("providerRef: {{name: {}}}\n{build}\nscrub: [~/.npmrc]", world.provider());
    world.put::<GoldenImage>("base", &spec).await?;
    let on_boot = "onBoot: [{name: print, run: 'echo $TEAM $MINE; test ! -e broken'}]";
    let source = "source: {goldenImageRef: {name: base}}";
    world.environment(&format!("{source}\n{repository}\n{}\n{on_boot}", from("team"))).await?;
    let alice = world.ready_workspace("alice", &from("mine")).await?;
    let token = world.grant("alice", json!({})).await?.token;

    // In halves, because the vendor records commands.
    let write = |text: &str, to| format!("printf %s%s {} {} > {to}", &text[..4], &text[4..]);
    world
        .sh(
            "alice",
            &format!("{}; {}; touch broken", write(LOGIN, "~/.netrc"), write(WORK, "notes")),
        )
        .await?;
    world.promote("").await?;
    let mut revision = world.published(1).await?.revisions.remove(0);
    let failed = world.reason::<Workspace>("alice", Reason::StepFailed).await?.failure;
    assert_eq!(failed.and_then(|it| it.output).as_deref(), Some("[redacted] [redacted]\n"));
    world.site.sh(&alice, "test -s ~/.netrc").await?;
    world.fork("bob").await?;
    Ok((revision.disks.remove(0).builder.snapshot.unwrap_or_default(), token))
}

fn holds(place: &Path, text: &str) -> Result<bool> {
    Ok(Command::new("grep").args(["-rqsF", "--devices=skip", text]).arg(place).status()?.success())
}

async fn assert_not_in_the_cluster(world: &World, secrets: &[&str]) -> Result<()> {
    let args = ["get", "--all-namespaces", "-o", "yaml", "sandyard,events,configmaps,leases"];
    let objects = world.stack.cluster.kubectl(&args, "").await?;
    assert!(objects.contains("[redacted]"));
    for text in [objects, world.stack.operator_log().await, world.stack.metrics().await?] {
        assert_eq!(secrets.iter().find(|secret| text.contains(*secret)), None);
    }
    Ok(())
}

async fn no_secret_reaches_a_snapshot_or_a_record(world: &World) -> Result<()> {
    let (sim, provider) = (world.site.sim(), world.provider());
    let git = GitServer::start(Some(("x-access-token", &format!("{MARKER}-git"))))?;
    git.commit("main", &[("README", "private\n")])?;
    sim.switch(|switches| switches.host_ports.push(git.port())).await?;
    let keys = [("token", &*format!("{MARKER}-vendor")), ("model", &format!("{MARKER}-model"))];
    world.stack.cluster.tenant(OPERATOR_NAMESPACE).await?.put_secret(provider, &keys).await?;
    let brokered =
        json!([{"preset": "Anthropic", "secretRef": {"name": provider, "key": "model"}}]);
    world.edit::<Provider>(provider, json!({"brokeredCredentials": brokered})).await?;
    world.ready::<Provider>(provider).await?;

    let (promoted, token) = build_work_and_promote(world, &git.url()).await?;
    let snapshot = sim.snapshots().await?.into_iter().find(|snapshot| snapshot.id == promoted);
    let disk = snapshot.and_then(|snapshot| snapshot.disk).unwrap();
    assert_eq!((holds(&disk, WORK)?, holds(&disk, LOGIN)?), (true, false));
    assert_written_nowhere(world, MARKER).await?;
    assert_written_nowhere(world, &token).await?;
    let operators = world.stack.cluster.tenant(OPERATOR_NAMESPACE).await?;
    let signing_key = operators.get::<Secret>("sandyard-signing-key").await?.data.unwrap();
    assert_written_nowhere(world, str::from_utf8(&signing_key["key"].0)?).await?;
    assert_not_in_the_cluster(world, &[MARKER, LOGIN, &token]).await
}

async fn no_secret_reaches_an_image_layer(world: &World) -> Result<()> {
    let (promoted, token) = build_work_and_promote(world, &world.site.repository).await?;
    let (engine, docker) = (world.site.engine(), world.site.engine().client());
    let images = engine.snapshots(world.provider()).await?;
    assert!(images.contains(&promoted));
    for image in images {
        let (mut layers, mut chunks) = (
            NamedTempFile::new()?,
            std::pin::pin!(docker.export_image(&image, None::<ExportImageOptions>)),
        );
        while let Some(chunk) = chunks.try_next().await? {
            layers.write_all(&chunk)?;
        }
        let holds = |text| holds(layers.path(), text);
        assert!(!holds(MARKER)? && !holds(&token)?, "{image}");
        if image == promoted {
            assert_eq!((holds(WORK)?, holds(LOGIN)?), (true, false));
        }
    }
    for vm in world.site.vms().await? {
        let record = format!("{:?}", docker.inspect_container(&vm.id, None).await?);
        assert!(!record.contains(MARKER), "{record}");
    }
    assert_not_in_the_cluster(world, &[MARKER, LOGIN, &token]).await
}
