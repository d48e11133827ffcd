//! Holds the config, and decides when to act on it.

mod attempt;
mod checkout;
mod extras;
mod journal;
mod log;
mod mounts;
mod scrub;
mod seal;
mod shell;

use std::sync::Arc;

use parking_lot::Mutex;
use sandyard_protocol::boot::{Config, LINGER, Provenance, Purpose, Report};
use tokio::sync::watch;

use self::attempt::Attempt;
use crate::backlog::Backlog;
use crate::process::Reaper;
use crate::secrets::Secrets;

const TRANSCRIPT_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
#[error("generation {offered} is not newer than {held}")]
pub struct Stale {
    offered: u64,
    held: u64,
}

pub struct Boot {
    state: watch::Sender<State>,
    reaper: Reaper,
    /// Those of every attempt so far, since a failed one may have left an old value behind.
    secrets: Mutex<Secrets>,
}

/// Tells when the config or the report has changed.
pub struct Changes(watch::Receiver<State>);

impl Changes {
    pub async fn next(&mut self) {
        self.0.changed().await.expect("the boot lives as long as the agent");
    }
}

struct State {
    config: Option<Arc<Config>>,
    report: Report,
    /// Of the latest attempt, unless the VM is a workspace.
    transcript: Option<Backlog>,
}

impl State {
    fn generation(&self) -> u64 {
        self.config.as_ref().map_or(0, |config| config.generation)
    }

    /// Marks the boot as running, and returns the held config, if that calls for another attempt
    /// now that the one with `last` has ended.
    fn claim_attempt(&mut self, last: Option<&Config>) -> Option<Arc<Config>> {
        let held = self.config.clone()?;
        let due = match (&self.report, last) {
            (Report::Running { .. }, _) => false,
            (Report::Done, Some(last)) => (&held.vm, &held.boot) != (&last.vm, &last.boot),
            (Report::Failed(_), Some(last)) => held.generation > last.generation,
            (Report::Unconfigured, _) | (_, None) => true,
        };
        due.then(|| {
            self.report = Report::Running { step: attempt::FIRST_STAGE.to_owned() };
            let is_golden = held.purpose != Purpose::Workspace;
            self.transcript = is_golden.then(|| Backlog::new(TRANSCRIPT_BYTES));
            held
        })
    }
}

impl Boot {
    pub fn new(reaper: Reaper) -> Self {
        let state = watch::Sender::new(State {
            config: None,
            report: Report::Unconfigured,
            transcript: None,
        });
        Self { state, reaper, secrets: Mutex::default() }
    }

    pub fn generation(&self) -> u64 {
        self.state.borrow().generation()
    }

    pub fn config(&self) -> Option<Arc<Config>> {
        self.state.borrow().config.clone()
    }

    /// The config, and whether the boot is done.
    pub fn progress(&self) -> (Option<Arc<Config>>, bool) {
        let state = self.state.borrow();
        (state.config.clone(), state.report == Report::Done)
    }

    pub fn provenance(&self) -> anyhow::Result<Provenance> {
        let (config, is_done) = self.progress();
        let is_trial = config.is_some_and(|it| matches!(it.purpose, Purpose::Trial { .. }));
        anyhow::ensure!(is_trial && is_done, "this VM has passed no trial");
        seal::provenance()
    }

    pub fn transcript(&self) -> Option<Backlog> {
        self.state.borrow().transcript.clone()
    }

    pub fn changes(&self) -> Changes {
        Changes(self.state.subscribe())
    }

    pub fn configure(self: &Arc<Self>, config: Config) -> Result<(), Stale> {
        let due = self.update(|state| {
            if config.generation <= state.generation() {
                return Err(Stale { offered: config.generation, held: state.generation() });
            }
            let last = state.config.replace(Arc::new(config));
            Ok(state.claim_attempt(last.as_deref()))
        })?;
        if let Some(config) = due {
            // A boot waits on disks and processes, so it gets a thread of its own.
            let boot = self.clone();
            tokio::task::spawn_blocking(move || boot.run(config));
        }
        Ok(())
    }

    /// Waits a little for a running boot to end.
    pub async fn report(&self) -> Report {
        let mut changes = self.state.subscribe();
        let ended = changes.wait_for(|state| !matches!(state.report, Report::Running { .. }));
        tokio::time::timeout(LINGER, ended).await.ok();
        self.state.borrow().report.clone()
    }

    fn run(&self, first: Arc<Config>) {
        let mut secrets = self.secrets.lock();
        let announce = |step: &str| {
            self.update(|state| state.report = Report::Running { step: step.to_owned() });
        };
        let mut due = Some(first);
        while let Some(config) = due {
            secrets.learn(&config);
            let transcript = self.transcript();
            let attempt = Attempt {
                config: &config,
                secrets: &secrets,
                reaper: &self.reaper,
                transcript: transcript.as_ref(),
                announce: &announce,
            };
            let report = attempt.run().map_or_else(Report::Failed, |()| Report::Done);
            transcript.inspect(|it| it.end(i32::from(report != Report::Done)));
            // In one update, so that nobody takes this outcome for that of a newer config.
            due = self.update(|state| {
                state.report = report;
                state.claim_attempt(Some(&config))
            });
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.state.send_modify(|state| result = Some(change(state)));
        result.expect("the change has been made")
    }
}
