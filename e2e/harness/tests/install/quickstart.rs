//! The quickstart's objects, at a simulated vendor.

use anyhow::{Context, Result};
use sandyard_api::Workspace;
use sandyard_e2e::site::{KEY, Site};
use sandyard_e2e::source_file;
use sandyard_e2e::tenant::Tenant;
use serde_json::Value;

/// As the file says, only the Provider changes. The vendor is reached at `endpoint`.
pub async fn apply(tenant: &Tenant, site: &Site, endpoint: &str) -> Result<()> {
    tenant.apply_value(site.secret(KEY).context("the vendor takes no key")?).await?;
    let yaml = source_file("docs/examples/quickstart.yaml")?;
    for mut document in serde_saphyr::from_multiple::<Value>(&yaml)? {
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
