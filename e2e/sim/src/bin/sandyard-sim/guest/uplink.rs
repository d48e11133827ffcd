//! What ties a real guest to the firewall: its names lead to its own HTTPS port, which leads out.
//! None of this is on its disk.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::net::UnixListener;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use super::link;
use crate::firewall::Gateway;

pub const HTTPS_PORT: u16 = 443;

const HOSTS: &str = "hosts";
const ROOTS: &str = "roots.pem";

/// How vendors have a guest trust their firewall. Whoever starts a process must pass them on.
const CA_VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"];

pub struct Uplink {
    _listener: AbortOnDropHandle<()>,
}

impl Uplink {
    /// `sockets` is the folder that the guest shares.
    pub fn open(gateway: Gateway, sockets: &Path, bwrap: &mut Command) -> io::Result<Self> {
        let names = gateway.names().iter().map(|name| format!("127.0.0.1 {name}\n"));
        let hosts = super::disk::HOSTS.to_owned() + &names.collect::<String>();
        fs::write(sockets.join(HOSTS), hosts)?;
        fs::write(sockets.join(ROOTS), gateway.roots())?;
        bwrap.arg("--ro-bind").arg(sockets.join(HOSTS)).arg("/etc/hosts");
        // For a port below 1024, in the guest's own network.
        bwrap.args(["--cap-add", "CAP_NET_BIND_SERVICE"]);

        let listener = UnixListener::bind(sockets.join(link::host_socket(HTTPS_PORT)))?;
        let gateway = Arc::new(gateway);
        let listener = tokio::spawn(async move {
            while let Ok((guest, _)) = listener.accept().await {
                tokio::spawn(gateway.clone().carry(guest));
            }
        });
        Ok(Self { _listener: AbortOnDropHandle::new(listener) })
    }

    pub fn add_variables(&self, env: &mut BTreeMap<String, String>) {
        for name in CA_VARIABLES {
            env.entry(name.to_owned()).or_insert_with(|| format!("{}/{ROOTS}", link::SOCKETS));
        }
    }
}
