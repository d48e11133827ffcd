//! What runs in a VM: real processes in a bubblewrap jail, or in light mode only a pretence.

mod disk;
pub mod init;
mod jail;
mod light;
mod link;
mod supervisor;
mod uplink;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::Body;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::StreamExt;
use futures::stream::BoxStream;

use self::disk::Store;
pub use self::disk::{Disk, Scratch};
use self::jail::Jail;
use self::light::Pretence;
pub use self::light::{Agent, agent_api};
use self::link::Request;
pub use self::link::{Event, Exec, Output, Refusal, Stream};
use crate::firewall::Gateway;

/// The machine on which guests run.
pub enum Host {
    Real { store: Store, init: PathBuf },
    Light,
}

impl Host {
    /// Boots a guest to be sure that it can, so that a fault shows now and not in some test.
    pub async fn real(scratch: &Scratch) -> Result<Self> {
        let host = Self::Real { store: scratch.store(), init: std::env::current_exe()? };
        let guest = host.boot(host.disk(), None, &[], None, false).await.context(
            "guests need bubblewrap (bwrap) and user namespaces; --light runs without them",
        )?;
        guest.halt().await;
        Ok(host)
    }

    /// A disk that holds nothing yet.
    pub fn disk(&self) -> Arc<Disk> {
        Arc::new(Disk::new(match self {
            Self::Real { store, .. } => Some(store.reserve("disk")),
            Self::Light => None,
        }))
    }

    /// Fills `disk` from `source`, or else from the image, and starts a guest on it.
    pub async fn boot(
        &self,
        disk: Arc<Disk>,
        source: Option<Arc<Disk>>,
        host_ports: &[u16],
        gateway: Option<Gateway>,
        net_admin: bool,
    ) -> Result<Guest> {
        disk.fill(source).await?;
        Ok(match self {
            Self::Real { store, init } => {
                let sockets = store.reserve("sockets");
                let jail = Jail::start(init, disk, sockets, host_ports, gateway, net_admin).await?;
                Guest::Real(Box::new(jail))
            }
            Self::Light => Guest::Light(Pretence::new(disk)),
        })
    }
}

pub enum Guest {
    Real(Box<Jail>),
    Light(Pretence),
}

pub struct Process {
    pub pid: i32,
    /// Ends early if the guest does.
    pub events: BoxStream<'static, Event>,
}

impl Guest {
    pub async fn run(&self, exec: Exec) -> Result<Process, Refusal> {
        match self {
            Self::Real(jail) => jail.run(exec).await,
            Self::Light(pretence) => {
                let events = pretence.run(&exec)?;
                Ok(Process { pid: 0, events: futures::stream::iter(events).boxed() })
            }
        }
    }

    /// Runs a script of the simulator's own, which has to succeed.
    pub async fn sh(&self, script: &str) -> Result<()> {
        let args = vec!["-c".into(), script.into()];
        let exec = Exec { program: "/bin/sh".into(), args, env: [].into(), cwd: "/".into() };
        let (mut events, mut said) = (self.run(exec).await?.events, String::new());
        loop {
            match events.next().await {
                Some(Event::Output(output)) => said += &output.text,
                Some(Event::Exit(0)) => return Ok(()),
                _ => anyhow::bail!("the guest's boot script failed: {}", said.trim()),
            }
        }
    }

    pub async fn signal(&self, pid: i32, signal: i32) -> Result<(), Refusal> {
        self.tell(Request::Signal { pid, signal }).await
    }

    pub async fn freeze(&self, frozen: bool) -> Result<(), Refusal> {
        self.tell(Request::Freeze(frozen)).await
    }

    pub async fn processes(&self) -> Result<usize, Refusal> {
        match self {
            Self::Real(jail) => Ok(jail.ask(&Request::CountProcesses).await?.0),
            Self::Light(_) => Ok(0),
        }
    }

    pub async fn make_dir(&self, path: PathBuf, recursive: bool) -> Result<(), Refusal> {
        self.tell(Request::MakeDir { path, recursive }).await
    }

    /// Unpacks a gzipped tar.
    pub async fn unpack(&self, into: &Path, archive: Body) -> Result<(), Refusal> {
        match self {
            Self::Real(jail) => jail.unpack(into, archive).await,
            Self::Light(pretence) => pretence.unpack(into, archive).await,
        }
    }

    /// Also makes the folders above it.
    pub async fn write(&self, path: &Path, mode: u32, content: &[u8]) -> Result<(), Refusal> {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
        tar.append_data(&mut header, path.strip_prefix("/").unwrap_or(path), content)?;
        self.unpack(Path::new("/"), tar.into_inner()?.finish()?.into()).await
    }

    pub async fn read(&self, path: PathBuf) -> Result<Body, Refusal> {
        match self {
            Self::Real(jail) => jail.read(path).await,
            Self::Light(_) => Err(Refusal::NotFound),
        }
    }

    /// Returns once every process has ended.
    pub async fn halt(&self) {
        if let Self::Real(jail) = self {
            jail.halt().await;
        }
    }

    async fn tell(&self, request: Request) -> Result<(), Refusal> {
        match self {
            Self::Real(jail) => jail.ask::<()>(&request).await.map(drop),
            Self::Light(_) => Ok(()),
        }
    }
}
