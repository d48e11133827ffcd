//! Needs the workspace's binaries, the static agent and a Docker engine. `e2e/test` sees to them.

mod contract;
mod scenarios;

use std::sync::LazyLock;

use tokio::runtime::Runtime;

/// Clients share pools of connections, each of which dies with the runtime that opened it.
fn block_on<T>(test: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        sandyard_e2e::install_tls();
        Runtime::new().expect("a runtime starts")
    });
    RUNTIME.block_on(test)
}
