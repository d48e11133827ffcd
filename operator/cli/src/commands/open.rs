use std::process::Stdio;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use sandyard_api::units::Duration;
use sandyard_protocol::scope;
use sandyard_protocol::user::UserClient;
use serde_json::json;
use tokio::process::Command;

use super::{choose, duration};
use crate::access::{Access, Ask};
use crate::cluster::Cluster;
use crate::output::{Format, note};

#[derive(clap::Args)]
pub struct Open {
    /// The Workspace, which is woken if need be
    #[arg(value_name = "NAME")]
    workspace: String,
    /// The service to preview, if more than one has a port
    service: Option<String>,
    /// Open the web terminal in place of a preview
    #[arg(long, conflicts_with_all = ["service", "ttl"])]
    terminal: bool,
    /// Print the link, but start no browser
    #[arg(long)]
    print: bool,
    /// How long a preview's link lasts, up to 7d
    #[arg(long, default_value = "12h", value_parser = duration)]
    ttl: Duration,
}

impl Open {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        // Any scope of the API can hold, and `exec` also lists the services.
        let holder = if self.terminal { scope::TERMINAL } else { scope::EXEC };
        let access = Access::new(cluster, &self.workspace, &[holder], true);
        let hold = |client: UserClient| async move { client.hold().await };
        let mut held = Box::pin(access.open(hold).await?.closed());
        let ask = self.ask_for_link(&access).await?;
        let mut is_first = true;
        // A link is replaced as it ages, and after a lost connection, since its address may change.
        loop {
            let pass = ask.send(cluster).await?;
            let link = pass.grant.links.get(&ask.scopes[0]).with_context(|| {
                let name = &self.workspace;
                format!("The VM has no address for it. Use `kubectl sandyard port-forward {name}`.")
            })?;
            format.print(link, &json!({"link": link, "expiresAt": pass.grant.expires_at}))?;
            if std::mem::take(&mut is_first) {
                note(format_args!("Keeping {} awake until Ctrl-C.", self.workspace));
                if !self.print {
                    tokio::spawn(browse(link.clone()));
                }
            }
            let useful_for = pass.renew_at.duration_since(SystemTime::now()).unwrap_or_default();
            if tokio::time::timeout(useful_for, &mut held).await.is_ok() {
                held = Box::pin(access.reopen(hold).await?.closed());
            }
        }
    }

    async fn ask_for_link(&self, access: &Access) -> Result<Ask> {
        if self.terminal {
            return Ok(Ask::new(&self.workspace, &[scope::TERMINAL], true));
        }
        let services = access.open(|client| async move { client.services().await }).await?;
        let names = services.into_iter().filter(|it| it.port.is_some()).map(|it| it.name).collect();
        let service = choose("service with a port", self.service.as_deref(), names)?;
        let ask = Ask::new(&self.workspace, &[scope::preview(&service)], true);
        Ok(Ask { ttl: Some(self.ttl.clone()), ..ask })
    }
}

async fn browse(link: String) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let program = std::env::var_os("BROWSER").filter(|it| !it.is_empty()).unwrap_or(usual.into());
    let mut browser = Command::new(program);
    // In a group of its own, the browser outlives Ctrl-C.
    browser.arg(link).process_group(0);
    browser.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if !browser.status().await.is_ok_and(|status| status.success()) {
        note("No browser could be started. Open the link yourself, or set $BROWSER.");
    }
}
