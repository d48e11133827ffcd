//! Releases, promotions and key rotation, each beside the time that the vendor alone demands.

use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use kube::Api;
use kube::runtime::{WatchStreamExt, watcher};
use sandyard_api::conditions::Summarized;
use sandyard_api::{GoldenImage, Provider, Workspace};
use sandyard_e2e::cluster::OPERATOR_NAMESPACE;
use sandyard_e2e::eventually;
use sandyard_sim::Op;
use serde_json::json;

use crate::rig::Rig;
use crate::{Row, median};

/// As published for Vercel: from an image, from a snapshot, and a middling stop.
const CREATE: Duration = Duration::from_secs(14);
const FORK: Duration = Duration::from_secs(6);
const STOP: Duration = Duration::from_secs(5);

const ROUNDS: usize = 3;
const WORKSPACES: usize = 1000;

/// Vercel's limit on its Pro plan.
const REQUESTS_PER_MINUTE: u32 = 10_000;

pub async fn release() -> Result<Vec<Row>> {
    let rig = Rig::start().await?;
    rig.furnish().await?;
    rig.tenant.put::<Workspace>("source", "environmentRef: {name: image}").await?;
    rig.tenant.ready::<Workspace>("source").await?;
    let delays = |switches: &mut sandyard_sim::Switches| {
        (switches.create_delay, switches.fork_delay, switches.stop_delay) = (CREATE, FORK, STOP);
    };
    rig.site.sim().switch(delays).await?;

    let (build, built) = ("source: {build: {image: dev}}", CREATE + STOP + FORK);
    let cases = [
        ("A release", build.to_owned(), built),
        ("A release in 4 regions", format!("{build}, regions: [sfo1, iad1, fra1, sin1]"), built),
        ("A promotion", "source: {workspaceRef: {name: source}}".to_owned(), (STOP + FORK) * 2),
    ];
    let mut rows = Vec::new();
    for (measure, spec, floor) in cases {
        let mut seconds = Vec::new();
        for _ in 0..ROUNDS {
            seconds.push(publish(&rig, &spec).await?.as_secs_f64());
        }
        let (measure, floor) = (format!("{measure}, s"), floor.as_secs_f64());
        rows.push(Row::time_within(measure, median(seconds), "the vendor's delays", floor, 1.05));
    }
    Ok(rows)
}

/// From the apply until a watch shows the golden Ready.
async fn publish(rig: &Rig, spec: &str) -> Result<Duration> {
    let (name, began) = (sandyard_e2e::unique("golden"), Instant::now());
    let spec = format!("{{providerRef: {{name: {}}}, {spec}}}", rig.site.name);
    rig.tenant.put::<GoldenImage>(&name, &spec).await?;
    let api = Api::<GoldenImage>::namespaced(rig.cluster.client().clone(), &rig.tenant.namespace);
    let only_it = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let mut states = std::pin::pin!(watcher(api, only_it).applied_objects());
    while let Some(golden) = states.try_next().await?.filter(|golden| !golden.is_ready()) {
        let failure = golden.status.and_then(|status| status.failure);
        ensure!(failure.is_none(), "{failure:?}");
    }
    Ok(began.elapsed())
}

pub async fn rotation() -> Result<Vec<Row>> {
    let rig = Rig::start().await?;
    let (sim, provider) = (rig.site.sim(), &rig.site.name);
    let operators = rig.cluster.tenant(OPERATOR_NAMESPACE).await?;
    operators.put_secret("models", &[("key", "first")]).await?;
    rig.furnish().await?;
    let brokered = json!([{"preset": "Anthropic", "secretRef": {"name": "models", "key": "key"}}]);
    rig.tenant.edit::<Provider>(provider, json!({"brokeredCredentials": brokered})).await?;
    rig.tenant.ready::<Provider>(provider).await?;
    rig.workspaces("golden", WORKSPACES).await?;
    let limits = json!({"limits": {"requestsPerMinute": REQUESTS_PER_MINUTE}});
    rig.tenant.edit::<Provider>(provider, limits).await?;
    rig.tenant.ready::<Provider>(provider).await?;
    tokio::time::sleep(Duration::from_secs(3)).await;

    sim.clear_calls().await?;
    let began_ms = UNIX_EPOCH.elapsed()?.as_millis() as u64;
    operators.put_secret("models", &[("key", "second")]).await?;
    let calls = eventually("the new key at every VM", async || {
        let calls = sim.calls().await?;
        let done = calls.iter().filter(|call| call.op == Op::Update && call.status == Some(200));
        Ok((done.count() >= WORKSPACES).then_some(calls))
    })
    .await?;
    let ended_ms = calls.iter().map(|call| call.at_ms).max().unwrap_or(began_ms);
    let floor = calls.len() as f64 * 60.0 / f64::from(REQUESTS_PER_MINUTE);
    let took = (ended_ms - began_ms) as f64 / 1000.0;
    Ok(vec![
        Row::time_within(
            "A key to 1,000 running workspaces, s",
            took,
            "its calls at the rate limit",
            floor,
            1.05,
        ),
        Row::at_most(
            "Vendor calls per workspace for that",
            calls.len() as f64 / WORKSPACES as f64,
            3.1,
        ),
    ])
}
