//! The suite on the simulator or, if a key is given, on the real service.

use anyhow::Result;
use sandyard_e2e::programs::simulator;
use sandyard_providers::Size;
use sandyard_sim::Simulator;
use serde_json::json;

use super::account::{Account, emptied, live};
use super::{block_on, copies};

suite!(fixture);

#[test]
fn a_copy_has_the_files_and_needs_nothing_of_its_source() -> Result<()> {
    block_on(fixture(copies::a_copy_has_the_files_and_needs_nothing_of_its_source))
}

async fn fixture(case: impl AsyncFnOnce(&Account) -> Result<()>) -> Result<()> {
    if let Some([key]) = live("E2B", ["KEY"])? {
        let mut account = Account::new(json!({"e2b": {}}), None, Some(&key), None)?;
        // That of the template `base`.
        account.size = Size { millicpus: Some(2000), memory_bytes: Some(512 << 20) };
        return account.lend(case).await;
    }
    let sim = simulator("e2b", &[])?;
    simulated(&sim)?.lend(case).await?;
    emptied(&sim).await
}

pub fn simulated(sim: &Simulator) -> Result<Account> {
    Account::new(json!({"e2b": {}}), Some(sim.url()), Some("e2b_contract"), None)
}
