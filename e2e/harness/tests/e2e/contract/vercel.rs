//! The suite on the simulator or, if a token is given, on the real service.

use std::env;

use anyhow::{Context, Result};
use sandyard_e2e::programs::simulator;
use sandyard_sim::{Simulator, SnapshotStatus};
use serde_json::json;

use super::account::Account;
use super::{block_on, copies, eventually};

pub const KEY: &str = "contract-key";

suite!(fixture);

#[test]
fn a_copy_has_the_files_and_needs_nothing_of_its_source() -> Result<()> {
    block_on(fixture(copies::a_copy_has_the_files_and_needs_nothing_of_its_source))
}

async fn fixture(case: impl AsyncFnOnce(&Account) -> Result<()>) -> Result<()> {
    if let Some(account) = live()? {
        return account.lend(case).await;
    }
    let sim = simulator("vercel", &[])?;
    sim.switch(|switches| switches.system_routes = true).await?;
    simulated(&sim, "24h")?.lend(case).await?;
    assert_eq!(sim.vms().await?, []);
    eventually("the snapshots to go", async || {
        let snapshots = sim.snapshots().await?;
        Ok(snapshots.iter().all(|it| it.status == SnapshotStatus::Deleted).then_some(()))
    })
    .await
}

fn live() -> Result<Option<Account>> {
    let variable = |name| {
        let name = format!("SANDYARD_LIVE_VERCEL_{name}");
        env::var(&name).with_context(|| format!("{name} is not set"))
    };
    let (token, team, project) = match ["TOKEN", "TEAM", "PROJECT"].map(variable) {
        [Err(_), Err(_), Err(_)] => return Ok(None),
        [token, team, project] => (token?, team?, project?),
    };
    let spec = json!({"vercel": {"teamId": team, "projectId": project}});
    Account::new(spec, None, Some(&token), None).map(Some)
}

pub fn simulated(sim: &Simulator, session_limit: &str) -> Result<Account> {
    let spec = json!({"vercel": {
        "teamId": "team_1", "projectId": "prj_1", "region": "sfo1", "sessionLimit": session_limit,
    }});
    Account::new(spec, Some(sim.url()), Some(KEY), Some("base"))
}
