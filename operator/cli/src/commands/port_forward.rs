use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::num::{NonZeroU16, ParseIntError};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use sandyard_protocol::scope;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use super::Target;
use crate::access::Access;
use crate::cluster::Cluster;
use crate::output::{Format, note, one_line};

#[derive(clap::Args)]
pub struct PortForward {
    #[command(flatten)]
    target: Target,
    /// With LOCAL empty or 0, a free port is chosen
    #[arg(required = true, value_name = "[LOCAL:]REMOTE")]
    ports: Vec<Ports>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Ports {
    local: u16,
    remote: u16,
}

impl FromStr for Ports {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        let (local, remote) = text.split_once(':').unwrap_or((text, text));
        let local = if local.is_empty() { 0 } else { local.parse()? };
        Ok(Self { local, remote: remote.parse::<NonZeroU16>()?.get() })
    }
}

impl PortForward {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        let access = Arc::new(self.target.access(cluster, scope::TUNNEL));
        access.client().await?;
        let mut listeners = Vec::new();
        for Ports { local, remote } in self.ports {
            let listener =
                TcpListener::bind((Ipv4Addr::LOCALHOST, local)).await.map_err(|error| {
                    anyhow!(
                        "Cannot listen on port {local}: {error}. Write :{remote} for a free one."
                    )
                })?;
            let address = listener.local_addr()?;
            format.print(
                format_args!("Forwarding from {address} -> {remote}"),
                &json!({"local": address.port(), "remote": remote}),
            )?;
            listeners.push(accept(listener, access.clone(), remote));
        }
        try_join_all(listeners).await.map(drop)
    }
}

/// Leads each connection to a port of the guest.
pub async fn accept(listener: TcpListener, access: Arc<Access>, remote: u16) -> Result<Infallible> {
    loop {
        let ((connection, _), access) = (listener.accept().await?, access.clone());
        tokio::spawn(async move {
            if let Err(error) = forward(connection, &access, remote).await {
                note(format_args!("Port {remote}: {}", one_line(&error)));
            }
        });
    }
}

async fn forward(mut connection: TcpStream, access: &Access, remote: u16) -> Result<()> {
    connection.set_nodelay(true)?;
    let mut tunnel = access.open(|client| async move { client.tunnel(remote).await }).await?;
    // Browsers reset connections as a matter of course.
    tokio::io::copy_bidirectional(&mut connection, &mut tunnel).await.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_written_as_for_kubectl() {
        for (text, local) in [("80", 80), ("8080:80", 8080), (":80", 0), ("0:80", 0)] {
            assert_eq!(text.parse(), Ok(Ports { local, remote: 80 }));
        }
        for text in ["", "0", "80:", "http", "1:2:3", "65536"] {
            assert!(text.parse::<Ports>().is_err(), "{text}");
        }
    }
}
