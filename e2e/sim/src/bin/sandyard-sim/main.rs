//! Simulators of the vendors' APIs. Each vendor's folder holds its wire types and routes, over the
//! one [`cloud`] that keeps VMs and the [`guest`]s that run in them.

mod blaxel;
mod boxcompute;
mod cloud;
mod control;
mod e2b;
mod firewall;
mod guest;
mod runtime;
mod server;
mod table;
mod traffic;
mod vercel;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Parser};
use humantime::parse_duration;
use sandyard_sim::{LISTENING, Switches};
use tokio::signal::unix::{SignalKind, signal};

use crate::cloud::{Cloud, IdPrefixes};
use crate::guest::{Host, Scratch};

/// Serves a vendor's API on this machine, with real guests behind it.
#[derive(Parser)]
#[command(version, subcommand_value_name = "VENDOR", subcommand_help_heading = "Vendors")]
enum Cli {
    /// E2B
    E2b(Options),
    /// Blaxel
    Blaxel(Options),
    /// BoxCompute
    Boxcompute(Options),
    /// Runtime Cloud
    Runtime(Options),
    /// Vercel Sandbox
    Vercel(Options),
    /// The first process of a guest
    #[command(hide = true)]
    Init { host_ports: Vec<u16> },
}

#[derive(Args)]
struct Options {
    /// Where to serve. Port 0 takes a free one
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// Run no guests, and answer for the agent
    #[arg(long)]
    light: bool,
    /// How long a stop stays under way
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    stop_delay: Duration,
    /// How long a create takes to answer
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    create_delay: Duration,
    /// How long a fork takes to answer
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    fork_delay: Duration,
    /// How long file and command calls block after a boot starts
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    boot_delay: Duration,
    /// Let guests reach this port of the host's 127.0.0.1. May be repeated
    #[arg(long = "host-port", value_name = "PORT")]
    host_ports: Vec<u16>,
}

impl Options {
    fn switches(&self) -> Switches {
        Switches {
            stop_delay: self.stop_delay,
            create_delay: self.create_delay,
            fork_delay: self.fork_delay,
            boot_delay: self.boot_delay,
            host_ports: self.host_ports.clone(),
            ..Switches::default()
        }
    }
}

/// All that a vendor adds to the core.
struct Vendor {
    ids: IdPrefixes,
    api: fn(&'static Cloud) -> axum::Router,
}

fn main() -> Result<()> {
    let (vendor, options) = match Cli::parse() {
        Cli::E2b(options) => (e2b::VENDOR, options),
        Cli::Blaxel(options) => (blaxel::VENDOR, options),
        Cli::Boxcompute(options) => (boxcompute::VENDOR, options),
        Cli::Runtime(options) => (runtime::VENDOR, options),
        Cli::Vercel(options) => (vercel::VENDOR, options),
        Cli::Init { host_ports } => return guest::init::run(host_ports),
    };
    // Made before the runtime so that it is removed after it, when nothing writes there any more.
    let scratch = (!options.light).then(Scratch::create).transpose()?;
    let runtime = tokio::runtime::Runtime::new()?;
    runtime.block_on(simulate(vendor, options, scratch.as_ref()))
}

async fn simulate(vendor: Vendor, options: Options, scratch: Option<&Scratch>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let host = match scratch {
        Some(scratch) => Host::real(scratch).await?,
        None => Host::Light,
    };
    let listener = server::listen(options.listen)
        .with_context(|| format!("cannot listen on {}", options.listen))?;
    let origin = format!("http://{}", listener.local_addr()?);
    println!("{LISTENING}{origin}");

    let cloud = Cloud::new(host, origin, vendor.ids, options.switches());
    let app = (vendor.api)(cloud).merge(control::api(cloud)).merge(cloud::light_routes(cloud));
    tokio::select! {
        () = server::serve(listener, app) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    cloud.halt_guests().await;
    Ok(())
}
