//! The operator with the chart's rights, and with fewer.

use anyhow::Result;
use sandyard_api::{Environment, Reason, Workspace};
use sandyard_e2e::cluster::{Cluster, Storage};
use sandyard_e2e::operator::Operator;
use sandyard_e2e::{eventually, source_file};
use serde_json::Value;

use super::world::{World, message};

scenarios! {
    alone => [secrets_are_read_only_where_the_right_has_been_granted],
}

const ACCOUNT: &str = "system:serviceaccount:sandyard:sandyard";

/// All that an operator says before it gives up, which must be one line.
async fn refusal(cluster: &Cluster, args: &[&str], env: &[(&str, &str)]) -> Result<String> {
    let mut operator = Operator::spawn(cluster, &[args, &["--log", "warn"]].concat(), env)?;
    assert!(!operator.ended().await?.success());
    let said = operator.log_since_start();
    assert_eq!(said.lines().count(), 1, "{said}");
    Ok(said)
}

#[test]
fn what_is_missing_at_the_start_is_named_once() -> Result<()> {
    crate::block_on(async {
        let cluster = Cluster::bare(Storage::Scratch, None).await?;
        let said = refusal(&cluster, &["--log-format", "json"], &[]).await?;
        let message = serde_json::from_str::<Value>(&said)?["message"].to_string();
        assert!(message.contains("Workspace") && message.contains("sandyard crds |"), "{said}");

        let no_certificate = cluster.kubeconfig().display().to_string();
        let said = refusal(&cluster, &["--ca-file", &no_certificate], &[]).await?;
        assert!(said.contains("--ca-file") && said.contains("no PEM certificate"), "{said}");
        let proxy = [("HTTPS_PROXY", "socks5://127.0.0.1:9")];
        assert!(refusal(&cluster, &[], &proxy).await?.contains("HTTPS_PROXY must"));
        Ok(())
    })
}

async fn secrets_are_read_only_where_the_right_has_been_granted(world: &World) -> Result<()> {
    let cluster = &world.stack.cluster;
    let kubectl = async |line: &str| cluster.kubectl(&Vec::from_iter(line.split(' ')), "").await;
    let kubeconfig = world.kubeconfig_with(|it| it["users"][0]["user"]["as"] = ACCOUNT.into())?;
    let env = [("KUBECONFIG", &*kubeconfig)];
    world.stack.kill_operator().await;
    let said = refusal(cluster, &[], &env).await?;
    for right in ["patch workspaces.sandyard.dev/status;", "get, update leases.coordination"] {
        assert!(said.contains(right), "{said}");
    }

    let chart = source_file("charts/kustomize/operator/rendered.yaml")?;
    let mut roles: Vec<Value> = serde_saphyr::from_multiple(&chart)?;
    roles.retain(|it| it["apiVersion"] == "rbac.authorization.k8s.io/v1");
    cluster
        .kubectl(&["apply", "-f", "-"], &String::from_iter(roles.iter().map(Value::to_string)))
        .await?;
    let can_start = format!("auth can-i list secrets -n sandyard --as {ACCOUNT}");
    eventually("the roles", async || Ok(kubectl(&can_start).await.ok())).await?;
    let operator = world.own_operator("--watch-timeout 2s", &env).await?;

    world.put_secret("keys", &[("KEY", "one")]).await?;
    world.image_environment("").await?;
    world.ready_workspace("plain", "").await?;
    // Being optional must not turn "may not look" into "is not there".
    world.workspace("alice", "envFrom: [{secretRef: {name: keys, optional: true}}]").await?;
    let status = world.reason::<Workspace>("alice", Reason::NamespaceNotServed).await?;
    assert_eq!(world.site.vms().await?.len(), 1);

    let cure = message(&status.summary);
    kubectl(cure.split('`').nth(1).unwrap_or_default().trim_start_matches("kubectl ")).await?;
    world.ready::<Workspace>("alice").await?;
    assert!(!operator.log_since_start().to_lowercase().contains("forbidden"));

    world.image_environment("envFrom: [{secretRef: {name: keys}}]").await?;
    world.ready::<Environment>("dev").await?;
    kubectl(&format!("-n {} delete rolebinding sandyard", world.namespace)).await?;
    world.reason::<Environment>("dev", Reason::NamespaceNotServed).await.map(drop)
}
