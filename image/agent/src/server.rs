//! The background process that `start` leaves running.

use std::fs::File;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::serve::ListenerExt;
use rustix::process::{DumpableBehavior, set_dumpable_behavior, setsid};
use tokio::net::TcpListener;

use crate::api::{self, Gate};
use crate::boot::Boot;
use crate::process::Reaper;
use crate::state;

/// Tells `start` that the server is up. The address follows.
pub const GREETING: &str = "listening on ";

#[tokio::main(flavor = "current_thread")]
pub async fn serve(listen: SocketAddr) -> Result<()> {
    let gate = Gate::load().context("refusing to serve without a key")?;
    // Keeps secrets out of core files, and the user's other processes out of this one's memory.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).context("cannot forbid core dumps")?;
    setsid().context("cannot start a session")?;
    let router = api::router(gate, Boot::new(Reaper::start()?))?;

    // In this order, whoever finds the lock held knows that the port is open.
    let listener =
        TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    let _alive = state::SERVER_LOCK.try_lock()?.context("another server runs")?;
    greet_and_close_output(listener.local_addr()?)?;

    let listener = listener.tap_io(|connection| {
        connection.set_nodelay(true).ok();
    });
    Ok(axum::serve(listener, router).await?)
}

fn greet_and_close_output(address: SocketAddr) -> Result<()> {
    let null = File::options().write(true).open("/dev/null").context("cannot open /dev/null")?;
    println!("{GREETING}{address}");
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}
