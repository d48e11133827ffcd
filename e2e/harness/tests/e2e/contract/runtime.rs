//! The suite on the simulator or, if a key is given, on the real service.

use anyhow::Result;
use sandyard_e2e::programs::simulator;
use serde_json::json;

use super::account::{Account, emptied, live};
use super::runtime_oddities::{KEY, account_with};
use super::{block_on, copies};

suite!(fixture);

#[test]
fn a_copy_has_the_files_and_needs_nothing_of_its_source() -> Result<()> {
    block_on(fixture(copies::a_copy_has_the_files_and_needs_nothing_of_its_source))
}

async fn fixture(case: impl AsyncFnOnce(&Account) -> Result<()>) -> Result<()> {
    if let Some([key]) = live("RUNTIME", ["KEY"])? {
        return Account::new(json!({"runtime": {}}), None, Some(&key), None)?.lend(case).await;
    }
    let sim = simulator("runtime", &[])?;
    account_with(&sim, KEY)?.lend(case).await?;
    emptied(&sim).await
}
