//! A release's archives, unpacked away from the checkout.

use std::env::consts::ARCH;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use sandyard_api::Workspace;
use sandyard_e2e::cluster::{Cluster, OPERATOR_NAMESPACE, Storage};
use sandyard_e2e::programs::built;
use sandyard_e2e::site::{KEY, Site};
use sandyard_e2e::source_file;
use sandyard_git_server::GitServer;
use serde_json::Value;
use tokio::process::Command;

use super::{output, source_path};

#[test]
fn the_release_archives_run_the_quickstart() -> Result<()> {
    crate::block_on(async {
        let home = tempfile::tempdir()?;
        let (home, operator) = (home.path(), built("sandyard")?);
        let target = operator.ancestors().nth(2).context("it is in no target folder")?;
        let mut release = Command::new(source_path("e2e/release"));
        release.args(["--profile", "dev", "--no-build", "--out"]).arg(home);
        output(release.env("CARGO_TARGET_DIR", target).env("GZIP", "--fast"), "").await?;

        unpack(home, &format!("sandyard-Linux-{ARCH}.tar.gz"), "operator").await?;
        let plugin = as_krew_does(home).await?;
        run_quickstart(&home.join("operator"), &home.join(plugin)).await
    })
}

async fn unpack(home: &Path, archive: &str, folder: &str) -> Result<()> {
    let script = r#"sha256sum --check "$1.sha256" && mkdir "$2" && tar -xf "$1" -C "$2""#;
    let mut sh = Command::new("sh");
    output(sh.args(["-c", script, "sh", archive, folder]).current_dir(home), "").await.map(drop)
}

/// Unpacks the archive that the krew manifest names for this machine, and returns the plugin's path.
async fn as_krew_does(home: &Path) -> Result<String> {
    let manifest: Value = serde_saphyr::from_str(&source_file(".krew.yaml")?)?;
    let platform = (manifest["spec"]["platforms"].as_array().into_iter().flatten())
        .find(|platform| platform["sha256"] == format!("${{SHA256_Linux_{ARCH}}}"))
        .context("krew has no entry for this machine")?;
    let archive = platform["uri"].as_str().and_then(|uri| uri.rsplit('/').next());
    unpack(home, archive.context("it has no uri")?, "krew").await?;
    Ok(format!("krew/{}", platform["bin"].as_str().context("it has no bin")?))
}

/// On a cluster of its own, since this operator is told nothing of where its agent is.
async fn run_quickstart(folder: &Path, plugin: &Path) -> Result<()> {
    let cluster = Cluster::start(Storage::Scratch).await?;
    let site = Site::vercel(&GitServer::start(None)?, &[]).await?;
    let mut operator = cluster.command(&folder.join("sandyard"));
    operator.args(["run", "--namespace", OPERATOR_NAMESPACE, "--log", "warn"]).current_dir("/");
    let _operator = operator.env("NO_PROXY", "127.0.0.1").spawn()?;

    let tenant = cluster.tenant("default").await?;
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple(&fs::read_to_string(folder.join("quickstart.yaml"))?)?;
    for provider in documents.iter_mut().filter(|document| document["kind"] == "Provider") {
        provider["spec"] = site.provider()["spec"].take();
    }
    for document in site.secret(KEY).into_iter().chain(documents) {
        tenant.apply_value(document).await?;
    }
    tenant.ready::<Workspace>("alice").await?;

    let mut exec = cluster.command(plugin);
    exec.args(["exec", "alice", "--", "cat", "deps/README", "boots.log"]);
    let said = output(exec.env("NO_PROXY", "127.0.0.1"), "").await?;
    assert_eq!(said, "installed once, in the golden\nhello\n");
    Ok(())
}
