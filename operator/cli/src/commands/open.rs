use std::net::Ipv4Addr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use sandyard_api::Reason;
use sandyard_api::units::Duration;
use sandyard_protocol::scope;
use sandyard_protocol::socket::Socket;
use sandyard_protocol::user::{Error, UserClient};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::process::Command;

use super::{choose, duration, port_forward};
use crate::access::{Access, Ask, Refused};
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
        let held = access.open(hold).await?;
        if self.terminal {
            let ask = Ask::new(&self.workspace, &[scope::TERMINAL], true);
            return self.by_link(cluster, format, &ask, &access, held).await;
        }

        let services = access.open(|client| async move { client.services().await }).await?;
        let ports: Vec<_> =
            services.into_iter().filter_map(|it| Some((it.name, it.port?))).collect();
        let names = ports.iter().map(|(name, _)| name.clone()).collect();
        let service = choose("service with a port", self.service.as_deref(), names)?;
        let ask = Ask::new(&self.workspace, &[scope::preview(&service)], true);
        let ask = Ask { ttl: Some(self.ttl.clone()), ..ask };
        let Err(error) = self.by_link(cluster, format, &ask, &access, held).await else {
            return Ok(());
        };
        let has_no_previews =
            error.downcast_ref().is_some_and(|Refused(why)| why.reason == Reason::Unsupported);
        match ports.iter().find(|(name, _)| has_no_previews && *name == service) {
            Some((_, port)) => self.by_tunnel(cluster, format, *port).await,
            None => Err(error),
        }
    }

    /// A link is replaced as it ages, and after a lost connection, since its address may change.
    async fn by_link(
        &self,
        cluster: &Cluster,
        format: Format,
        ask: &Ask,
        access: &Access,
        held: Socket,
    ) -> Result<()> {
        let (mut held, mut is_first) = (Box::pin(held.closed()), true);
        loop {
            let pass = ask.send(cluster).await?;
            let link = pass.grant.links.get(&ask.scopes[0]).with_context(|| {
                let name = &self.workspace;
                format!("The VM has no address for it. Use `kubectl sandyard port-forward {name}`.")
            })?;
            format.print(link, &json!({"link": link, "expiresAt": pass.grant.expires_at}))?;
            if std::mem::take(&mut is_first) {
                self.show(link);
            }
            let useful_for = pass.renew_at.duration_since(SystemTime::now()).unwrap_or_default();
            if tokio::time::timeout(useful_for, &mut held).await.is_ok() {
                held = Box::pin(access.reopen(hold).await?.closed());
            }
        }
    }

    /// This link stays the same, whatever becomes of the VM's address.
    async fn by_tunnel(&self, cluster: &Arc<Cluster>, format: Format, port: u16) -> Result<()> {
        let access = Arc::new(Access::new(cluster, &self.workspace, &[scope::TUNNEL], true));
        let mut held = access.open(hold).await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let link = format!("http://{}/", listener.local_addr()?);
        note("This vendor has no previews, so the link is a tunnel that works only from here.");
        format.print(&link, &json!({"link": link}))?;
        self.show(&link);
        let keep_awake = async {
            loop {
                held.closed().await;
                held = access.reopen(hold).await?;
            }
        };
        tokio::select! {
            ended = port_forward::accept(listener, access.clone(), port) => ended.map(drop),
            ended = keep_awake => ended,
        }
    }

    fn show(&self, link: &str) {
        note(format_args!("Keeping {} awake until Ctrl-C.", self.workspace));
        if !self.print {
            tokio::spawn(browse(link.to_owned()));
        }
    }
}

async fn hold(client: UserClient) -> Result<Socket, Error> {
    client.hold().await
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
