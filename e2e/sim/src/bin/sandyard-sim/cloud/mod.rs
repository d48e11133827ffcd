//! What every vendor has, whatever it calls them: VMs, their sessions, snapshots and routes.
//!
//! All records sit behind one lock, so that each call sees and leaves a consistent whole.

pub mod clock;
mod command;
mod fleet;
mod index;
mod pause;
mod route;
mod snapshot;
mod spec;
mod start;
mod stop;
mod vm;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard, RwLock};
use sandyard_sim::{Switches, VmState};

pub use self::command::{Command, Exit, Run};
pub use self::fleet::{Account, Fleet, Project};
pub use self::index::{Index, Seek};
pub use self::route::{Route, light_routes};
pub use self::snapshot::Snapshot;
pub use self::spec::{AtDeadline, Firewall, Injection, Retention, Spec};
pub use self::start::Source;
pub use self::stop::Stop;
pub use self::vm::{Session, Vm};
use crate::guest::Host;
use crate::traffic::Traffic;

/// Each vendor words these in its own way.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} not found")]
    NotFound(&'static str),
    #[error("the name {0} is taken")]
    NameTaken(String),
    #[error("the image is being prepared")]
    ImagePreparing,
    #[error("the snapshot to start from is gone")]
    SourceGone,
    #[error("the snapshot to resume from is gone")]
    Unresumable,
    #[error("the snapshot is in the region {0}")]
    WrongRegion(String),
    #[error("the session would last longer than the plan allows")]
    BeyondCap,
    #[error("the session does not run")]
    NotRunning(VmState),
    /// The simulator's own fault.
    #[error("{0}")]
    Internal(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        eprintln!("{error:#}");
        Self::Internal(format!("{error:#}"))
    }
}

/// How a vendor's ids begin.
pub struct IdPrefixes {
    pub session: &'static str,
    pub snapshot: &'static str,
    pub command: &'static str,
}

pub struct Cloud {
    pub traffic: Traffic,
    /// The simulator's own URL.
    pub origin: String,
    host: Host,
    ids: IdPrefixes,
    serial: AtomicU64,
    switches: RwLock<Arc<Switches>>,
    fleet: Mutex<Fleet>,
}

impl Cloud {
    /// It lives as long as the process, so that tasks can simply refer to it.
    pub fn new(host: Host, origin: String, ids: IdPrefixes, switches: Switches) -> &'static Self {
        Box::leak(Box::new(Self {
            traffic: Traffic::default(),
            origin,
            host,
            ids,
            // From the clock, so that a restarted simulator does not repeat ids.
            serial: AtomicU64::new(clock::now() << 16),
            switches: RwLock::new(Arc::new(switches)),
            fleet: Mutex::default(),
        }))
    }

    pub fn switches(&self) -> Arc<Switches> {
        self.switches.read().clone()
    }

    pub fn set_switches(&self, switches: Switches) {
        *self.switches.write() = Arc::new(switches);
    }

    pub fn lock(&'static self) -> Locked {
        Locked { cloud: self, fleet: self.fleet.lock() }
    }

    pub async fn halt_guests(&'static self) {
        let guests: Vec<_> = self.lock().vms().map(|vm| vm.boot.guest.clone().halt()).collect();
        futures::future::join_all(guests).await;
    }

    /// Ids sort in the order in which they were made.
    pub fn new_id(&self, prefix: &str) -> String {
        format!("{prefix}{:016x}", self.serial.fetch_add(1, Ordering::Relaxed))
    }
}

/// The fleet, with the means to start work in the background.
pub struct Locked {
    cloud: &'static Cloud,
    fleet: MutexGuard<'static, Fleet>,
}

impl Deref for Locked {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Fleet {
        &mut self.fleet
    }
}
