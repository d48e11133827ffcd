//! One trait over the vendors of sandbox VMs. Nothing here knows Kubernetes.
//!
//! A provider makes each call once and says how it went. Retrying, waiting and deciding belong to
//! the caller, which alone knows whether a call is safe to repeat.

pub mod blaxel;
pub mod boxcompute;
mod budget;
mod capabilities;
pub mod docker;
mod e2b;
mod error;
mod fence;
mod halt;
mod http;
mod lane;
pub mod meter;
mod network;
pub mod outbound;
mod refusal;
mod runtime;
mod tags;
mod text;
mod vendor;
pub mod vercel;
mod vm;

use std::time::Duration;

use async_trait::async_trait;

pub use budget::Budget;
pub use capabilities::{Capabilities, Sleep};
pub use error::{Error, ErrorKind, Result};
pub use fence::FENCE;
pub use network::{Injection, Network};
pub use tags::{Role, Tags};
pub use vendor::{Connection, Vendor};
pub use vm::{Command, Executable, Launch, Output, Page, Route, Size, Snapshot, Source, State, Vm};

/// One installation's view of one vendor account.
#[async_trait]
pub trait Provider: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// Refuses, without any call, what the vendor cannot do as asked.
    fn admit(&self, launch: &Launch) -> Result<()>;

    /// One page of the VMs that bear this installation's tag.
    async fn list(&self, cursor: Option<&str>) -> Result<Page>;

    /// Reads a VM, whoever's it is, by its id or the name it was created under. Never wakes it.
    /// `None` is the vendor's own word that there is no such VM; any doubt is an error.
    async fn observe(&self, id: &str) -> Result<Option<Vm>>;

    /// Creates a VM and starts it, or finishes one that is [`State::Unfinished`]. Its disk must
    /// never expire, unless the plan forces that and [`Vm::expires`] says so.
    async fn create(&self, launch: &Launch) -> Result<Vm>;

    /// Boots a stopped VM from its own disk, or lets a paused one go on.
    async fn start(&self, vm: &Vm) -> Result<Vm>;

    /// Ends every process and keeps the files. The VM may still be stopping when this returns.
    /// A vendor that cannot take a stop just now says `StateChanged`.
    async fn stop(&self, vm: &Vm) -> Result<()>;

    /// Freezes a running VM, and keeps its memory. Nothing but [`start`](Self::start) may wake it,
    /// unless `until_traffic`.
    async fn pause(&self, _vm: &Vm, _until_traffic: bool) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "it cannot pause a VM"))
    }

    /// Removes a VM and the snapshots that only it needs. One that is already gone is no error.
    async fn delete(&self, id: &str) -> Result<()>;

    /// Adds `by` to a running VM's lease, or as much of it as the vendor allows. Not safe to
    /// repeat: read the lease first.
    async fn renew(&self, vm: &Vm, by: Duration) -> Result<Vm>;

    /// Replaces the rules for a VM's traffic, now and in its later boots. Never wakes it, and is
    /// safe to repeat. A vendor that can do it only while the VM runs says `StateChanged`.
    async fn set_network(&self, vm: &Vm, network: &Network) -> Result<()>;

    /// Gives a port of a running VM an address, in place of the route `old`.
    async fn open_route(&self, _vm: &Vm, _port: u16, _old: Option<&str>) -> Result<Route> {
        Err(Error::new(ErrorKind::Unsupported, "its addresses do not expire"))
    }

    /// Puts a program into a running VM, for any user to run. For bootstrap only.
    async fn upload(&self, vm: &Vm, executable: &Executable) -> Result<()>;

    /// Runs a short command to its end, without a shell. For bootstrap only.
    async fn run(&self, vm: &Vm, command: &Command) -> Result<Output>;

    fn snapshots(&self) -> Option<&dyn Snapshots>;
}

#[async_trait]
pub trait Snapshots: Send + Sync {
    /// The snapshot that a fork of this stopped golden, or a copy of this stopped workspace, would
    /// get now, taking one first where a stop does not. It may be missing, or left from an earlier
    /// boot: the caller judges. It never holds the memory of a boot that had secrets.
    ///
    /// Where the caller names boots, a workspace gets a snapshot for each, but a golden only one
    /// in all, which a rebuilt cluster has to find again. Either is said to be of `vm`'s boot.
    async fn current(&self, vm: &Vm) -> Result<Option<Snapshot>>;

    /// The snapshot from which a VM's first boot started, however often it has stopped since.
    async fn origin(&self, vm: &Vm) -> Result<Option<String>>;
}
