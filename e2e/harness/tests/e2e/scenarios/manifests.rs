//! What users type: the examples, kubectl, and mistakes.

use anyhow::Result;
use sandyard_api::{Provider, Workspace};
use sandyard_e2e::programs::built;
use sandyard_e2e::site::KEY;
use sandyard_e2e::source_file;
use serde_json::Value;

use super::world::World;

scenarios! {
    vercel => [the_quickstart_works_backwards_and_deletes_cleanly],
    docker => [the_quickstart_works_backwards_and_deletes_cleanly],
    light => [an_invalid_manifest_is_refused_with_the_field_named, what_is_immutable_cannot_be_edited, every_example_is_valid],
}

#[test]
fn the_committed_crds_are_what_the_types_generate() -> Result<()> {
    let generated = std::process::Command::new(built("sandyard")?).arg("crds").output()?.stdout;
    let committed = source_file("crds/sandyard.yaml")?;
    assert!(generated == committed.as_bytes(), "run e2e/generate");
    Ok(())
}

async fn the_quickstart_works_backwards_and_deletes_cleanly(world: &World) -> Result<()> {
    world.delete::<Provider>(world.provider()).await?;
    let yaml = source_file("docs/examples/quickstart.yaml")?
        .replace("{name: quickstart}", &format!("{{name: {}}}", world.provider()));
    let tenants = serde_saphyr::from_multiple::<Value>(&yaml)?
        .into_iter()
        .filter(|document| document["kind"] != "Provider");
    let mut documents: Vec<_> =
        world.site.secret(KEY).into_iter().chain([world.site.provider()]).chain(tenants).collect();
    let kubectl = async |args: &[&str], documents: &[Value]| {
        // The Secret is in another namespace, so the rest name theirs too.
        let placed = documents.iter().cloned().map(|mut document| {
            if document["kind"] != "Provider" && document["kind"] != "Secret" {
                document["metadata"]["namespace"] = world.namespace.as_str().into();
            }
            document.to_string()
        });
        world.stack.cluster.kubectl(args, &placed.collect::<String>()).await
    };

    documents.reverse();
    kubectl(&["apply", "-f", "-"], &documents).await?;
    kubectl(
        &[
            "-n",
            &world.namespace,
            "wait",
            "--for=condition=Ready",
            "workspace",
            "--all",
            "--timeout=3m",
        ],
        &[],
    )
    .await?;
    for name in ["alice", "bob"] {
        assert_eq!(
            world.sh(name, "cat deps/README boots.log").await?,
            "installed once, in the golden\nhello"
        );
    }
    let table = kubectl(&["-n", &world.namespace, "get", "sandyard"], &[]).await?;
    let row = |name: &str| {
        table
            .lines()
            .find(|row| row.contains(name))
            .unwrap_or_default()
            .split_whitespace()
            .collect::<Vec<_>>()
    };
    assert_eq!(row("/alice")[1..6], ["web", world.provider(), "Running", "True", "1"], "{table}");
    assert_eq!(row("goldenimage.")[1..5], [world.provider(), "Ready", "True", "1"], "{table}");

    // The worst order: the key first, then the Provider, and the Workspaces last.
    documents.reverse();
    kubectl(&["delete", "--timeout=3m", "-f", "-"], &documents).await?;
    world.site.emptied().await
}

async fn every_example_is_valid(world: &World) -> Result<()> {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples");
    let said =
        world.stack.cluster.kubectl(&["apply", "--dry-run=server", "-f", examples], "").await?;
    assert!(said.contains("workspace.sandyard.dev/alice created"), "{said}");
    Ok(())
}

