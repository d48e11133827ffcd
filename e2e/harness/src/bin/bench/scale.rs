//! Many workspaces: their rate, their writes, and the operator's memory.

use std::time::Duration;

use anyhow::Result;
use sandyard_sim::Op;

use crate::floor::Floor;
use crate::rig::Rig;
use crate::{Row, median};

const BURST: usize = 1000;
const ROUNDS: usize = 3;

/// Long enough for the counts in status to catch up.
pub const SETTLING: Duration = Duration::from_secs(5);

/// Longer than the inventory's interval.
pub const REST: Duration = Duration::from_secs(35);

pub async fn burst() -> Result<Vec<Row>> {
    let rig = Rig::start().await?;
    rig.furnish().await?;
    rig.workspaces("golden", 100).await?;
    let floor = Floor::install(&rig).await?;
    floor.run(100).await?;

    let rate = |took: Duration| BURST as f64 / took.as_secs_f64();
    let (mut bare, mut forks, mut images) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        bare.push(rate(floor.run(BURST).await?));
        forks.push(rate(rig.workspaces("golden", BURST).await?));
        images.push(rate(rig.workspaces("image", BURST).await?));
    }
    eprintln!("  per second: bare {bare:.0?}, forks {forks:.0?}, from an image {images:.0?}");
    let bare = median(bare);
    Ok(vec![
        Row::share_of(
            "1,000 forks at once, Ready per second",
            median(forks),
            "bare API writes",
            bare,
            0.7,
        ),
        Row::share_of(
            "1,000 from an image at once, Ready per second",
            median(images),
            "bare API writes",
            bare,
            0.7,
        ),
    ])
}

pub async fn writes() -> Result<Vec<Row>> {
    let rig = Rig::start().await?;
    rig.furnish().await?;
    let mut rows = Vec::new();
    for (vendor, delay, limit) in [("quick", 0, 2.0), ("6 s", 6, 3.0)] {
        rig.site.sim().switch(|switches| switches.fork_delay = Duration::from_secs(delay)).await?;
        tokio::time::sleep(SETTLING).await;
        let before = rig.cluster.writes(&["workspaces", "events"]).await?;
        rig.workspaces("golden", BURST).await?;
        tokio::time::sleep(SETTLING).await;
        let ours = rig.cluster.writes(&["workspaces", "events"]).await? - before - BURST as u64;
        rows.push(Row::at_most(
            format!("Operator writes per workspace, {vendor} vendor"),
            ours as f64 / BURST as f64,
            limit,
        ));
    }

    let everything = ["workspaces", "environments", "goldenimages", "providers", "events"];
    let before = rig.cluster.writes(&everything).await?;
    rig.site.sim().clear_calls().await?;
    tokio::time::sleep(REST).await;
    let calls =
        rig.site.sim().calls().await?.into_iter().filter(|call| call.op != Op::List).count();
    rows.push(Row::at_most(
        "Writes in 35 s, 2,000 settled",
        (rig.cluster.writes(&everything).await? - before) as f64,
        0.0,
    ));
    rows.push(Row::at_most("Vendor calls besides lists in 35 s, 2,000 settled", calls as f64, 0.0));
    Ok(rows)
}

pub async fn memory() -> Result<Vec<Row>> {
    let rig = Rig::start().await?;
    tokio::time::sleep(SETTLING).await;
    let empty = rig.operator.resident_mib()?;
    rig.furnish().await?;
    rig.workspaces("golden", 10_000).await?;
    tokio::time::sleep(REST).await;
    Ok(vec![
        Row::at_most("Resident MiB, empty", empty, 20.0),
        Row::at_most(
            "Resident MiB, 10,000 workspaces created at once",
            rig.operator.resident_mib()?,
            64.0,
        ),
    ])
}
