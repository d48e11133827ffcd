//! The suite on the simulator or, if a token is given, on the real service.

use anyhow::Result;
use sandyard_e2e::programs::simulator;
use sandyard_sim::Simulator;
use serde_json::json;

use super::account::{Account, emptied, live};
use super::{block_on, copies};

pub const KEY: &str = "contract-key";

suite!(fixture);

#[test]
fn a_copy_has_the_files_and_needs_nothing_of_its_source() -> Result<()> {
    block_on(fixture(copies::a_copy_has_the_files_and_needs_nothing_of_its_source))
}

async fn fixture(case: impl AsyncFnOnce(&Account) -> Result<()>) -> Result<()> {
    if let Some([token, team, project]) = live("VERCEL", ["TOKEN", "TEAM", "PROJECT"])? {
        let spec = json!({"vercel": {"teamId": team, "projectId": project}});
        return Account::new(spec, None, Some(&token), None)?.lend(case).await;
    }
    let sim = simulator("vercel", &[])?;
    sim.switch(|switches| switches.system_routes = true).await?;
    simulated(&sim, "24h")?.lend(case).await?;
    emptied(&sim).await
}

pub fn simulated(sim: &Simulator, session_limit: &str) -> Result<Account> {
    let spec = json!({"vercel": {
        "teamId": "team_1", "projectId": "prj_1", "region": "sfo1", "sessionLimit": session_limit,
    }});
    Account::new(spec, Some(sim.url()), Some(KEY), Some("base"))
}
