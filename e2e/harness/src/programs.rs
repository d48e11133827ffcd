//! Finds the programs that we build, and finds or installs those that we do not.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use sandyard_sim::Simulator;
use tokio::process::Command;

/// Programs, each with the conda-forge package that has it.
const PACKAGES: &[(&str, &str)] = &[
    ("etcd", "etcd"),
    ("kube-apiserver", "kubernetes-server=1.34"),
    ("kube-controller-manager", "kubernetes-server=1.34"),
    ("kube-scheduler", "kubernetes-server=1.34"),
    ("kubelet", "kubernetes-server=1.34"),
    ("kubectl", "kubernetes-client=1.34"),
    ("helm", "kubernetes-helm=4"),
    ("bwrap", "bubblewrap"),
    ("node", "nodejs=26"),
    ("npm", "nodejs=26"),
    ("go", "go-nocgo"),
    ("gofmt", "go-nocgo"),
    ("shellcheck", "shellcheck"),
    ("actionlint", "actionlint"),
    ("cargo-deny", "cargo-deny"),
];

/// A conda client that cargo can install, for machines that have none.
const RATTLER: &str = "rattler-bin@0.5.14";

/// One of this workspace's binaries, from the same build as the running one.
pub fn built(name: &str) -> Result<PathBuf> {
    existing(build_dir()?.join(name), "cargo build --workspace")
}

/// The static agent.
pub fn agent() -> Result<PathBuf> {
    let usual = build_dir()?.with_file_name("agent").join("sandyard-agent");
    existing(env::var_os("SANDYARD_AGENT").map_or(usual, PathBuf::from), "cargo build-agent")
}

pub fn simulator(vendor: &str, args: &[&str]) -> Result<Simulator> {
    Simulator::start(&built("sandyard-sim")?, vendor, args)
}

/// Where cargo puts the binaries. A test's own is some folders further down.
fn build_dir() -> Result<PathBuf> {
    let program = env::current_exe()?;
    let dir = program.ancestors().find(|dir| dir.join("sandyard").is_file());
    Ok(dir.context("the operator has not been built; run `cargo build --workspace`")?.to_owned())
}

fn existing(path: PathBuf, command: &str) -> Result<PathBuf> {
    ensure!(path.exists(), "there is no {}; run `{command}`", path.display());
    Ok(path)
}

/// From `KUBEBUILDER_ASSETS` or `PATH`, or else installed from conda-forge into the user's cache.
pub async fn provide(program: &str) -> Result<PathBuf> {
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(|dir| Path::new(&dir).join(program));
    if let Some(found) = assets.filter(|path| path.exists()).or_else(|| which::which(program).ok())
    {
        return Ok(found);
    }
    let (_, package) = PACKAGES
        .iter()
        .find(|(name, _)| *name == program)
        .with_context(|| format!("{program} is not on PATH"))?;
    let prefix = cache()?.join(package.replace('=', "-"));
    // A prefix cannot be moved into place once whole, so a marker says that it is.
    let whole = prefix.join(".whole");
    if !whole.exists() {
        eprintln!("Installing {package} from conda-forge into {}", prefix.display());
        std::fs::remove_dir_all(&prefix).ok();
        run(conda_create().await?.arg("--prefix").arg(&prefix).arg(package)).await?;
        std::fs::write(whole, "")?;
    }
    Ok(prefix.join("bin").join(program))
}

async fn conda_create() -> Result<Command> {
    if let Some(client) =
        ["micromamba", "mamba", "conda"].into_iter().find_map(|name| which::which(name).ok())
    {
        let mut command = Command::new(client);
        command.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
        ]);
        return Ok(command);
    }
    let rattler = cache()?.join("bin/rattler");
    if !rattler.exists() {
        eprintln!("No conda client is on PATH, so building one. That takes some minutes, once.");
        let install = [
            "install",
            "--debug",
            "--locked",
            "--no-default-features",
            "--features",
            "rustls",
            RATTLER,
            "--root",
        ];
        run(Command::new("cargo")
            .args(install)
            .arg(cache()?)
            .env("CARGO_PROFILE_DEV_DEBUG", "false"))
        .await?;
    }
    let mut command = Command::new(rattler);
    command.args(["create", "--channel", "conda-forge"]);
    Ok(command)
}

async fn run(command: &mut Command) -> Result<()> {
    let status =
        command.stdin(Stdio::null()).stdout(std::io::stderr()).kill_on_drop(true).status().await?;
    ensure!(status.success(), "{:?} ended with {status}", command.as_std());
    Ok(())
}

fn cache() -> Result<PathBuf> {
    let home = || Some(env::home_dir()?.join(".cache"));
    Ok(env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(home)
        .context("there is no home folder")?
        .join("sandyard"))
}
