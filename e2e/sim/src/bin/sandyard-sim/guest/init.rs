//! A real guest, seen from inside: its first process, which does what the simulator asks.
//!
//! Files are touched from here and not from the host, so that a guest's links resolve in the guest.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use flate2::read::GzDecoder;
use tokio::fs::{DirBuilder, File};
use tokio::io::{AsyncReadExt, BufReader, copy, copy_bidirectional};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream};

use super::link::{self, Link, Refusal, Request};
use super::supervisor::Supervisor;
use crate::server::accept;

/// Within one kernel, a connection is answered at once or never.
const DROPPED_AFTER: Duration = Duration::from_secs(2);

/// Serves until standard input closes, as it does at a stop or when the simulator dies.
pub fn run(host_ports: Vec<u16>) -> Result<()> {
    // The supervisor counts on there being one thread.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(host_ports));
    runtime.shutdown_background();
    outcome
}

async fn serve(host_ports: Vec<u16>) -> Result<()> {
    let supervisor = Supervisor::start()?;
    for port in host_ports {
        tokio::spawn(relay_to_host(TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?, port));
    }
    let listener = UnixListener::bind(Path::new(link::SOCKETS).join(link::INIT_SOCKET))?;
    println!("ready");

    let mut input = tokio::io::stdin();
    let mut closed = std::pin::pin!(input.read_u8());
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                tokio::spawn(handle(BufReader::new(accepted?.0), supervisor.clone()));
            }
            _ = &mut closed => break,
        }
    }
    supervisor.end_all().await;
    Ok(())
}

async fn handle(mut link: Link, supervisor: Arc<Supervisor>) -> io::Result<()> {
    match link::receive(&mut link).await? {
        Request::Run(exec) => supervisor.run(exec, link).await?,
        Request::Signal { pid, signal } => {
            answer(&mut link, supervisor.signal(pid, signal)).await?;
        }
        Request::Freeze(frozen) => {
            supervisor.freeze(frozen);
            answer(&mut link, Ok(())).await?;
        }
        Request::CountProcesses => {
            link::send(&mut link, &supervisor.count().map_err(Refusal::from)).await?;
        }
        Request::Unpack { into } => {
            let mut archive = Vec::new();
            link.read_to_end(&mut archive).await?;
            answer(&mut link, unpack(archive, into).await).await?;
        }
        Request::Read { path } => {
            if let Some(mut file) = answer(&mut link, open(&path).await).await? {
                copy(&mut file, &mut link).await?;
            }
        }
        Request::MakeDir { path, recursive } => {
            answer(&mut link, DirBuilder::new().recursive(recursive).create(path).await).await?;
        }
        Request::Connect { port } => relay(link, on_localhost(port).await).await?,
        Request::Arrive { at } => relay(link, from_outside(at).await).await?,
    }
    Ok(())
}

async fn relay(mut link: Link, stream: io::Result<TcpStream>) -> io::Result<()> {
    if let Some(mut stream) = answer(&mut link, stream).await? {
        stream.set_nodelay(true)?;
        copy_bidirectional(&mut link, &mut stream).await?;
    }
    Ok(())
}

async fn on_localhost(port: u16) -> io::Result<TcpStream> {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await
}

/// It comes from another address than it goes to. What gets past the firewall and finds nobody is
/// forwarded to localhost, as a vendor's agent in the guest would do.
async fn from_outside(to: SocketAddrV4) -> io::Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    match tokio::time::timeout(DROPPED_AFTER, socket.connect(to.into())).await? {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            on_localhost(to.port()).await
        }
        outcome => outcome,
    }
}

/// Says whether it worked, and hands back what it gave.
async fn answer<T>(link: &mut Link, outcome: io::Result<T>) -> io::Result<Option<T>> {
    let (value, answer) = match outcome {
        Ok(value) => (Some(value), Ok(())),
        Err(error) => (None, Err(Refusal::from(error))),
    };
    link::send(link, &answer).await?;
    Ok(value)
}

async fn open(path: &Path) -> io::Result<File> {
    let file = File::open(path).await?;
    if file.metadata().await?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    Ok(file)
}

async fn unpack(archive: Vec<u8>, into: PathBuf) -> io::Result<()> {
    let unpack = move || tar::Archive::new(GzDecoder::new(archive.as_slice())).unpack(into);
    tokio::task::spawn_blocking(unpack).await?
}

async fn relay_to_host(listener: TcpListener, port: u16) {
    loop {
        let mut client = accept(&listener).await;
        tokio::spawn(async move {
            let socket = Path::new(link::SOCKETS).join(link::host_socket(port));
            copy_bidirectional(&mut client, &mut UnixStream::connect(socket).await?).await
        });
    }
}
