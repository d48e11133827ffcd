//! From the instant at which the simulator publishes a stop snapshot to the trial fork's request.

use std::time::Duration;

use anyhow::{Context, Result};
use sandyard_api::GoldenImage;
use sandyard_sim::Op;

use crate::Row;
use crate::rig::Rig;

/// Each a little longer than the last, so that they end at different points between two polls.
const SAMPLES: u32 = 5;

pub async fn measure() -> Result<Vec<Row>> {
    let rig = Rig::start().await?;
    rig.furnish().await?;
    let mut rows = Vec::new();
    for seconds in [1, 3, 10] {
        let (wait, mut worst) = (Duration::from_secs(seconds), 0);
        for sample in 0..SAMPLES {
            let delay = wait + wait * sample / 50;
            worst = worst.max(lag_ms(&rig, &format!("wait-{seconds}-{sample}"), delay).await?);
        }
        let limit = (wait / 10).max(Duration::from_millis(250)).as_millis() as f64;
        rows.push(Row::at_most(
            format!("Barrier noticed after a {seconds} s stop, worst of {SAMPLES}, ms"),
            worst as f64,
            limit,
        ));
    }
    Ok(rows)
}

async fn lag_ms(rig: &Rig, name: &str, stop_delay: Duration) -> Result<u64> {
    let sim = rig.site.sim();
    sim.switch(|switches| switches.stop_delay = stop_delay).await?;
    sim.clear_calls().await?;
    rig.golden(name).await?;
    let builder =
        rig.tenant.ready::<GoldenImage>(name).await?.revisions.remove(0).disks.remove(0).builder.id;
    let snapshot =
        sim.snapshots().await?.into_iter().find(|snapshot| Some(&snapshot.vm) == builder.as_ref());
    let fork = sim
        .calls()
        .await?
        .into_iter()
        .find(|call| call.op == Op::Fork)
        .context("there was no trial")?;
    fork.at_ms
        .checked_sub(snapshot.context("there is no snapshot")?.published_at_ms)
        .context("the fork came first")
}
