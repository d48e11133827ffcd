//! Runs a command with the programs that it needs on its PATH.

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use sandyard_e2e::docker::Engine;
use sandyard_e2e::programs::provide;
use tempfile::TempDir;

#[derive(Parser)]
struct Options {
    /// Start a private Docker engine for the command, unless one answers. That needs root.
    #[arg(long)]
    docker: bool,
    /// Installed from conda-forge if they are missing.
    programs: Vec<String>,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let mut path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    for program in &options.programs {
        path.extend(provide(program).await?.parent().map(Into::into));
    }
    let mut command = tokio::process::Command::new(&options.command[0]);
    command.args(&options.command[1..]).env("PATH", env::join_paths(path)?);

    // From here on Ctrl-C ends only the command, and this program stays to stop the engine.
    let _interruption = sandyard_e2e::interruption()?;
    let dir = TempDir::with_prefix("sandyard-docker-")?;
    let engine = match options.docker && Engine::find().await.is_none() {
        true => Some(
            Engine::start(dir.path())
                .await
                .context("no Docker engine answers, and none could be started")?,
        ),
        false => None,
    };
    command.envs(engine.as_ref().map(|engine| ("DOCKER_HOST", engine.endpoint())));
    let status =
        command.status().await.with_context(|| format!("cannot run {}", options.command[0]))?;
    Ok(ExitCode::from(status.code().map_or(1, |code| code as u8)))
}
