//! What a VM boots with: variables, the checkout and steps, and what happens when they fail.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::events::v1::Event;
use sandyard_api::conditions::{RUNNING, STALLED};
use sandyard_api::workspace::WorkspacePhase as Phase;
use sandyard_api::{Environment, GoldenImage, Reason, Workspace, annotations};
use sandyard_git_server::GitServer;

use super::world::{World, message};

scenarios! {
    vercel => [
        variables_arrive_intact_and_secrets_are_written_nowhere,
        a_private_repository_heals_once_its_secret_is_right,
        a_failing_first_boot_leaves_nothing_and_heals_once_mended,
        a_failing_later_boot_keeps_the_vm_and_can_be_retried,
        a_missing_reference_is_named_and_heals,
    ],
    docker => [a_failing_first_boot_leaves_nothing_and_heals_once_mended, a_failing_later_boot_keeps_the_vm_and_can_be_retried],
}

/// Fails if the text is anywhere that outlives a VM's memory, or that a bystander can read.
pub async fn assert_written_nowhere(world: &World, secret: &str) -> Result<()> {
    let sim = world.site.sim();
    let (vms, snapshots) = (sim.vms().await?, sim.snapshots().await?);
    let disks: Vec<&Path> = vms
        .iter()
        .flat_map(|vm| vm.disk.as_deref())
        .chain(snapshots.iter().flat_map(|it| it.disk.as_deref()))
        .collect();
    assert!(!disks.is_empty());
    let found =
        Command::new("grep").args(["-rlsF", "--devices=skip", secret]).args(disks).output()?;
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
    for (place, text) in [
        ("the vendor's records", format!("{vms:?}")),
        ("Workspaces", format!("{:?}", world.list::<Workspace>().await?)),
        ("GoldenImages", format!("{:?}", world.list::<GoldenImage>().await?)),
        ("Events", format!("{:?}", world.list::<Event>().await?)),
        ("the log", world.stack.operator_log().await),
        ("metrics", world.stack.metrics().await?),
    ] {
        assert!(!text.contains(secret), "it is in {place}");
    }
    Ok(())
}

async fn variables_arrive_intact_and_secrets_are_written_nowhere(world: &World) -> Result<()> {
    let line = "MARKER7c1f'single'\"double\"$(date)`id`\\n";
    let pem =
        format!("-----BEGIN KEY-----\n{}-----END KEY-----\n", format!("{line}\n").repeat(240));
    assert!(pem.len() > 9000);
    world.put_secret("keys", &[("PEM", &pem), ("TOKEN", "MARKER7c1f-token\r\n")]).await?;
    world.put_secret("mine", &[("WHO", "workspace")]).await?;
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {LEVEL: debug, WHO: map}}").await?;
    world.environment(r#"
source: {image: dev}
envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: keys}, prefix: K_}, {secretRef: {name: none, optional: true}}]
env: [{name: WHO, value: environment}, {name: TEXT, value: '$(WHO) "é"'}]
onBoot:
  - name: show
    run: |
      for value in "$K_PEM" "$K_TOKEN"; do printf %s "$value" | sha256sum; done > seen
      echo "$LEVEL $WHO $TEXT" >> seen
      echo "$K_TOKEN $K_PEM""#).await?;
    world
        .ready_workspace(
            "alice",
            "env: [{name: WHO, valueFrom: {secretKeyRef: {name: mine, key: WHO}}}]",
        )
        .await?;

    let sum = |text: &str| hex::encode(<sha2::Sha256 as sha2::Digest>::digest(text));
    let expected =
        format!("{}  -\n{}  -\ndebug workspace $(WHO) \"é\"", sum(&pem), sum("MARKER7c1f-token"));
    assert_eq!(world.sh("alice", "cat seen").await?, expected);
    world.power("alice", "Stopped").await?;
    assert_written_nowhere(world, "MARKER7c1f").await
}

async fn a_private_repository_heals_once_its_secret_is_right(world: &World) -> Result<()> {
    let git = GitServer::start(Some(("x-access-token", "MARKER91e2-git")))?;
    git.commit("main", &[("README", "private\n")])?;
    world.site.sim().switch(|switches| switches.host_ports.push(git.port())).await?;
    world.put_secret("git", &[("token", "wrong-token")]).await?;
    world
        .image_environment(&format!(
            "repository: {{url: {:?}, secretRef: {{name: git}}}}",
            git.url()
        ))
        .await?;
    world.workspace("alice", "").await?;
    let refused = world.reason::<Workspace>("alice", Reason::CheckoutFailed).await?;
    assert!(message(&refused.summary).contains("credentials"), "{refused:?}");

    world.put_secret("git", &[("token", "MARKER91e2-git\n")]).await?;
    assert_eq!(world.sh("alice", "cat README").await?, "private");
    assert_written_nowhere(world, "MARKER91e2").await?;

    // It was needed for the first checkout only.
    world.delete::<Secret>("git").await?;
    world.power("alice", "Stopped").await?;
    world.power("alice", "Running").await.map(drop)
}

