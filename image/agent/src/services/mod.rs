//! Keeps the config's services running. The config alone says which there are.

mod leftovers;
mod supervisor;

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use futures::future::join_all;
use parking_lot::Mutex;
use sandyard_protocol::boot::{Config, Purpose, Service};
use sandyard_protocol::services::ServiceStatus;
use tokio::sync::{mpsc, oneshot};

use self::supervisor::{Record, Supervisor};
use crate::backlog::Backlog;
use crate::boot::Boot;
use crate::process::Reaper;

/// A service's name, and a channel that is closed once it has been restarted.
type Restart = (String, oneshot::Sender<()>);

pub struct Services {
    boot: Arc<Boot>,
    /// `None` for one that could not be bound.
    preview_ports: Vec<Option<u16>>,
    /// By name, so that an edited service keeps its log.
    records: Mutex<HashMap<String, Arc<Record>>>,
    restarts: mpsc::Sender<Restart>,
}

impl Services {
    pub fn start(boot: Arc<Boot>, reaper: Reaper, preview_ports: Vec<Option<u16>>) -> Arc<Self> {
        let (restarts, requested) = mpsc::channel(1);
        let services = Arc::new(Self { boot, preview_ports, records: Mutex::default(), restarts });
        tokio::spawn(services.clone().reconcile(reaper, requested));
        services
    }

    pub fn are_known(&self) -> bool {
        self.boot.config().is_some()
    }

    pub fn statuses(&self) -> Vec<ServiceStatus> {
        let Some(config) = self.boot.config() else { return Vec::new() };
        let mut previews = self.preview_ports.iter();
        let status = |service: &Service| {
            let preview_port = service.port.and_then(|_| *previews.next()?);
            self.record(&service.name).status(service, preview_port)
        };
        wanted(&config).iter().map(status).collect()
    }

    pub fn status(&self, name: &str) -> Option<ServiceStatus> {
        self.statuses().into_iter().find(|service| service.name == name)
    }

    /// The service that the nth preview shows, and its port.
    pub fn previewed(&self, nth: usize) -> Option<(ServiceStatus, u16)> {
        let with_port = |service: ServiceStatus| service.port.map(|port| (service, port));
        self.statuses().into_iter().filter_map(with_port).nth(nth)
    }

    pub fn is_preview_port(&self, port: u16) -> bool {
        self.preview_ports.contains(&Some(port))
    }

    pub fn log(&self, name: &str) -> Option<Backlog> {
        self.status(name).map(|_| self.record(name).log.clone())
    }

    /// Returns once the old processes are gone. It goes ahead even if the caller leaves.
    pub async fn restart(&self, name: &str) {
        let (caller, done) = oneshot::channel();
        self.restarts.send((name.to_owned(), caller)).await.ok();
        done.await.ok();
    }

    fn record(&self, name: &str) -> Arc<Record> {
        self.records.lock().entry(name.to_owned()).or_default().clone()
    }

    /// One task does all starting and stopping, and stops first, so that a port is free by the time
    /// its next owner wants it.
    async fn reconcile(self: Arc<Self>, reaper: Reaper, mut restarts: mpsc::Receiver<Restart>) {
        let mut changes = self.boot.changes();
        let mut running: Vec<Supervisor> = Vec::new();
        let mut is_swept = false;
        loop {
            let (restarted, caller) = tokio::select! {
                () = changes.next() => None,
                restart = restarts.recv() => restart,
            }
            .unzip();
            let (Some(config), is_booted) = self.boot.progress() else { continue };
            let wanted = wanted(&config);

            let stays = |supervisor: &Supervisor| {
                let mut others = wanted.iter().filter(|it| Some(&it.name) != restarted.as_ref());
                others.any(|service| supervisor.runs(service))
            };
            let (staying, outdated): (_, Vec<_>) =
                mem::take(&mut running).into_iter().partition(stays);
            running = staying;
            join_all(outdated.into_iter().map(Supervisor::stop)).await;
            self.records.lock().retain(|name, _| wanted.iter().any(|it| it.name == *name));

            for service in wanted.iter().filter(|_| is_booted) {
                if !mem::replace(&mut is_swept, true) {
                    leftovers::end().await;
                }
                if !running.iter().any(|supervisor| supervisor.runs(service)) {
                    let record = self.record(&service.name);
                    running.push(Supervisor::start(service, record, &self.boot, &reaper));
                }
            }
            drop(caller);
        }
    }
}

fn wanted(config: &Config) -> &[Service] {
    if config.purpose == Purpose::Workspace { &config.services } else { &[] }
}
