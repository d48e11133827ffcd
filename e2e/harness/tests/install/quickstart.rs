//! The quickstart, at a simulated vendor.

use std::path::Path;

use anyhow::{Context, Result};
use sandyard_api::Workspace;
use sandyard_e2e::cluster::Cluster;
use sandyard_e2e::process::output;
use sandyard_e2e::site::{KEY, Site};
use sandyard_e2e::source_file;
use sandyard_e2e::tenant::Tenant;
use serde_json::Value;
use tempfile::TempDir;

pub const FILE: &str = "docs/examples/quickstart.yaml";
pub const NAMESPACE: &str = "team";

pub async fn apply(tenant: &Tenant, site: &Site, endpoint: &str) -> Result<()> {
    apply_text(&source_file(FILE)?, tenant, site, endpoint).await
}

/// As the file says, only the Provider changes. The vendor is reached at `endpoint`.
pub async fn apply_text(yaml: &str, tenant: &Tenant, site: &Site, endpoint: &str) -> Result<()> {
    tenant.apply_value(site.secret(KEY).context("the vendor takes no key")?).await?;
    for mut document in serde_saphyr::from_multiple::<Value>(yaml)? {
        if document["kind"] == "Provider" {
            document["spec"] = site.provider()["spec"].take();
            document["spec"]["endpoint"] = endpoint.into();
        }
        tenant.apply_value(document).await?;
    }
    Ok(())
}

/// Those of alice and bob, once both are Ready.
pub async fn vms(tenant: &Tenant) -> Result<[String; 2]> {
    let vm = async |name| tenant.ready::<Workspace>(name).await?.vm_id.context("it has no VM");
    Ok([vm("alice").await?, vm("bob").await?])
}

pub async fn check(cluster: &Cluster, plugin: &Path) -> Result<()> {
    let files = exec(cluster, plugin, "alice", "cat deps/README boots.log").await?;
    assert_eq!(files, "installed once, in the golden\nhello\n");
    Ok(())
}

/// With a token that is minted for this call.
pub async fn exec(
    cluster: &Cluster,
    plugin: &Path,
    workspace: &str,
    script: &str,
) -> Result<String> {
    let cache = TempDir::new()?;
    let mut plugin = cluster.command(plugin);
    plugin.args(["-n", NAMESPACE, "exec", workspace, "--", "sh", "-c", script]);
    output(plugin.env("KUBECACHEDIR", cache.path())).await
}
