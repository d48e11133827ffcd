//! The Sandyard operator. `docs/architecture.md` is the map.

mod access;
mod admin;
mod bootstrap;
mod broker;
mod cluster;
mod context;
mod environment;
mod fingerprint;
mod golden;
mod inventory;
mod machine;
mod metrics;
mod operator;
mod provider;
mod retry;
mod schedule;
mod triggers;
mod workspace;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

#[derive(Parser)]
#[command(name = "sandyard", version, about)]
enum Command {
    /// Print the CustomResourceDefinitions and admission policies as YAML.
    Crds,
    /// Run the operator against the cluster in KUBECONFIG, or the one that it runs in.
    Run(operator::Options),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Crds => print_crds(),
        Command::Run(options) => run(options),
    };
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(result.is_err()))
}

fn print_crds() -> anyhow::Result<()> {
    fn print(object: &impl serde::Serialize) -> anyhow::Result<()> {
        Ok(write!(std::io::stdout(), "---\n{}", serde_saphyr::to_string(object)?)?)
    }
    sandyard_api::crds().iter().try_for_each(print)?;
    for (policy, binding) in sandyard_api::policies::policies() {
        print(&policy)?;
        print(&binding)?;
    }
    Ok(())
}

// The work is all waiting on other servers, and one thread does that with the least CPU and memory.
#[tokio::main(flavor = "current_thread")]
async fn run(options: operator::Options) -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_new(&options.log)?)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    #[expect(deprecated, reason = "kube brings ring, and a process can have only one provider")]
    rustls::crypto::ring::default_provider().install_default().expect("nothing has used TLS yet");
    operator::run(options).await
}
