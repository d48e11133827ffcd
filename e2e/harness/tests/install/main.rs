//! What a platform team gets: the image, the chart, the kustomization and the monitoring.

mod backup;
mod chart;
mod kubelet;
mod kustomize;
mod monitoring;
mod quickstart;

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
