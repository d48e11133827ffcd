//! A real guest, seen from outside.

use std::collections::BTreeSet;
use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use axum::body::Body;
use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio_util::io::ReaderStream;

use super::disk::Folder;
use super::link::{self, Exec, Link, Refusal, Request};
use super::uplink::{HTTPS_PORT, Uplink};
use super::{Disk, Process};
use crate::firewall::Gateway;

/// Where a guest sees the simulator's own binary.
const INIT: &str = "/dev/.sim/init";

/// What the host lends, read-only, if it has them.
const LENT: [&str; 7] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"];

pub struct Jail {
    bwrap: Mutex<Child>,
    sockets: Folder,
    uplink: Option<Uplink>,
    _host_relays: JoinSet<()>,
    _disk: Arc<Disk>,
}

impl Jail {
    pub(super) async fn start(
        init: &Path,
        disk: Arc<Disk>,
        sockets: Folder,
        host_ports: &[u16],
        gateway: Option<Gateway>,
        net_admin: bool,
    ) -> Result<Self> {
        let host_ports = BTreeSet::from_iter(host_ports.iter().copied());
        fs::create_dir(sockets.path())?;
        let mut relays = JoinSet::new();
        for &port in &host_ports {
            let listener = UnixListener::bind(sockets.path().join(link::host_socket(port)))?;
            relays.spawn(relay_to_host(listener, port));
        }

        let root = disk.folder().context("a real guest needs a real disk")?;
        let mut bwrap = bubblewrap(root, init, sockets.path());
        if net_admin {
            bwrap.args(["--cap-add", "CAP_NET_ADMIN"]);
        }
        let uplink = gateway.map(|it| Uplink::open(it, sockets.path(), &mut bwrap)).transpose()?;
        let relayed = host_ports.into_iter().chain(uplink.is_some().then_some(HTTPS_PORT));
        let mut bwrap = bwrap
            .args([INIT, "init"])
            .args(relayed.map(|port| port.to_string()))
            .spawn()
            .context("cannot run bwrap")?;
        // Init writes to its output once it listens.
        if bwrap.stdout.take().expect("stdout is piped").read_u8().await.is_err() {
            let output = bwrap.wait_with_output().await?;
            bail!("the guest did not start: {}", String::from_utf8_lossy(&output.stderr).trim());
        }
        let jail =
            Self { bwrap: Mutex::new(bwrap), sockets, uplink, _host_relays: relays, _disk: disk };
        // A socket's path has a limit, which the short one inside says nothing about.
        jail.dial().await.context("cannot reach the guest; is TMPDIR a very long path?")?;
        Ok(jail)
    }

    pub(super) async fn halt(&self) {
        // Waiting closes init's input, which is its sign to end the guest.
        let _ = self.bwrap.lock().await.wait().await;
    }

    pub async fn connect(&self, port: u16) -> Result<Link, Refusal> {
        Ok(self.ask::<()>(&Request::Connect { port }).await?.1)
    }

    /// Connects to an address of the guest's own, through whatever firewall it has set up.
    pub async fn arrive(&self, at: SocketAddrV4) -> Result<Link, Refusal> {
        Ok(self.ask::<()>(&Request::Arrive { at }).await?.1)
    }

    pub(super) async fn run(&self, mut exec: Exec) -> Result<Process, Refusal> {
        if let Some(uplink) = &self.uplink {
            uplink.add_variables(&mut exec.env);
        }
        let (pid, link) = self.ask(&Request::Run(exec)).await?;
        let events = stream::unfold(link, |mut link| async {
            Some((link::receive(&mut link).await.ok()?, link))
        });
        Ok(Process { pid, events: events.boxed() })
    }

    pub(super) async fn read(&self, path: PathBuf) -> Result<Body, Refusal> {
        let ((), link) = self.ask(&Request::Read { path }).await?;
        Ok(Body::from_stream(ReaderStream::new(link)))
    }

    pub(super) async fn unpack(&self, into: &Path, archive: Body) -> Result<(), Refusal> {
        let archive = axum::body::to_bytes(archive, usize::MAX).await.map_err(io::Error::other)?;
        let exchange = async {
            let mut link = self.dial().await?;
            link::send(&mut link, &Request::Unpack { into: into.to_owned() }).await?;
            link.write_all(&archive).await?;
            link.shutdown().await?;
            link::receive(&mut link).await
        };
        exchange.await.unwrap_or(Err(Refusal::Gone))
    }

    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        request: &Request,
    ) -> Result<(T, Link), Refusal> {
        let exchange = async {
            let mut link = self.dial().await?;
            link::send(&mut link, request).await?;
            let answer: Result<T, Refusal> = link::receive(&mut link).await?;
            io::Result::Ok(answer.map(|answer| (answer, link)))
        };
        exchange.await.unwrap_or(Err(Refusal::Gone))
    }

    async fn dial(&self) -> io::Result<Link> {
        UnixStream::connect(self.sockets.path().join(link::INIT_SOCKET)).await.map(BufReader::new)
    }
}

fn bubblewrap(root: &Path, init: &Path, sockets: &Path) -> Command {
    let mut bwrap = Command::new("bwrap");
    bwrap.args(["--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0"]);
    bwrap.args(["--cap-drop", "ALL", "--hostname", "guest", "--new-session"]);
    // As PID 1, init is out of the guest's reach, and its end is the end of every process.
    bwrap.args(["--as-pid-1", "--die-with-parent"]);
    bwrap.arg("--bind").arg(root).args(["/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"]);
    for path in LENT {
        bwrap.args(["--ro-bind-try", path, path]);
    }
    bwrap.arg("--ro-bind").arg(init).arg(INIT).arg("--bind").arg(sockets).arg(link::SOCKETS);
    bwrap.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    bwrap.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    bwrap
}

async fn relay_to_host(listener: UnixListener, port: u16) {
    while let Ok((mut guest, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut host = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            host.set_nodelay(true)?;
            io::copy_bidirectional(&mut guest, &mut host).await
        });
    }
}
