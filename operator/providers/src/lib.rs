//! One trait over the vendors of sandbox VMs. Nothing here knows Kubernetes.
//!
//! A provider makes each call once and says how it went. Retrying, waiting and deciding belong to
//! the caller, which alone knows whether a call is safe to repeat.

mod budget;
pub mod docker;
mod error;
mod http;
mod lane;
mod network;
mod tags;
mod text;
mod vendor;
pub mod vercel;
mod vm;

use std::time::Duration;

use async_trait::async_trait;

pub use budget::Budget;
pub use error::{Error, ErrorKind, Result};
pub use network::{Injection, Network};
pub use tags::{Role, Tags};
pub use vendor::{Connection, Vendor};
pub use vm::{Command, Executable, Launch, Output, Page, Size, Snapshot, Source, State, Vm};

/// What a vendor can do. Controllers ask this, and never for the vendor's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// [`Provider::snapshots`] is there, so goldens can be built and forked.
    pub snapshots: bool,
    /// A running VM stops by itself when its lease ends.
    pub leases: bool,
    /// A VM's address outlives a stop.
    pub stable_url: bool,
    /// A VM can be asked for in a region.
    pub regions: bool,
    /// The firewall can hold a VM to a list of hosts, or to none.
    pub egress_lists: bool,
    /// The firewall can add a credential to a VM's requests.
    pub brokering: bool,
}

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

    /// Creates a VM and starts it. Its disk must never expire.
    async fn create(&self, launch: &Launch) -> Result<Vm>;

    /// Boots a stopped VM from its own disk, or lets a paused one go on.
    async fn start(&self, vm: &Vm) -> Result<Vm>;

    /// Ends every process and keeps the files. The VM may still be stopping when this returns.
    async fn stop(&self, vm: &Vm) -> Result<()>;

    /// Removes a VM and the snapshots that only it needs. One that is already gone is no error.
    async fn delete(&self, id: &str) -> Result<()>;

    /// Adds `by` to a running VM's lease. Not safe to repeat: read the lease first.
    async fn renew(&self, vm: &Vm, by: Duration) -> Result<Vm>;

    /// Replaces the rules for a VM's traffic, now and in its later boots. Never wakes it, and is
    /// safe to repeat.
    async fn set_network(&self, vm: &Vm, network: &Network) -> Result<()>;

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
    /// boot: the caller judges.
    async fn current(&self, vm: &Vm) -> Result<Option<Snapshot>>;

    /// The snapshot from which a VM's first boot started, however often it has stopped since.
    async fn origin(&self, vm: &Vm) -> Result<Option<String>>;
}
