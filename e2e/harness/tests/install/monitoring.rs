//! The alerts and the dashboard, against promtool and against what the operator exports.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use regex::Regex;
use sandyard_api::Workspace;
use sandyard_e2e::cluster::{Cluster, Storage};
use sandyard_e2e::operator::Operator;
use sandyard_e2e::site::Site;
use sandyard_e2e::{eventually, install_tls, source_file};
use sandyard_git_server::GitServer;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::chart::{of_kind, render};
use crate::{CHART, quickstart, run};

const ENABLED: &str = "--set monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true \
    --set monitoring.serviceMonitor.enabled=true,monitoring.alerts.runbookUrl=https://docs.test/alerts";

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn alerts(objects: &[Value]) -> Vec<Value> {
    let rules = of_kind(objects, "PrometheusRule").map(|it| &it["spec"]["groups"][0]["rules"]);
    rules.flat_map(list).cloned().collect()
}

/// The alerts as the chart renders them, and the dashboard's queries as recording rules.
async fn rules() -> Result<Vec<Value>> {
    let objects = render(ENABLED).await?;
    let file = of_kind(&objects, "ConfigMap").find_map(|it| it["data"]["sandyard.json"].as_str());
    let file = file.context("there is no dashboard")?.replace("$__rate_interval", "5m");
    let dashboard: Value = serde_json::from_str(&file)?;
    let queries = list(&dashboard["panels"]).flat_map(|panel| list(&panel["targets"])).enumerate();
    let queries = queries.map(|(n, it)| json!({"record": format!("query{n}"), "expr": it["expr"]}));
    Ok(queries.chain(alerts(&objects)).collect())
}

#[tokio::test]
async fn promtool_accepts_every_query_and_the_alerts_fire_when_they_should() -> Result<()> {
    let file = NamedTempFile::new()?;
    serde_json::to_writer(&file, &json!({"groups": [{"name": "all", "rules": rules().await?}]}))?;
    run(&format!("promtool check rules --lint-fatal {}", file.path().display())).await?;
    run(&format!("promtool test rules {CHART}/monitoring/alerts.test.yaml")).await.map(drop)
}

#[tokio::test]
async fn each_alert_has_a_test_and_a_runbook_entry_and_can_be_left_out() -> Result<()> {
    let runbook = source_file("docs/alerts.md")?;
    let tests = source_file(&format!("{CHART}/monitoring/alerts.test.yaml"))?;
    let entries: BTreeSet<_> = runbook.lines().filter_map(|it| it.strip_prefix("## ")).collect();
    let all = alerts(&render(ENABLED).await?);
    assert_eq!(entries, all.iter().filter_map(|rule| rule["alert"].as_str()).collect());
    for (name, rule) in entries.iter().zip(&all) {
        assert!(tests.contains(&format!("alertname: {name}\n")), "{name} has no test");
        let link = format!("https://docs.test/alerts#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], link);
    }
    let fewer = format!("{ENABLED} --set monitoring.alerts.disabled={{SandyardGoldenImageOld}}");
    assert_eq!(alerts(&render(&fewer).await?), all[1..]);
    Ok(())
}

#[tokio::test]
async fn the_operator_exports_every_metric_and_label_that_is_queried() -> Result<()> {
    let metric = Regex::new("sandyard_[a-z_]+")?;
    let label = Regex::new(r#"([a-z]+)!?=""#)?;
    let grouping = Regex::new(r"by \(([a-z, ]+)\)")?;
    let mut wanted = BTreeSet::new();
    for rule in rules().await? {
        let query = rule["expr"].as_str().context("a rule has no query")?;
        let groups = grouping.captures_iter(query).map(|it| it.extract::<1>().1[0]);
        let matched = label.captures_iter(query).map(|it| it.extract::<1>().1[0]);
        let labels: BTreeSet<_> = groups
            .flat_map(|it| it.split(", "))
            .chain(matched)
            .map(|it| format!("{it}="))
            .collect();
        let name = metric.find(query).with_context(|| format!("{query} names no metric"))?;
        assert!(metric.find_iter(query).all(|it| it.as_str() == name.as_str()), "{query}");
        wanted.insert((name.as_str().to_owned(), labels));
    }

    install_tls();
    let cluster = Cluster::start(Storage::Scratch).await?;
    let operator = Operator::start(&cluster, &["--inventory-interval", "1s"]).await?;
    let site = Site::simulated("vercel", &GitServer::start(None)?, &["--light"]).await?;
    let tenant = cluster.tenant("team").await?;
    quickstart::apply(&tenant, &site, site.sim().url()).await?;
    quickstart::vms(&tenant).await?;
    tenant.put_secret("odd", &[("A", "no\0variable")]).await?;
    let stalls = "{environmentRef: {name: web}, envFrom: [{secretRef: {name: odd}}]}";
    tenant.put::<Workspace>("stalled", stalls).await?;

    eventually("the metrics", async || {
        let exported = operator.get("/metrics").await?;
        wanted.retain(|(name, labels)| {
            !exported.lines().any(|line| {
                line.split(['{', ' ']).next() == Some(name)
                    && labels.iter().all(|label| line.contains(label))
            })
        });
        Ok(wanted.is_empty().then_some(()))
    })
    .await
    .with_context(|| format!("not exported: {wanted:?}"))
}
