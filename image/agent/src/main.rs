//! The agent that runs inside each Sandyard VM. It knows neither Kubernetes nor any vendor.
//!
//! It is linked statically and must run in any Linux image, so nothing here may look up a user or
//! a host through libc.

mod activity;
mod api;
mod backlog;
mod boot;
mod commands;
mod files;
mod launch;
mod loopback;
mod preview;
mod process;
mod secrets;
mod server;
mod services;
mod ssh;
mod state;
mod variables;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::ExitCode;

use clap::Parser;
use sandyard_protocol::launch::PORT;
use sandyard_protocol::token::{PublicKey, Trust};

use crate::launch::Owner;

const EVERY_INTERFACE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), PORT);

/// The agent that runs inside each Sandyard VM
#[derive(Parser)]
#[command(version)]
enum Cli {
    /// Store what the gate trusts, and start the server in the background unless it runs
    Start {
        /// The audience that tokens must name
        #[arg(long)]
        audience: String,
        /// A key that may sign tokens, as base64url SPKI; may be repeated
        #[arg(long = "public-key", value_name = "KEY", required = true)]
        public_keys: Vec<PublicKey>,
        /// Where a new server listens
        #[arg(long, default_value_t = EVERY_INTERFACE)]
        listen: SocketAddr,
    },
    /// As root, create the agent's folders and hand them to its user
    Prepare {
        /// What `start` printed
        #[arg(long, value_name = "UID:GID")]
        owner: Owner,
    },
    /// Print the OpenAPI document of the API
    Openapi,
    /// The background half of `start`
    #[command(hide = true)]
    Serve {
        #[arg(long)]
        listen: SocketAddr,
    },
}

fn main() -> ExitCode {
    let outcome = match Cli::parse() {
        Cli::Start { audience, public_keys, listen } => {
            launch::start(&Trust { audience, public_keys }, listen)
        }
        Cli::Prepare { owner } => launch::prepare(owner).map(|()| ExitCode::SUCCESS),
        Cli::Openapi => api::print_openapi().map(|()| ExitCode::SUCCESS),
        Cli::Serve { listen } => server::serve(listen).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("{error:#}");
        ExitCode::FAILURE
    })
}
