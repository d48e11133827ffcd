//! The real kstatus library, and the health checks that we ship for Argo CD.

use anyhow::{Context, Result, ensure};
use sandyard_api::{Health, Reason};
use sandyard_e2e::process::output_for;
use sandyard_e2e::programs::provide;
use sandyard_e2e::source_path;
use serde_json::Value;
use tokio::process::Command;

use super::manifests::kustomize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Judgement {
    Current,
    Suspended,
    InProgress,
    Failed,
    Terminating,
}

impl Judgement {
    /// For an object whose status is of its current spec.
    pub fn of(reason: Reason) -> Self {
        match reason.health() {
            _ if reason == Reason::Suspended => Self::Suspended,
            Health::Ready => Self::Current,
            Health::Progressing | Health::Waiting => Self::InProgress,
            Health::Stalled => Self::Failed,
        }
    }

    /// As kstatus says it, and as Argo CD does.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Current => ("Current", "Healthy"),
            Self::Suspended => ("Current", "Suspended"),
            Self::InProgress => ("InProgress", "Progressing"),
            Self::Failed => ("Failed", "Degraded"),
            Self::Terminating => ("Terminating", "Progressing"),
        }
    }
}

pub async fn assert_judged(cases: &[(Value, Judgement)]) -> Result<()> {
    let (kstatus, argocd) = tokio::try_join!(kstatus(cases), argocd(cases))?;
    assert_eq!([kstatus.lines().count(), argocd.lines().count()], [cases.len(); 2]);
    for (((object, expected), kstatus), argocd) in
        cases.iter().zip(kstatus.lines()).zip(argocd.lines())
    {
        let (health, message) = argocd.split_once('\t').context("there is no message")?;
        assert_eq!((kstatus, health), expected.words(), "{object:#}");
        if *expected == Judgement::Failed {
            let cause = object["status"]["conditions"][0]["message"].as_str().unwrap_or_default();
            assert_eq!(message, cause.replace('\n', " "));
        }
    }
    Ok(())
}

async fn kstatus(cases: &[(Value, Judgement)]) -> Result<String> {
    let objects: String = cases.iter().map(|(object, _)| object.to_string()).collect();
    let mut go = Command::new(provide("go").await?);
    output_for(go.args(["run", "."]).current_dir(source_path("e2e/kstatus")), &objects).await
}

async fn argocd(cases: &[(Value, Judgement)]) -> Result<String> {
    let settings = &kustomize("docs/examples/argocd/health").await?[0]["data"];
    let mut pairs = Vec::new();
    for (object, _) in cases {
        let kind = object["kind"].as_str().unwrap_or_default();
        let script = &settings[format!("resource.customizations.health.sandyard.dev_{kind}")];
        ensure!(script.is_string(), "Argo CD has no health check for {kind}");
        pairs.push(serde_json::json!([script, object]));
    }
    let mut lua = Command::new(provide("lua5.1").await?);
    output_for(lua.args(["-e", include_str!("argocd.lua")]), &as_lua(&pairs.into())).await
}

fn as_lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    let string = |text| format!("[====[\n{text}]====]");
    match value {
        Value::Null => "nil".to_owned(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => string(text),
        Value::Array(items) => table(items.iter().map(as_lua).collect()),
        Value::Object(fields) => table(
            fields.iter().map(|(key, it)| format!("[ {} ]={}", string(key), as_lua(it))).collect(),
        ),
    }
}
