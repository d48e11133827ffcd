//! What the controller may expect of any provider, and what is peculiar to each.

/// Makes a test of each of the suite's cases. `$fixture` gives a case its [`account::Account`].
macro_rules! suite {
    ($fixture:path) => {
        suite!(
            $fixture:
            a_new_vm_reads_back_as_asked,
            a_list_holds_only_the_installations_own,
            a_name_is_given_once,
            a_missing_image_leaves_nothing,
            an_uploaded_program_runs,
            a_stop_keeps_files_and_ends_processes,
            nothing_but_start_wakes_a_vm,
            the_port_is_reachable,
            a_lease_is_renewed_where_there_is_one,
            forks_start_from_the_snapshot_and_share_nothing,
            a_deleted_golden_cannot_be_forked_but_its_forks_live_on,
            deleting_twice_is_no_error
        );
    };
    ($fixture:path: $($case:ident),*) => {$(
        #[test]
        fn $case() -> anyhow::Result<()> {
            super::block_on($fixture(super::cases::$case))
        }
    )*};
}

mod account;
mod cases;
mod docker;
mod docker_engine;
mod docker_images;
mod vercel;
mod vercel_faults;

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::FutureExt;
use sandyard_providers::ErrorKind;
use tokio::runtime::Runtime;

const PATIENCE: Duration = Duration::from_secs(180);

/// Providers share one pool of connections, each of which dies with the runtime that opened it.
fn block_on<T>(test: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        // This fails only if a provider is installed already.
        #[expect(deprecated, reason = "ring is what the operator uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Runtime::new().expect("a runtime starts")
    });
    RUNTIME.block_on(test)
}

/// Cleans up even after a panic. The test's own failure is the one reported.
async fn with_cleanup(
    test: impl Future<Output = Result<()>>,
    cleanup: impl Future<Output = Result<()>>,
) -> Result<()> {
    let outcome = AssertUnwindSafe(test).catch_unwind().await;
    let cleaned = cleanup.await.inspect_err(|error| eprintln!("cleaning up failed: {error:#}"));
    outcome.unwrap_or_else(|panic| resume_unwind(panic)).and(cleaned)
}

async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await? {
            return Ok(value);
        }
        ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20) + start.elapsed() / 10).await;
    }
}

/// `None` for a success.
fn failure<T>(outcome: sandyard_providers::Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind)
}

fn unique(prefix: &str) -> String {
    format!("{prefix}-{:016x}", getrandom::u64().expect("the system has a source of randomness"))
}
