//! Metrics, logs and traces.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::routing::post;
use axum::{Json, Router};
use sandyard_api::{Reason, Workspace};
use sandyard_e2e::eventually;
use sandyard_sim::{Effect, Fault, Op};
use serde_json::Value;

use super::loopback::Server;
use super::world::World;

scenarios! {
    alone => [metrics_count_what_happened, logs_are_json_and_a_pass_is_one_trace],
}

const SECRET: &str = "a-value-that-must-not-leak";

async fn metrics_count_what_happened(world: &World) -> Result<()> {
    let operator = world.own_operator("--inventory-interval 1s", &[]).await?;
    let (sim, provider) = (world.site.sim(), format!("provider={:?}", world.provider()));
    let tenant = format!("tenant={:?}", world.namespace);
    let calls = async |operation: &str, outcome: &str| {
        let labels = format!("operation={operation:?},outcome={outcome:?}");
        operator.metric("sandyard_vendor_calls_total", &[&provider, &labels]).await
    };
    world.golden("true", "", "").await?;
    world.golden_environment("resources: {cpu: 2}").await?;
    sim.switch(|switches| switches.fork_delay = Duration::from_secs(1)).await?;
    world.ready_workspace("alice", "deletionPolicy: Retain").await?;

    operator.metric_reaches("sandyard_ready_seconds_sum", &[r#"share="vendor""#], 1.0).await?;
    assert_eq!(
        operator.metric("sandyard_ready_seconds_count", &[r#"share="operator""#]).await?,
        1.0
    );
    assert!(operator.metric("sandyard_vendor_call_seconds_sum", &[&provider]).await? >= 1.0);
    let running = [r#"kind="Workspace",phase="Running""#];
    assert_eq!(operator.metric("sandyard_objects", &running).await?, 1.0);
    operator
        .metric_reaches("sandyard_golden_age_seconds", &[&tenant, r#"name="web""#], 1.0)
        .await?;
    let (vcpus, of_dev) =
        ("sandyard_running_vcpu_seconds_total", [&*tenant, r#"environment="dev""#]);
    operator.metric_reaches(vcpus, &of_dev, 2.0).await?;

    for (status, retry_after) in [(500, None), (429, Some(1))] {
        sim.fault(Fault::once(Op::Stop, Effect::Status { status, retry_after })).await?;
    }
    world.power("alice", "Stopped").await?;
    assert_eq!([calls("stop", "error").await?, calls("stop", "throttled").await?], [1.0; 2]);
    assert!(calls("list", "ok").await? > 0.0);

    world.put_secret("odd", &[("A", "no\0variable")]).await?;
    world.workspace("bob", "envFrom: [{secretRef: {name: odd}}]").await?;
    world.reason::<Workspace>("bob", Reason::InvalidData).await?;
    let stalled = [r#"kind="Workspace",reason="InvalidData""#];
    operator.metric_reaches("sandyard_objects_stalled", &stalled, 1.0).await?;
    let used = operator.metric(vcpus, &of_dev).await?;
    assert!(!operator.get("/metrics").await?.contains("alice"));

    world.delete::<Workspace>("alice").await?;
    operator.metric_reaches("sandyard_orphans", &[&provider], 1.0).await?;
    assert_eq!(operator.metric("sandyard_objects", &running).await?, 0.0);
    assert_eq!(operator.metric(vcpus, &of_dev).await?, used, "a stopped VM was counted");
    Ok(())
}

async fn logs_are_json_and_a_pass_is_one_trace(world: &World) -> Result<()> {
    let spans = Arc::new(Mutex::new(Vec::new()));
    let collected = spans.clone();
    let collect = async move |Json(export): Json<Value>| {
        let batch = export["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array();
        collected.lock().unwrap().extend(batch.into_iter().flatten().cloned());
    };
    let collector = Server::http(Router::new().route("/v1/traces", post(collect))).await?;
    let endpoint = format!("http://127.0.0.1:{}", collector.port);
    let env = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint)];
    let operator = world.own_operator("--log-format json", &env).await?;
    let refused = Effect::Status { status: 503, retry_after: None };
    world.site.sim().fault(Fault::once(Op::Create, refused)).await?;
    world.put_secret("keys", &[("KEY", SECRET)]).await?;
    world.image_environment("envFrom: [{secretRef: {name: keys}}]").await?;
    world.ready_workspace("alice", "").await?;

    let [call, step, pass] = eventually("the trace of the failed create", async || {
        let spans = spans.lock().unwrap().clone();
        let parent = |of: &Value| spans.iter().find(|it| it["spanId"] == of["parentSpanId"]);
        let lineage = |call| Some([call, parent(call)?, parent(parent(call)?)?].map(Value::clone));
        Ok(spans.iter().find(|span| span["status"]["code"] == 2).and_then(lineage))
    })
    .await?;
    assert_eq!([&call["name"], &step["name"], &pass["name"]], ["vendor call", "step", "pass"]);
    assert_eq!(call["traceId"], pass["traceId"]);
    assert_eq!(step["attributes"][0]["value"]["stringValue"], "create");
    assert!(pass["attributes"].to_string().contains("alice"));

    let said = eventually("the log to tell", async || {
        let log = operator.log_since_start();
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let lines: Vec<Value> = whole_lines.map(serde_json::from_str).collect::<Result<_, _>>()?;
        Ok(lines.into_iter().find(|line| line["reason"] == "Running"))
    })
    .await?;
    assert_eq!(said["level"], "INFO");
    assert!(said["span"]["object.ref"].as_str().context("it names no object")?.contains("alice"));
    let everything = format!("{:?}{}", spans.lock().unwrap(), operator.log_since_start());
    assert!(!everything.contains(SECRET) && !everything.contains(sandyard_e2e::site::KEY.trim()));
    Ok(())
}
