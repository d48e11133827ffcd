//! What the end-to-end tests, the demo and the benchmarks stand on: a real control plane, the real
//! operator, and an account at Docker or at a simulator.

pub mod cluster;
pub mod docker;
pub mod node;
pub mod operator;
pub mod process;
pub mod programs;
pub mod site;
pub mod tenant;

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use tokio::signal::unix::{SignalKind, signal};

const PATIENCE: Duration = Duration::from_secs(180);

/// Must come before any HTTP client is built.
pub fn install_tls() {
    #[expect(deprecated, reason = "ring is what the operator uses")]
    rustls::crypto::ring::default_provider().install_default().ok();
}

/// A path in this repository.
pub fn source_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A file of this repository.
pub fn source_file(path: &str) -> Result<String> {
    let path = source_path(path);
    std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:016x}", getrandom::u64().expect("the system has a source of randomness"))
}

pub async fn eventually<T>(
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await? {
            return Ok(value);
        }
        ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(
            Duration::from_millis(20) + (start.elapsed() / 10).min(Duration::from_secs(1)),
        )
        .await;
    }
}

/// Cleans up even after a panic. The work's own failure is the one reported.
pub async fn with_cleanup(
    work: impl Future<Output = Result<()>>,
    cleanup: impl Future<Output = Result<()>>,
) -> Result<()> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    let cleaned = cleanup.await.inspect_err(|error| eprintln!("cleaning up failed: {error:#}"));
    outcome.unwrap_or_else(|panic| resume_unwind(panic)).and(cleaned)
}

/// Listens from now on. The future ends at Ctrl-C, SIGTERM or the terminal's closing.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let [mut interrupt, mut terminate, mut hangup] =
        [signal(kinds[0])?, signal(kinds[1])?, signal(kinds[2])?];
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => (), _ = hangup.recv() => () }
    })
}

/// A client for plain HTTP on loopback.
pub fn http() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    Ok(sandyard_protocol::client::on_loopback(builder).build()?)
}
