//! What the chart renders and refuses.

use anyhow::Result;
use regex::Regex;
use sandyard_e2e::source_file;
use serde_json::{Value, json};

use crate::{CHART, run};

/// `flags` are Helm's.
pub async fn render(flags: &str) -> Result<Vec<Value>> {
    let yaml = run(&format!("helm template sandyard {CHART} --namespace ops {flags}")).await?;
    Ok(serde_saphyr::from_multiple(&yaml)?)
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

#[test]
fn it_has_the_operators_version() -> Result<()> {
    let chart: Value = serde_saphyr::from_str(&source_file(&format!("{CHART}/Chart.yaml"))?)?;
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    Ok(())
}

#[tokio::test]
async fn a_wrong_value_is_refused_by_name() {
    for (values, named) in [
        ("replicaCount=3", "replicaCount"),
        ("replicas=two", "/replicas"),
        ("log.fromat=text", "fromat"),
        ("log.format=xml", "/log/format"),
        ("log.level=verbose", "/log/level"),
        ("image.repository=example.test/sandyard:1", "/image/repository"),
        ("image.digest=abc", "/image/digest"),
        ("servedNamespaces=web", "/servedNamespaces"),
        ("servedNamespaces={web,*}", "/servedNamespaces/1"),
        ("inventoryInterval=0s", "/inventoryInterval"),
        ("snapshotTimeout=3", "/snapshotTimeout"),
        ("tracing.endpoint=collector:4318", "/tracing/endpoint"),
        ("caConfigMapRef.name=ca", "/caConfigMapRef"),
        ("resources.limits.memory=1GB", "/resources/limits/memory"),
        ("proxy.url=http://me:hunter2@proxy.test", "proxy.urlSecretRef"),
        ("proxy.url=http://a.test,proxy.urlSecretRef.name=a,proxy.urlSecretRef.key=b", "proxy.url"),
        ("monitoring.alerts.enabled=true,monitoring.alerts.disabled={Typo}", "Typo"),
    ] {
        let complaint = render(&format!("--set {values}")).await.expect_err(values).to_string();
        assert!(complaint.contains(named) && !complaint.contains("hunter2"), "{complaint}");
    }
}

#[tokio::test]
async fn it_holds_all_that_is_generated_and_marks_it_to_be_kept() -> Result<()> {
    let mut kept = render("--show-only templates/crds.yaml").await?;
    for object in &mut kept {
        let annotations =
            object["metadata"].as_object_mut().and_then(|it| it.remove("annotations"));
        assert_eq!(annotations.unwrap_or_default()["helm.sh/resource-policy"], "keep");
    }
    let (yaml, copy) = (source_file("crds/sandyard.yaml")?, format!("{CHART}/generated/crds.yaml"));
    assert!(source_file(&copy)? == yaml, "run e2e/generate");
    // Helm writes a bound of 1.0 as 1.
    let yaml = Regex::new(r"(imum: -?[0-9]+)\.0")?.replace_all(&yaml, "$1");
    let generated = serde_saphyr::from_multiple::<Value>(&yaml)?;
    assert_eq!(kept.len(), generated.len());
    for object in &generated {
        assert!(kept.contains(object), "{} has changed on the way", object["metadata"]["name"]);
    }
    Ok(())
}

#[tokio::test]
async fn secrets_are_readable_only_where_the_values_say() -> Result<()> {
    for (flags, expected) in [
        ("", json!(["ops"])),
        ("--set servedNamespaces={web,ops,web}", json!(["ops", "web"])),
        ("--set serveAllNamespaces=true", json!([null, "ops"])),
    ] {
        let objects = render(flags).await?;
        let bindings =
            objects.iter().filter(|it| it["roleRef"]["name"] == "sandyard-secret-reader");
        let namespaces: Value = bindings.map(|it| it["metadata"]["namespace"].clone()).collect();
        assert_eq!(namespaces, expected, "{flags}");
    }
    Ok(())
}

#[tokio::test]
async fn values_reach_the_pod() -> Result<()> {
    let digest = format!("sha256:{}", "a".repeat(64));
    let objects = render(&format!(
        "--set image.repository=registry.test:5000/sandyard,image.digest={digest} \
         --set image.pullSecrets={{pull}},priorityClassName=high,podLabels.team=ops,ipv6=true \
         --set proxy.urlSecretRef.name=proxy,proxy.urlSecretRef.key=url,proxy.noProxy={{a.test}} \
         --set tracing.endpoint=http://collector.test:4318,tolerations[0].operator=Exists \
         --set env[0].name=OTEL_SERVICE_NAME,env[0].value=ours"
    ))
    .await?;
    let template =
        &of_kind(&objects, "Deployment").next().expect("there is one")["spec"]["template"];
    let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(container["image"], format!("registry.test:5000/sandyard:{version}@{digest}"));
    assert_eq!(container["args"][1], "--admin-listen=[::]:8080");
    assert_eq!(
        container["env"].as_array().expect("it is a list")[1..],
        [
            json!({"name": "HTTPS_PROXY", "valueFrom": {"secretKeyRef": {"name": "proxy", "key": "url"}}}),
            json!({"name": "NO_PROXY", "value": "$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local,a.test"}),
            json!({"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://collector.test:4318"}),
            json!({"name": "OTEL_SERVICE_NAME", "value": "ours"}),
        ]
    );
    assert_eq!(
        json!([pod["imagePullSecrets"], pod["priorityClassName"], pod["tolerations"]]),
        json!([[{"name": "pull"}], "high", [{"operator": "Exists"}]])
    );
    assert_eq!(template["metadata"]["labels"]["team"], "ops");
    Ok(())
}
