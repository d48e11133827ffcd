//! The background process that `start` leaves running.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use rustix::process::{DumpableBehavior, set_dumpable_behavior, setsid};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tower::Layer;

use crate::api::{self, Agent, Gate};
use crate::process::Reaper;
use crate::{preview, state};

/// Tells `start` that the server is up. The address follows.
pub const GREETING: &str = "listening on ";

/// How long a connection may stay without sending the whole head of a request.
const HEADER_TIMEOUT: Duration = Duration::from_secs(20);

/// How often a silent connection is probed.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);
const PROBES: u32 = 3;

#[tokio::main(flavor = "current_thread")]
pub async fn serve(listen: SocketAddr) -> Result<()> {
    let gate = Gate::load().context("refusing to serve without a key")?;
    // Keeps secrets out of core files, and the user's other processes out of this one's memory.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).context("cannot forbid core dumps")?;
    setsid().context("cannot start a session")?;
    // A vendor may start the agent with these ignored. Children would inherit that, and Ctrl-C
    // would do nothing, whereas a signal that is caught here is back to its default there.
    for kind in [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit()] {
        drop(signal(kind)?);
    }
    let previews = preview::Listeners::bind(listen).await;
    let router = api::router(Agent::new(gate, Reaper::start()?, previews)?);

    // In this order, whoever finds the lock held knows that the port is open.
    let listener = bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    let _alive = state::SERVER_LOCK.try_lock()?.context("another server runs")?;
    greet_and_close_output(listener.local_addr()?)?;

    accept(listener, router).await
}

/// Connections inherit the probes, without which a peer that vanished in the middle of a body
/// would hold the VM open.
pub async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address).await?;
    sockopt::set_socket_keepalive(&listener, true)?;
    sockopt::set_tcp_keepidle(&listener, PROBE_INTERVAL)?;
    sockopt::set_tcp_keepintvl(&listener, PROBE_INTERVAL)?;
    sockopt::set_tcp_keepcnt(&listener, PROBES)?;
    Ok(listener)
}

/// Serves a public port for good.
pub async fn accept(mut listener: TcpListener, router: Router) -> ! {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    loop {
        // Unlike the inherent method, this one waits out errors such as a lack of descriptors.
        let (connection, peer) = Listener::accept(&mut listener).await;
        connection.set_nodelay(true).ok();
        let service = TowerToHyperService::new(Extension(ConnectInfo(peer)).layer(router.clone()));
        tokio::spawn(http.serve_connection(TokioIo::new(connection), service).with_upgrades());
    }
}

fn greet_and_close_output(address: SocketAddr) -> Result<()> {
    let null = File::options().write(true).open("/dev/null").context("cannot open /dev/null")?;
    println!("{GREETING}{address}");
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}