async fn an_invalid_manifest_is_refused_with_the_field_named(world: &World) -> Result<()> {
    let provider = "installationId: a, namespaceSelector: {}";
    let vercel = "vercel: {teamId: t, projectId: p}";
    let environment = "providerRef: {name: p}";
    let golden = |build: &str| format!("providerRef: {{name: p}}, source: {{build: {{{build}}}}}");
    for (kind, spec, named) in [
        ("Provider", "installationId: a, docker: {}".into(), "spec.namespaceSelector: Required"),
        ("Provider", provider.into(), "exactly one vendor"),
        ("Provider", format!("{provider}, docker: {{}}, {vercel}"), "exactly one vendor"),
        ("Provider", format!("{provider}, {vercel}"), "spec.credentialsSecretRef"),
        ("Provider", format!("{provider}, docker: {{}}, endpoint: 'tcp://host:2375'"), "spec.endpoint"),
        ("Provider", format!("{provider}, docker: {{}}, successorRef: {{name: bad}}"), "cannot succeed itself"),
        ("Provider", format!("{provider}, docker: {{}}, limits: {{requestsPerMinute: 0}}"), "spec.limits.requestsPerMinute"),
        ("Provider", "installationId: A_b, namespaceSelector: {}, docker: {}".into(), "spec.installationId"),
        ("Provider", "installationId: a, docker: {}, namespaceSelector: {matchExpressions: [{key: a, operator: In}]}".into(), "values"),
        ("GoldenImage", golden("timeout: soon"), "spec.source.build.timeout"),
        ("GoldenImage", golden("steps: [{name: a, run: x}, {name: a, run: z}]"), "duplicate"),
        ("GoldenImage", golden("steps: [{name: a, run: ''}]"), "steps[0].run"),
        ("Environment", format!("{environment}, source: {{image: a, goldenImageRef: {{name: b}}}}"), "spec.source"),
        ("Environment", format!("{environment}, resources: {{memory: 16}}"), "without a unit means bytes"),
        ("Environment", format!("{environment}, resources: {{memory: 16GB}}"), "spec.resources.memory"),
        ("Environment", format!("{environment}, resources: {{cpu: -1}}"), "spec.resources.cpu"),
        ("Environment", format!("{environment}, repository: {{url: 'https://me:pw@host/r.git'}}"), "use secretRef"),
        ("Environment", format!("{environment}, repository: {{url: 'https://token@host/r.git'}}"), "use secretRef"),
        ("Environment", format!("{environment}, repository: {{url: '--upload-pack=x'}}"), "spec.repository.url"),
        ("Environment", format!("{environment}, env: [{{name: 'A=B', value: c}}]"), "spec.env[0].name"),
        ("Environment", format!("{environment}, envFrom: [{{prefix: A}}]"), "spec.envFrom[0]"),
        ("Environment", format!("{environment}, onboot: []"), "onboot"),
        ("Workspace", "power: Running".into(), "spec.environmentRef: Required"),
        ("Workspace", "environmentRef: {name: a}, power: Asleep".into(), "spec.power"),
        ("Workspace", "environmentRef: {name: a}, ref: '-x'".into(), "spec.ref"),
    ] {
        let manifest = format!("{{apiVersion: sandyard.dev/v1alpha1, kind: {kind}, metadata: {{name: bad}}, spec: {{{spec}}}}}");
        let refusal = world.apply(&manifest).await.expect_err(&spec).to_string();
        assert!(refusal.contains(named), "{spec}: {refusal}");
    }
    Ok(())
}

async fn what_is_immutable_cannot_be_edited(world: &World) -> Result<()> {
    use serde_json::json;
    for edit in [
        json!({"installationId": "other"}),
        json!({"vercel": {"projectId": "other"}}),
        json!({"vercel": null, "credentialsSecretRef": null, "endpoint": null, "docker": {}}),
    ] {
        let refusal = world.edit::<Provider>(world.provider(), edit).await.unwrap_err().to_string();
        assert!(refusal.contains("immutable"), "{refusal}");
    }
    world.workspace("alice", "").await?;
    let refusal = world
        .edit::<Workspace>("alice", json!({"environmentRef": {"name": "other"}}))
        .await
        .unwrap_err();
    assert!(refusal.to_string().contains("spec.environmentRef: Invalid value"), "{refusal}");
    Ok(())
}
