//! The programs, installed away from the checkout as `docs/binaries.md` says.

use std::env::consts::ARCH;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use sandyard_e2e::cluster::{Cluster, OPERATOR_NAMESPACE, Storage};
use sandyard_e2e::process::output;
use sandyard_e2e::programs::built;
use sandyard_e2e::site::Site;
use sandyard_e2e::{install_tls, source_file, source_path};
use sandyard_git_server::GitServer;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{building, quickstart};

#[tokio::test]
async fn archives_of_this_build_run_the_quickstart() -> Result<()> {
    let programs = built("sandyard")?.with_file_name("");
    let mut release = Command::new(source_path("e2e/release"));
    // Packing a debug build is most of this test's work.
    archives_run_the_quickstart(release.arg(programs).env("GZIP", "--fast")).await
}

#[tokio::test]
#[ignore = "a release build takes many minutes"]
async fn archives_of_a_release_build_run_the_quickstart() -> Result<()> {
    archives_run_the_quickstart(&mut building(source_path("e2e/release"))).await
}

/// It runs the manual's own lines, on what is committed.
#[tokio::test]
#[ignore = "a release build takes many minutes"]
async fn what_cargo_installs_runs_the_quickstart() -> Result<()> {
    let manual = source_file("docs/binaries.md")?;
    let section = manual.split("\n## ").find(|it| it.starts_with("With cargo"));
    let lines = section.context("the section has gone")?.lines();
    let script: Vec<_> = lines.filter(|line| line.starts_with("    ")).collect();

    let home = TempDir::new()?;
    let repository = format!("file://{}", source_path("").canonicalize()?.display());
    let mut sh = building("sh");
    sh.arg("-ec").arg(script.join("\n")).current_dir(&home).env_remove("CARGO_TARGET_DIR");
    output(sh.env("REPO", repository).env("CARGO_INSTALL_ROOT", home.path())).await?;

    let bin = home.path().join("bin");
    let yaml = source_file(quickstart::FILE)?;
    run_quickstart(&bin.join("sandyard"), &bin.join("kubectl-sandyard"), &yaml).await
}

async fn archives_run_the_quickstart(release: &mut Command) -> Result<()> {
    let home = TempDir::new()?;
    let home = home.path();
    output(release.env("DIST", home)).await?;
    unpack(home, &format!("sandyard-Linux-{ARCH}.tar.gz"), "all").await?;
    let plugin = home.join(unpack_as_krew_does(home).await?);
    let yaml = fs::read_to_string(home.join("all/quickstart.yaml"))?;
    run_quickstart(&home.join("all/sandyard"), &plugin, &yaml).await
}

async fn unpack(home: &Path, archive: &str, folder: &str) -> Result<()> {
    let script = r#"sha256sum --check "$1.sha256" && mkdir "$2" && tar -xf "$1" -C "$2""#;
    let mut sh = Command::new("sh");
    output(sh.args(["-c", script, "sh", archive, folder]).current_dir(home)).await.map(drop)
}

/// Unpacks the archive that the krew manifest names for this machine, and returns the plugin's path.
async fn unpack_as_krew_does(home: &Path) -> Result<String> {
    let manifest: Value = serde_saphyr::from_str(&source_file(".krew.yaml")?)?;
    let platform = (manifest["spec"]["platforms"].as_array().into_iter().flatten())
        .find(|platform| platform["sha256"] == format!("${{SHA256_Linux_{ARCH}}}"))
        .context("krew has no entry for this machine")?;
    let archive = platform["uri"].as_str().and_then(|uri| uri.rsplit('/').next());
    unpack(home, archive.context("it has no uri")?, "krew").await?;
    Ok(format!("krew/{}", platform["bin"].as_str().context("it has no bin")?))
}

/// The operator is told nothing of where its agent is.
async fn run_quickstart(operator: &Path, plugin: &Path, yaml: &str) -> Result<()> {
    install_tls();
    let cluster = Cluster::start(Storage::Scratch).await?;
    let site = Site::simulated("vercel", &GitServer::start(None)?, &[]).await?;
    let mut operator = cluster.command(operator);
    operator.args(["run", "--namespace", OPERATOR_NAMESPACE, "--log", "warn"]).current_dir("/");
    let _operator = operator.spawn()?;

    let tenant = cluster.tenant(quickstart::NAMESPACE).await?;
    quickstart::apply_text(yaml, &tenant, &site, site.sim().url()).await?;
    quickstart::vms(&tenant).await?;
    quickstart::check(&cluster, plugin).await
}
