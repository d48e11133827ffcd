//! What a platform team gets: the programs, the image, the chart and the monitoring.

mod backup;
mod chart;
mod kubelet;
mod kustomize;
mod monitoring;
mod programs;
mod quickstart;

use std::env;
use std::ffi::OsStr;

use anyhow::Result;
use sandyard_e2e::process::output;
use sandyard_e2e::programs::provide;
use sandyard_e2e::source_path;
use tokio::process::Command;

const CHART: &str = "charts/sandyard";

/// Runs a line of a program and its arguments at the repository's root, with no cluster.
async fn run(line: &str) -> Result<String> {
    let mut words = line.split_whitespace();
    let mut command = Command::new(provide(words.next().unwrap_or_default()).await?);
    output(command.args(words).current_dir(source_path("")).env("KUBECONFIG", "/dev/null")).await
}

/// A command that runs cargo, without the variables that cargo has set for this test. Build scripts
/// that watch those would run again.
fn building(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}
