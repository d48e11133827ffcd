//! The Sandyard operator. `docs/architecture.md` is the map.

mod access;
mod admin;
mod bootstrap;
mod broker;
mod cluster;
mod context;
mod election;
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
mod telemetry;
mod triggers;
mod workspace;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "sandyard", version, about)]
enum Command {
    /// Print the CustomResourceDefinitions and admission policies as YAML.
    Crds,
    /// Run the operator against the cluster in KUBECONFIG, or the one that it runs in.
    Run(Box<operator::Options>),
}

fn main() -> ExitCode {
    let (result, logs_json) = match Command::parse() {
        Command::Crds => (print_crds(), false),
        Command::Run(options) => {
            let logs_json = options.telemetry.logs_json();
            (run(*options), logs_json)
        }
    };
    match &result {
        Err(error) if logs_json && tracing::enabled!(tracing::Level::ERROR) => {
            tracing::error!("{error:#}")
        }
        Err(error) => eprintln!("error: {error:#}"),
        Ok(()) => {}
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

fn run(options: operator::Options) -> anyhow::Result<()> {
    #[expect(deprecated, reason = "kube brings ring, and a process can have only one provider")]
    rustls::crypto::ring::default_provider().install_default().expect("nothing has used TLS yet");
    // The work is all waiting on other servers, and one thread does that with the least CPU and memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(operator::run(options));
    // Or a name that is slow to resolve would hold up the exit.
    runtime.shutdown_background();
    result
}
