//! Keeps one service running.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use sandyard_protocol::boot::{Config, Service};
use sandyard_protocol::services::{KEPT_LOG_BYTES, ServiceState, ServiceStatus};
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::leftovers::MARK;
use crate::backlog::Backlog;
use crate::boot::Boot;
use crate::process::{CANNOT_RUN, Event, Process, Reaper, Wiring};
use crate::secrets::{Redactor, Secrets};
use crate::variables::Variables;

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(LONGEST_PAUSE)
    .without_max_times();

/// What is known of a service across its runs.
pub struct Record {
    pub log: Backlog,
    history: Mutex<History>,
}

struct History {
    state: ServiceState,
    starts: u32,
    last_exit: Option<String>,
}

impl Default for Record {
    fn default() -> Self {
        let history = History { state: ServiceState::Waiting, starts: 0, last_exit: None };
        Self { log: Backlog::new(KEPT_LOG_BYTES), history: Mutex::new(history) }
    }
}

impl Record {
    pub fn status(&self, service: &Service, preview_port: Option<u16>) -> ServiceStatus {
        let history = self.history.lock();
        ServiceStatus {
            name: service.name.clone(),
            state: history.state,
            restarts: history.starts.saturating_sub(1),
            last_exit: history.last_exit.clone(),
            port: service.port,
            preview_port,
            public: service.public,
        }
    }

    fn note_start(&self) {
        let mut history = self.history.lock();
        history.state = ServiceState::Running;
        history.starts += 1;
    }

    fn note_exit(&self, code: i32, pause: Duration) {
        let exit = format!("exited with status {code}");
        let pause = humantime::format_duration(Duration::from_millis(pause.as_millis() as u64));
        self.log.push(format!("sandyard: {exit}; starting again in {pause}\n").as_bytes());
        let mut history = self.history.lock();
        history.state = ServiceState::BackingOff;
        history.last_exit = Some(exit);
    }
}

impl Drop for Record {
    /// Lets followers go.
    fn drop(&mut self) {
        self.log.end(0);
    }
}

pub struct Supervisor {
    service: Service,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Supervisor {
    pub fn start(
        service: &Service,
        record: Arc<Record>,
        boot: &Arc<Boot>,
        reaper: &Reaper,
    ) -> Self {
        let stop = CancellationToken::new();
        record.note_start();
        let (boot, reaper) = (boot.clone(), reaper.clone());
        let runs = Runs { service: service.clone(), record, boot, reaper, stop: stop.clone() };
        Self { service: service.clone(), stop, task: tokio::spawn(runs.until_stopped()) }
    }

    /// Who may see the preview is nothing to the process.
    pub fn runs(&self, service: &Service) -> bool {
        let Service { name, run, port, public: _ } = &self.service;
        (name, run, port) == (&service.name, &service.run, &service.port)
    }

    /// Returns once the whole group is gone.
    pub async fn stop(self) {
        self.stop.cancel();
        self.task.await.ok();
    }
}

struct Runs {
    service: Service,
    record: Arc<Record>,
    boot: Arc<Boot>,
    reaper: Reaper,
    stop: CancellationToken,
}

impl Runs {
    async fn until_stopped(self) {
        let mut pauses = PAUSES.build();
        loop {
            let began = Instant::now();
            let code = self.once().await;
            if self.stop.is_cancelled() {
                break;
            }
            if began.elapsed() > LONGEST_PAUSE {
                pauses = PAUSES.build();
            }
            let pause = pauses.next().unwrap_or(LONGEST_PAUSE);
            self.record.note_exit(code, pause);
            if self.stop.run_until_cancelled(sleep(pause)).await.is_none() {
                break;
            }
            self.record.note_start();
        }
        self.record.history.lock().state = ServiceState::Waiting;
    }

    /// Runs it with the newest variables, and returns the exit code.
    async fn once(&self) -> i32 {
        let config = self.boot.config().expect("a service comes from a config");
        let mut secrets = Secrets::default();
        secrets.learn(&config);
        let mut redactor = Redactor::new(&secrets);
        let mut process = match self.command(&config) {
            Ok(command) => Process::spawn(&self.reaper, command, Wiring::Merged).0,
            Err(error) => Process::failed(format_args!("{error:#}"), CANNOT_RUN),
        };
        let mut is_stopping = false;
        let code = loop {
            tokio::select! {
                event = process.next() => match event {
                    Event::Stdout(bytes) | Event::Stderr(bytes) => {
                        self.record.log.push(&redactor.push(&bytes));
                    }
                    Event::Exit(code) => break code,
                },
                () = self.stop.cancelled(), if !is_stopping => {
                    is_stopping = true;
                    process.stop();
                }
            }
        };
        self.record.log.push(&redactor.finish());
        // A child that is left would keep the port from the next run.
        if !is_stopping {
            process.stop();
        }
        process.group_gone().await;
        code
    }

    fn command(&self, config: &Config) -> Result<Command> {
        let mut command = Variables::new(&config.env)?.shell(&self.service.run)?;
        command.env(MARK, &self.service.name);
        command.envs(self.service.port.map(|port| ("PORT", port.to_string())));
        Ok(command)
    }
}
