//! The example backends, run as the service account that the docs give them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::rbac::v1::Role;
use reqwest::header::{COOKIE, SET_COOKIE};
use sandyard_e2e::programs::provide;
use sandyard_e2e::{eventually, http, source_file};
use serde_json::{Value, json};
use tokio::process::Command;

use super::world::World;

scenarios! {
    vercel => [the_python_backend_hands_out_a_preview, the_typescript_backend_hands_out_a_preview],
}

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples");

/// Answers every request with the file `page`.
const SERVER: &str = r#"exec perl -MIO::Socket::INET -e '
    $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ENV{PORT}", Listen => 8, ReuseAddr => 1);
    while ($client = $server->accept) {
        1 while <$client> =~ /\S/;
        print $client "HTTP/1.0 200 OK\r\n\r\n", `cat page`;
        close $client;
    }'"#;

async fn the_python_backend_hands_out_a_preview(world: &World) -> Result<()> {
    let python = Path::new(env!("CARGO_TARGET_TMPDIR")).join("backend-python/bin/python");
    ensure!(python.exists(), "there is no {}; use e2e/test", python.display());
    hands_out_a_preview(world, &python, "backend-python", &["backend.py"]).await
}

async fn the_typescript_backend_hands_out_a_preview(world: &World) -> Result<()> {
    let node = provide("node").await?;
    hands_out_a_preview(world, &node, "backend-typescript", &["backend.ts"]).await
}

async fn hands_out_a_preview(
    world: &World,
    program: &Path,
    folder: &str,
    script: &[&str],
) -> Result<()> {
    world
        .image_environment(&format!("services: [{{name: web, port: 3000, run: {SERVER:?}}}]"))
        .await?;
    let kubeconfig = service_account(world).await?;
    let backend = async |service: &str, command: &str| {
        let mut backend = Command::new(program);
        backend.current_dir(Path::new(EXAMPLES).join(folder)).env("KUBECONFIG", &kubeconfig);
        backend.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1").kill_on_drop(true);
        let output = backend.args(script).args(["alice", "dev", service, command]).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };

    let printed = backend("web", "echo café $((6 * 7)) | tee page").await?;
    let (output, link) = printed.trim_end().split_once('\n').context("no link")?;
    assert_eq!(output, "café 42");
    assert_eq!(open(link).await?, "café 42\n");

    let complains = async |service, command, expected: &str| {
        let complaint = backend(service, command).await.unwrap_err().to_string();
        assert!(complaint.contains(expected) && complaint.lines().count() <= 2, "{complaint}");
    };
    complains("web", "cat page >&2; exit 3", "café 42\nThe command ended with exit code 3").await;
    complains("other", "true", "Access was refused. ServiceNotFound").await;
    world.patch::<Role>("backend", json!({"rules": []})).await?;
    may_connect(world, false).await?;
    complains("web", "true", "Kubernetes answered 403").await;
    Ok(())
}

/// Applies the Role, and returns a kubeconfig that has no other rights.
async fn service_account(world: &World) -> Result<PathBuf> {
    let cluster = &world.stack.cluster;
    world.apply(&source_file("docs/examples/backend-role.yaml")?).await?;
    may_connect(world, true).await?;
    let token =
        cluster.kubectl(&["-n", &world.namespace, "create", "token", "backend"], "").await?;

    let mut config: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig())?)?;
    config["users"][0]["user"] = json!({"token": token.trim()});
    config["contexts"][0]["context"]["namespace"] = json!(world.namespace);
    let path = cluster.dir().join(format!("{}.kubeconfig", world.namespace));
    fs::write(&path, config.to_string())?;
    Ok(path)
}

/// A change to a Role takes a moment to come into force.
async fn may_connect(world: &World, expected: bool) -> Result<()> {
    let user = format!("system:serviceaccount:{}:backend", world.namespace);
    let question = [
        "-n",
        &world.namespace,
        "--as",
        &user,
        "auth",
        "can-i",
        "connect",
        "workspaces.sandyard.dev",
    ];
    eventually("the Role", async || {
        Ok((world.stack.cluster.kubectl(&question, "").await.is_ok() == expected).then_some(()))
    })
    .await
}

/// Does what a browser would: trades the link for a cookie, and waits out the placeholder.
async fn open(link: &str) -> Result<String> {
    let traded = http()?.get(link).send().await?;
    let cookie = traded.headers().get(SET_COOKIE).context("the link set no cookie")?.to_str()?;
    let (cookie, _attributes) = cookie.split_once(';').context("a bare cookie")?;
    let home = traded.url().join("/")?;
    eventually("the app", async || {
        let answer = http()?.get(home.clone()).header(COOKIE, cookie).send().await?;
        if answer.status() == 503 {
            return Ok(None);
        }
        Ok(Some(answer.error_for_status()?.text().await?))
    })
    .await
}
