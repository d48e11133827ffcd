//! What it costs when one operator takes another's place.

use std::time::Instant;

use anyhow::Result;
use rustix::process::Signal;
use sandyard_e2e::operator::Operator;
use sandyard_sim::Op;

use crate::Row;
use crate::rig::Rig;
use crate::scale::{REST, SETTLING};

const HANDOVERS: usize = 5;
const SETTLED: usize = 10_000;

pub async fn handover() -> Result<Vec<Row>> {
    let mut rig = Rig::start().await?;
    rig.furnish().await?;
    let mut longest = 0.0_f64;
    for _ in 0..HANDOVERS {
        let standby = Operator::start(&rig.cluster, &[]).await?;
        let (mut leader, began) = (std::mem::replace(&mut rig.operator, standby), Instant::now());
        leader.signal(Signal::TERM)?;
        rig.operator.metric_reaches("sandyard_leader", &[], 1.0).await?;
        rig.workspaces("golden", 1).await?;
        longest = longest.max(began.elapsed().as_secs_f64());
        leader.ended().await?;
    }
    Ok(vec![Row::at_most("Seconds from SIGTERM to a new workspace, worst of 5", longest, 2.0)])
}

pub async fn restart() -> Result<Vec<Row>> {
    let mut rig = Rig::start().await?;
    rig.furnish().await?;
    rig.workspaces("golden", SETTLED).await?;
    tokio::time::sleep(SETTLING).await;

    let before = rig.cluster.writes(&["workspaces", "events"]).await?;
    rig.site.sim().clear_calls().await?;
    crash(&mut rig).await?;
    tokio::time::sleep(REST).await;
    // No write would mean nothing if it had not looked.
    let passes = "sandyard_reconcile_duration_seconds_count";
    rig.operator.metric_reaches(passes, &[r#"kind="Workspace""#], SETTLED as f64).await?;
    let writes = rig.cluster.writes(&["workspaces", "events"]).await? - before;
    let calls = rig.site.sim().calls().await?.iter().filter(|call| call.op != Op::List).count();

    let began = Instant::now();
    crash(&mut rig).await?;
    rig.workspaces("golden", 1).await?;
    let took = began.elapsed().as_secs_f64();
    Ok(vec![
        Row::at_most("Restart with 10,000 settled: writes to them", writes as f64, 0.0),
        Row::at_most("Restart with 10,000 settled: vendor calls besides lists", calls as f64, 0.0),
        Row::at_most("Restart with 10,000 settled: seconds to a new one", took, 5.0),
    ])
}

/// Kills the operator and starts another, without waiting for that to be ready.
async fn crash(rig: &mut Rig) -> Result<()> {
    rig.operator.signal(Signal::KILL)?;
    rig.operator.ended().await?;
    rig.operator = Operator::spawn(&rig.cluster, &[], &[])?;
    Ok(())
}