async fn a_failing_first_boot_leaves_nothing_and_heals_once_mended(world: &World) -> Result<()> {
    world.put_secret("keys", &[("TOKEN", "hunter2-hunter2")]).await?;
    let on_boot = |script| {
        format!(
            "envFrom: [{{secretRef: {{name: keys}}}}]\nonBoot: [{{name: seed, run: '{script}'}}]"
        )
    };
    world.image_environment(&on_boot("echo no database at $TOKEN; exit 3")).await?;
    world.workspace("alice", "").await?;
    let failed = world.reason::<Workspace>("alice", Reason::StepFailed).await?;
    let said = message(&failed.summary);
    assert!(
        said.contains("\"seed\"")
            && said.contains("status 3")
            && said.contains("no database at")
            && !said.contains("hunter2"),
        "{said}"
    );
    assert_eq!(
        (failed.phase, failed.url, failed.summary.is_true(STALLED)),
        (Some(Phase::Failed), None, true)
    );
    assert_eq!(world.event("alice", "StepFailed").await?, said);
    world.site.emptied().await?;

    world.annotate::<Workspace>("alice", annotations::RETRY, "1").await?;
    let before = failed.failure.unwrap().inputs;
    world
        .until::<Workspace>("alice", "failed anew", |status| {
            status.failure.as_ref().is_some_and(|now| now.inputs != before)
        })
        .await?;

    world.image_environment(&on_boot("true")).await?;
    assert_eq!(world.ready::<Workspace>("alice").await?.failure, None);
    assert_eq!(world.site.vms().await?.len(), 1);
    Ok(())
}

async fn a_failing_later_boot_keeps_the_vm_and_can_be_retried(world: &World) -> Result<()> {
    world.image_environment("onBoot: [{name: seed, run: test ! -e broken}]").await?;
    let vm = world.ready_workspace("alice", "").await?;
    world.sh("alice", "touch broken").await?;
    world.annotate::<Workspace>("alice", annotations::RESTART, "1").await?;
    let failed = world.reason::<Workspace>("alice", Reason::StepFailed).await?;
    assert_eq!(
        (failed.phase, failed.url.is_some(), failed.summary.is_true(RUNNING)),
        (Some(Phase::Running), true, true)
    );

    world.site.sh(&vm, "rm /workspace/broken").await?;
    world.annotate::<Workspace>("alice", annotations::RETRY, "1").await?;
    assert_eq!(world.vm_of("alice").await?, vm);
    Ok(())
}

async fn a_missing_reference_is_named_and_heals(world: &World) -> Result<()> {
    let lacks = async |reason, named: &str| {
        let names_it = |summary: &sandyard_api::conditions::Summary| {
            summary.reason() == Some(reason) && message(summary).contains(named)
        };
        let status =
            world.until::<Workspace>("alice", named, |status| names_it(&status.summary)).await?;
        assert_eq!(status.phase, Some(Phase::Pending));
        anyhow::Ok(())
    };
    world
        .workspace(
            "alice",
            "env: [{name: A, valueFrom: {secretKeyRef: {name: keys, key: wanted}}}]",
        )
        .await?;
    lacks(Reason::EnvironmentNotFound, "Environment dev").await?;
    world.put::<Environment>("dev", "providerRef: {name: nowhere}").await?;
    lacks(Reason::ProviderNotFound, "Provider nowhere").await?;
    world.golden_environment("").await?;
    lacks(Reason::GoldenImageNotFound, "GoldenImage web").await?;
    world.image_environment("").await?;
    lacks(Reason::SecretNotFound, "/keys does not exist").await?;
    world.put_secret("keys", &[("other", "x")]).await?;
    lacks(Reason::SecretNotFound, "no key \"wanted\"").await?;
    assert_eq!(world.site.vms().await?, []);

    world.put_secret("keys", &[("wanted", "x")]).await?;
    world.ready::<Workspace>("alice").await.map(drop)
}
