//! What each hosted vendor is asked, and whether a dead one holds up the rest.

use std::time::Duration;

use anyhow::Result;
use sandyard_api::Environment;
use sandyard_e2e::site::{HOSTED_VENDORS, Site};
use sandyard_git_server::GitServer;
use sandyard_sim::{Effect, Fault, Op};

use crate::rig::Rig;
use crate::scale::SETTLING;
use crate::{Row, median};

const WORKSPACES: usize = 1000;
/// Each uses up one of the connections that a burst has left open, and a new one is slow.
const SAMPLES: usize = 21;

pub async fn measure() -> Result<Vec<Row>> {
    let rig = Rig::start().await?;
    let (mut rows, mut sites) = (Vec::new(), Vec::new());
    for vendor in HOSTED_VENDORS {
        let site = furnish(&rig, vendor).await?;
        site.sim().clear_calls().await?;
        rig.workspaces(vendor, WORKSPACES).await?;
        let per_create = count(&site, |op| op != Op::List).await? / WORKSPACES as f64;
        rows.push(Row::figure(format!("Calls per create from an image, {vendor}"), per_create));
        sites.push((vendor, site));
    }

    // The first list after a create may bring news, such as a later lease.
    tokio::time::sleep(Duration::from_secs(35)).await;
    for (_, site) in &sites {
        site.sim().clear_calls().await?;
    }
    tokio::time::sleep(Duration::from_mins(1)).await;
    for (vendor, site) in &sites {
        let measure = |what| format!("{what} a minute, 1,000 settled, {vendor}");
        rows.push(Row::figure(measure("List pages"), count(site, |op| op == Op::List).await?));
        let others = count(site, |op| !matches!(op, Op::List | Op::Extend)).await?;
        rows.push(Row::at_most(measure("Other calls"), others, 0.0));
    }

    let [(living, _), (dead, site), ..] = &sites[..] else { unreachable!("there are several") };
    rig.workspaces(living, 100).await?;
    tokio::time::sleep(SETTLING).await;
    let alone = latency_ms(&rig, living).await?;
    site.sim().fault(Fault { op: None, ..Fault::always(Op::Get, Effect::Hang) }).await?;
    // None of these becomes Ready. The pause lets them all reach the vendor.
    tokio::time::timeout(Duration::from_secs(20), rig.workspaces(dead, WORKSPACES)).await.ok();
    let measure = "Create to Ready beside 1,000 at a dead vendor, p50, ms";
    rows.push(Row::time_within(
        measure,
        latency_ms(&rig, living).await?,
        "with all well",
        alone,
        1.2,
    ));
    Ok(rows)
}

/// A Provider, and an Environment that has the vendor's name.
async fn furnish(rig: &Rig, vendor: &str) -> Result<Site> {
    let site = Site::simulated(vendor, &GitServer::start(None)?, &["--light"]).await?;
    site.register(&rig.tenant).await?;
    rig.tenant.put::<Environment>(vendor, &format!("providerRef: {{name: {}}}", site.name)).await?;
    rig.tenant.ready::<Environment>(vendor).await?;
    Ok(site)
}

async fn count(site: &Site, counts: impl Fn(Op) -> bool) -> Result<f64> {
    Ok(site.sim().calls().await?.iter().filter(|call| counts(call.op)).count() as f64)
}

async fn latency_ms(rig: &Rig, environment: &str) -> Result<f64> {
    let mut samples = Vec::new();
    for _ in 0..SAMPLES {
        samples.push(rig.workspaces(environment, 1).await?.as_secs_f64() * 1000.0);
    }
    Ok(median(samples))
}
