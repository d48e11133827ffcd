//! `kubectl sandyard`: gets into Workspaces with nothing but a kubeconfig.

mod access;
mod cluster;
mod commands;
mod completion;
mod mcp;
mod output;
mod stdio;
mod wait;

use std::io::{self, ErrorKind};
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::commands::Cli;

/// How long an interrupted download gets to remove what it has half written.
const CLEANUP: Duration = Duration::from_millis(300);

fn main() -> Result<()> {
    #[expect(deprecated, reason = "kube brings ring, and a process can have only one provider")]
    rustls::crypto::ring::default_provider().install_default().expect("nothing has used TLS yet");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if let Some(words) = completion::asked_by_kubectl() {
        return runtime.block_on(completion::answer_kubectl(&words));
    }

    let cli = Cli::parse();
    let ends_by_signal = cli.runs_until_interrupted();
    // Dropping the command's future restores the terminal and abandons transfers.
    let (outcome, cleanup) = runtime.block_on(async {
        tokio::select! {
            biased;
            Ok(signal) = interruption() => {
                (Ok(if ends_by_signal { 0 } else { killed_by(signal) }), CLEANUP)
            }
            outcome = cli.run() => (outcome, Duration::ZERO),
        }
    });
    // A read of the standard input cannot be cancelled, so it is not waited for.
    runtime.shutdown_timeout(cleanup);
    std::process::exit(outcome.unwrap_or_else(|error| report(&error)))
}

async fn interruption() -> io::Result<SignalKind> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals = [signal(kinds[0])?, signal(kinds[1])?, signal(kinds[2])?];
    let arrivals = signals.iter_mut().map(|signal| Box::pin(signal.recv()));
    Ok(kinds[futures::future::select_all(arrivals).await.1])
}

fn killed_by(signal: SignalKind) -> i32 {
    128 + signal.as_raw_value()
}

fn report(error: &anyhow::Error) -> i32 {
    if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe) {
        return killed_by(SignalKind::pipe());
    }
    output::note(format_args!("error: {}", output::one_line(error)));
    1
}
