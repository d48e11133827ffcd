//! A VM is a lasting record. Each of its boots is a session.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Extensions;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use sandyard_sim::{CommandView, VmState};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::clock::{self, Millis};
use super::{Account, Command, Firewall, Result, Route, Spec};
use crate::guest::{Disk, Guest};

pub struct Vm {
    /// Unlike the name, never used again.
    pub id: String,
    pub name: String,
    pub account: Account,
    pub spec: Arc<Spec>,
    pub routes: Vec<Route>,
    /// Oldest first, and never empty.
    pub sessions: Vec<Session>,
    pub boot: Boot,
    /// What the next session, or a fork, starts from.
    pub current_snapshot: Option<String>,
    /// The snapshots that it refers to, oldest first: its own, and the one that it began from.
    pub(super) snapshots: Vec<String>,
    /// Every command that it was asked to run.
    pub asked: Vec<CommandView>,
    /// Whatever else a vendor keeps about it.
    pub extra: Extensions,
    pub created_at: Millis,
    pub updated_at: Millis,
}

impl Vm {
    /// The latest session.
    pub fn session(&self) -> &Session {
        self.sessions.last().expect("a VM is made with a session")
    }

    pub fn session_mut(&mut self) -> &mut Session {
        self.sessions.last_mut().expect("a VM is made with a session")
    }

    /// Its tags as `key:value`.
    pub(super) fn labels(&self) -> Vec<String> {
        self.spec.tags.iter().map(|(key, value)| format!("{key}:{value}")).collect()
    }

    pub(super) fn instants(&mut self) -> impl Iterator<Item = &mut Millis> {
        let own = [&mut self.created_at, &mut self.updated_at, &mut self.boot.ready_at];
        own.into_iter().chain(self.sessions.iter_mut().flat_map(Session::instants))
    }
}

pub struct Session {
    pub id: String,
    pub state: VmState,
    /// As it was at the boot: an update reaches only later sessions.
    pub spec: Arc<Spec>,
    /// Unlike the rest, it can be changed while the session runs.
    pub firewall: Firewall,
    pub timeout: Duration,
    pub source_snapshot: Option<String>,
    /// The snapshot that its end produced.
    pub snapshot: Option<String>,
    pub started_at: Millis,
    pub updated_at: Millis,
    pub stop_requested_at: Option<Millis>,
    pub stopped_at: Option<Millis>,
    pub snapshotted_at: Option<Millis>,
}

impl Session {
    pub fn deadline(&self) -> Millis {
        self.started_at.saturating_add(clock::millis(self.timeout))
    }

    pub fn state_changed_at(&self) -> Millis {
        self.stopped_at.or(self.stop_requested_at).unwrap_or(self.started_at)
    }

    fn instants(&mut self) -> impl Iterator<Item = &mut Millis> {
        let later = [&mut self.stop_requested_at, &mut self.stopped_at, &mut self.snapshotted_at];
        [&mut self.started_at, &mut self.updated_at].into_iter().chain(later.into_iter().flatten())
    }
}

/// The live parts of a VM's latest session.
pub struct Boot {
    pub disk: Arc<Disk>,
    pub guest: Booting,
    /// Oldest first.
    pub commands: Vec<Arc<Command>>,
    /// Fires when its stop is wholly over, snapshot included.
    pub settled: CancellationToken,
    /// File and command calls block until then.
    pub ready_at: Millis,
    pub(super) timer: Option<AbortOnDropHandle<()>>,
}

/// A guest that may still be starting. Whoever waits for it drives it.
#[derive(Clone)]
pub struct Booting(Shared<BoxFuture<'static, Result<Arc<Guest>>>>);

impl Booting {
    pub(super) fn new(start: impl Future<Output = Result<Arc<Guest>>> + Send + 'static) -> Self {
        Self(start.boxed().shared())
    }

    pub async fn started(self) -> Result<Arc<Guest>> {
        self.0.await
    }

    pub async fn halt(self) {
        if let Ok(guest) = self.0.await {
            guest.halt().await;
        }
    }
}
