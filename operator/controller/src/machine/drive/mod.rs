//! Takes the steps that `decide` chooses.

mod find;
mod note;

use std::time::Duration;

use parking_lot::Mutex;
use sandyard_api::conditions::Verdict;
use sandyard_api::record::{Route, Standing, VmRecord, VmState};
use sandyard_protocol::boot::{Config, Provenance};
use sandyard_protocol::client::{self, AgentClient};
use sandyard_protocol::launch::PORT;
use sandyard_providers::{Error, ErrorKind, Sleep, Snapshots, Source, Vm};

use super::decide::{Effect, Goal, Look, Read, Seen, Step, decide, unless_overdue, wanted_config};
use super::{Activity, Fault, LEASE, Outcome, Subject, explain, route};
use crate::bootstrap::Resolved;
use crate::context::Context;
use crate::inventory::Account;
use crate::metrics::during;

/// In place of a fingerprint, for rules that may be anything.
const UNKNOWN_NETWORK: &str = "unknown";

/// Something that happened on the way, and that a person should know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    TakenBack,
    StoppedAtVendor,
    /// It is restarted, to be rid of an address that is not on record.
    LockedOut,
    /// What a trial says of its golden.
    Provenance(Provenance),
}

pub struct Driver<'a> {
    cx: &'a Context,
    account: &'a Account,
    subject: Subject<'a>,
    record: &'a mut VmRecord,
    /// Where the owner can see, during a slow call, what it is for.
    doing: &'a Mutex<Activity>,
    goal: Goal,
    seen: Seen,
    resolved: Option<Resolved>,
    taken: Vec<Effect>,
    notices: Vec<Notice>,
}

/// A step either lets the run go on, or ends it.
type Taken<T = ()> = Result<T, Outcome>;

impl<'a> Driver<'a> {
    pub fn new(
        cx: &'a Context,
        account: &'a Account,
        mut subject: Subject<'a>,
        record: &'a mut VmRecord,
        doing: &'a Mutex<Activity>,
    ) -> Self {
        let (vendor, provider) =
            (account.vendor.capabilities(), cx.providers.named(&account.provider));
        let boot = || subject.boot.as_ref().map_err(Verdict::clone);
        let goal = Goal {
            aim: subject.aim,
            on_demand: subject.on_demand,
            sleep: vendor.nearest_sleep(subject.sleep),
            vendor,
            accepts_expiry: provider.is_some_and(|it| it.spec.accept_forced_expiry == Some(true)),
            config: boot().and_then(|boot| boot.fingerprints(cx)),
            network: boot().map(|boot| boot.network_fingerprint(cx)),
            time_limit: subject.time_limit,
            snapshot_timeout: cx.options.snapshot_timeout,
            wanted_since: subject.wanted_since,
            operator_started: cx.started,
        };
        let twin = (!vendor.unique_names).then(|| find::twin(account, &subject.identity, record));
        let seen = Seen { listed: subject.listed.take(), twin: twin.flatten(), ..Seen::default() };
        record.provider.clone_from(&account.provider);
        record.account.clone_from(&account.id);
        Self {
            cx,
            account,
            subject,
            record,
            doing,
            goal,
            seen,
            resolved: None,
            taken: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// Takes steps until one has to be waited for.
    pub async fn run(mut self) -> (Outcome, Vec<Notice>) {
        let in_service = self.account.in_service.read().await;
        if !*in_service {
            return (crate::provider::removed(&self.account.provider).into(), self.notices);
        }
        loop {
            let taken = match decide(&self.goal, self.record, &self.seen, self.cx.now()) {
                // Boxed, so that a pass over a settled VM does not pay for their size.
                Step::Read(read) => Box::pin(self.read(read)).await,
                Step::Act(effect) => Box::pin(during(effect.into(), self.act(effect))).await,
                Step::Booted => {
                    self.note_booted();
                    Ok(())
                }
                Step::RaiseBarrier(barrier) => {
                    self.note_barrier(barrier);
                    *self.doing.lock() = Activity::Snapshotting;
                    Err(Outcome::Commit)
                }
                Step::Sealed(snapshot) => {
                    self.record.snapshot = Some(snapshot);
                    Ok(())
                }
                Step::End(outcome) => Err(outcome),
            };
            if let Err(outcome) = taken {
                let outcome = unless_overdue(
                    &self.goal,
                    self.record,
                    outcome,
                    &self.doing.lock(),
                    self.cx.now(),
                );
                if let Outcome::Failed(_) = outcome {
                    // Idleness counts from the end of the boot, however that went.
                    self.record.active_at.get_or_insert(self.cx.now());
                }
                return (outcome, self.notices);
            }
        }
    }

    async fn read(&mut self, read: Read) -> Taken {
        match read {
            Read::Vm => return self.observe().await,
            Read::Origin => {
                self.seen.origin = self.check(self.snapshots()?.origin(self.vm()).await)?.into()
            }
            Read::Snapshot => {
                *self.doing.lock() = Activity::Snapshotting;
                self.seen.snapshot = self.check(self.snapshots()?.current(self.vm()).await)?.into();
            }
            Read::Agent => {
                let trust = self.cx.agents.trust(self.subject.identity.uid).fingerprint();
                let health =
                    self.agent()?.health().await.ok().filter(|health| health.trust == trust);
                self.record.state =
                    Some(if health.is_some() { VmState::Running } else { VmState::Starting });
                // It has just been started, so what is broken is the way to it.
                if health.is_none()
                    && self.record.route.is_some()
                    && self.taken.contains(&Effect::StartAgent)
                    && !self.taken.contains(&Effect::OpenRoute)
                {
                    self.record.url = None;
                }
                self.seen.agent = health.into();
            }
            Read::Report => {
                let token = self.cx.agents.admin_token(self.subject.identity.uid);
                self.note_report(self.agent()?.report(&token).await?);
            }
            Read::Activity => {
                let token = self.cx.agents.admin_token(self.subject.identity.uid);
                self.note_idle(Duration::from_millis(
                    self.agent()?.activity(&token).await?.idle_ms,
                ));
            }
            Read::Provenance => {
                let token = self.cx.agents.admin_token(self.subject.identity.uid);
                let provenance = self.agent()?.provenance(&token).await?;
                self.notices.push(Notice::Provenance(provenance));
                self.seen.provenance_read = true;
            }
            Read::Gate => self.seen.gate_is_shut = Some(self.agent()?.gate_is_shut().await?),
        }
        Ok(())
    }

    async fn act(&mut self, effect: Effect) -> Taken {
        let activity = match effect {
            Effect::Create => Activity::Creating,
            Effect::Start => Activity::Starting,
            Effect::Stop if self.record.barrier.is_some() => Activity::Snapshotting,
            Effect::Stop | Effect::Pause => Activity::Stopping,
            Effect::Delete => Activity::Deleting,
            Effect::DeleteTwin => Activity::Observing,
            Effect::OpenRoute => Activity::OpeningRoute,
            Effect::Renew => Activity::Renewing,
            Effect::SetNetwork => Activity::SettingNetwork,
            Effect::StartAgent | Effect::Configure => Activity::StartingAgent,
        };
        // If it is asked for twice, the first has yet to show.
        if self.taken.contains(&effect) {
            return Err(Outcome::Waiting(activity));
        }
        self.taken.push(effect);
        *self.doing.lock() = activity;
        match effect {
            Effect::Create => self.create().await,
            Effect::Start => self.start().await,
            Effect::Stop | Effect::Pause => {
                let (vendor, until_traffic) =
                    (&self.account.vendor, self.goal.sleep == Sleep::PauseUntilTraffic);
                let sent = match effect {
                    Effect::Pause => vendor.pause(self.vm(), until_traffic).await,
                    _ => vendor.stop(self.vm()).await,
                };
                let is_busy = sent.as_ref().is_err_and(|it| it.kind == ErrorKind::StateChanged);
                if sent.is_ok() || is_busy {
                    self.record.state = Some(VmState::Stopping);
                }
                self.check(sent)?;
                self.observe().await
            }
            Effect::Delete => {
                let id = match &self.seen.vm {
                    Look::Found(vm) => vm.id.clone(),
                    _ => self.vm_id(),
                };
                self.check(self.account.vendor.delete(&id).await)?;
                self.seen.delete_sent = true;
                self.observe().await
            }
            Effect::DeleteTwin => self.delete_twin().await,
            Effect::OpenRoute => self.open_route().await,
            Effect::Renew => self.renew().await,
            Effect::SetNetwork => self.set_network().await,
            Effect::StartAgent => self.start_agent().await,
            Effect::Configure => self.configure().await,
        }
    }

    async fn create(&mut self) -> Taken {
        let blueprint = self.subject.blueprint.clone()?;
        let network = self.resolve().await?.network.clone();
        let launch =
            self.subject.identity.launch(self.account, &blueprint, network, self.subject.sleep)?;
        // Whatever was known was about a VM that is gone, and that never held work.
        let VmRecord { provider, account, unanswered_create, .. } = std::mem::take(self.record);
        *self.record = VmRecord { provider, account, unanswered_create, ..VmRecord::default() };
        match self.account.vendor.create(&launch).await {
            Ok(vm) => {
                // It has finished the one that went unanswered, which so can land no more.
                if matches!(self.seen.vm, Look::Found(_)) {
                    self.record.unanswered_create = None;
                }
                self.claim(&vm, Standing::Fresh);
                self.note_network();
                self.note_new_boot(vm);
                Ok(())
            }
            Err(mut error) => {
                if let (ErrorKind::ImageNotFound, Source::Image(Some(image))) =
                    (error.kind, &launch.source)
                {
                    error.message = format!("there is no image {image} ({error})");
                }
                // Where a create takes several calls, a later one may find the VM not yet ready.
                if let ErrorKind::Ambiguous | ErrorKind::StateChanged = error.kind {
                    self.record.unanswered_create = Some(self.cx.now());
                }
                match error.kind {
                    ErrorKind::NameTaken => self.observe().await,
                    ErrorKind::Unsupported => Err(self.fault(&error)),
                    _ => self.check(Err(error)),
                }
            }
        }
    }

    async fn start(&mut self) -> Taken {
        // First, so that it never runs under old rules, and each time, in case they were tampered with.
        if !self.resolve().await?.network.is_open() || self.record.network.is_some() {
            match self.set_network().await {
                // This vendor takes rules only while it runs. They are set before its agent is started.
                Err(Outcome::Waiting(_)) => {}
                set => set?,
            }
        }
        let vm = match self.account.vendor.start(self.vm()).await {
            // An empty VM that does not fit in the account is cleared away, and made again later.
            Err(error) if error.kind == ErrorKind::Quota && self.is_fresh() => {
                return Err(self.fault(&error));
            }
            started => self.check(started)?,
        };
        self.note_new_boot(vm);
        // Its agent may have slept through.
        if self.goal.vendor.pause {
            self.seen.agent = Look::NotYet;
        }
        Ok(())
    }

    async fn open_route(&mut self) -> Taken {
        let (mut vm, old) = (self.vm().clone(), self.record.route.as_ref().map(|route| &*route.id));
        match self.account.vendor.open_route(&vm, PORT, old).await {
            Err(error) if error.kind == ErrorKind::RouteTaken => {
                (self.record.url, self.record.state) = (None, Some(VmState::Starting));
                self.record.locked_out_since.get_or_insert(self.cx.now());
                if !route::needs_restart(self.record, self.cx.now()) {
                    return self.check(Err(error));
                }
                self.record.restart.clone_from(&vm.boot);
                self.notices.push(Notice::LockedOut);
                Err(Outcome::Commit)
            }
            opened => {
                let route = self.check(opened)?;
                self.record.route =
                    Some(Box::new(Route { id: route.id, expires_at: route.expires }));
                (self.record.url, self.record.locked_out_since) = (Some(route.url), None);
                if self.taken.contains(&Effect::StartAgent) {
                    self.seen.agent = Look::NotYet;
                }
                super::complete(&mut vm, self.record, &self.goal.vendor);
                self.seen.vm = Look::Found(vm);
                Ok(())
            }
        }
    }

    async fn set_network(&mut self) -> Taken {
        let network = match self.resolve().await {
            Ok(resolved) => resolved.network.clone(),
            // Otherwise naming a Secret that is not there would keep a tighter list away.
            Err(_) => self.subject.boot.as_ref().map_err(Verdict::clone)?.fullest_network(),
        };
        self.record.network = Some(UNKNOWN_NETWORK.to_owned());
        self.check(self.account.vendor.set_network(self.vm(), &network).await)?;
        self.note_network();
        Ok(())
    }

    async fn renew(&mut self) -> Taken {
        self.seen.renewal_tried = true;
        match self.account.vendor.renew(self.vm(), LEASE).await {
            Err(error) if error.kind == ErrorKind::LeaseCapped => self.seen.lease_is_capped = true,
            renewed => self.note_vm(self.check(renewed)?),
        }
        Ok(())
    }

    async fn start_agent(&mut self) -> Taken {
        let (vendor, vm, audience) = (&*self.account.vendor, self.vm(), self.subject.identity.uid);
        let started = match self.subject.boot.as_ref().map_err(Verdict::clone)?.is_promotion() {
            true => self.cx.agents.start_on_copy(vendor, vm, audience).await,
            false => self.cx.agents.start(vendor, vm, audience).await,
        };
        let output = match started {
            Err(error) if error.kind == ErrorKind::Unsupported => return Err(self.fault(&error)),
            started => self.check(started)?,
        };
        if output.exit_code != 0 {
            return Err(Outcome::Failed(explain::agent_failed(&output)));
        }
        self.seen.agent = Look::NotYet;
        Ok(())
    }

    async fn configure(&mut self) -> Taken {
        let Look::Found(mut health) = self.seen.agent.clone() else {
            unreachable!("only an agent is configured")
        };
        // An agent that has lost its memory may have lost the end of its boot too.
        if self.record.booted && health.generation == 0 {
            (self.record.booted, self.record.since) = (false, Some(self.cx.now()));
        }
        health.generation = health.generation.saturating_add(1);
        // Where the vendor cannot tell a pause from a reboot, a boot is one life of the agent.
        let boot = self.vm().boot.as_ref().filter(|_| self.goal.vendor.boot_ids);
        let (vm, boot) = (self.vm().id.clone(), boot.unwrap_or(&health.boot_id).clone());
        let mut config = Config {
            generation: health.generation,
            vm,
            boot,
            ..self.resolve().await?.config.clone()
        };
        // An edit reaches a VM that exists without being admitted anew.
        let ports = config.services.iter().filter_map(|service| service.port);
        self.check(self.goal.vendor.admit_ports(ports))?;
        if let Some(checkout) = &mut config.checkout {
            checkout.only_if_empty = self.goal.vendor.keeps_only_workspace && !self.is_fresh();
        }
        let token = self.cx.agents.admin_token(self.subject.identity.uid);
        self.note_report(self.agent()?.configure(&token, &config).await?);
        self.record.config = wanted_config(&self.goal, self.record).cloned();
        self.seen.agent = Look::Found(health);
        Ok(())
    }

    /// Called before a VM is created or started too, so that none runs up a bill while it cannot boot.
    async fn resolve(&mut self) -> Taken<&Resolved> {
        self.goal.config.as_ref().map_err(Verdict::clone)?;
        let resolved = match self.resolved.take() {
            Some(resolved) => resolved,
            None => self.subject.boot.as_ref().map_err(Verdict::clone)?.resolve(self.cx).await?,
        };
        Ok(self.resolved.insert(resolved))
    }

    fn is_fresh(&self) -> bool {
        self.record.standing == Some(Standing::Fresh)
    }

    fn vm(&self) -> &Vm {
        let Look::Found(vm) = &self.seen.vm else {
            unreachable!("this step is chosen only for a VM that was seen")
        };
        vm
    }

    fn agent(&self) -> Taken<AgentClient<'_>> {
        let url = self.vm().url().ok_or(Outcome::Waiting(Activity::Starting))?;
        Ok(self.cx.agents.client(url)?)
    }

    fn snapshots(&self) -> Taken<&'a dyn Snapshots> {
        let lacking = || self.fault(&Error::new(ErrorKind::Unsupported, "it has no snapshots"));
        self.account.vendor.snapshots().ok_or_else(lacking)
    }

    /// Sorts a vendor's error into those that condemn the VM and those that do not.
    fn check<T>(&self, result: sandyard_providers::Result<T>) -> Taken<T> {
        result.map_err(|error| {
            let verdict = || explain::vendor_trouble(&self.account.provider, &error);
            match error.kind {
                ErrorKind::StateChanged => Outcome::Waiting(self.doing.lock().clone()),
                ErrorKind::Throttled { retry_after } => {
                    Outcome::Throttled { verdict: verdict(), retry_after }
                }
                ErrorKind::ImageNotFound
                | ErrorKind::SnapshotNotFound
                | ErrorKind::SnapshotFailed
                | ErrorKind::Unresumable
                | ErrorKind::ProgramNotFound => self.fault(&error),
                _ => Outcome::Hindered(verdict()),
            }
        })
    }

    fn fault(&self, error: &Error) -> Outcome {
        Outcome::Failed(Fault {
            verdict: explain::vendor_trouble(&self.account.provider, error),
            step: None,
            output: None,
        })
    }
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        Self::Hindered(verdict)
    }
}

impl From<client::Error> for Outcome {
    fn from(error: client::Error) -> Self {
        Self::Hindered(explain::agent_trouble(&error))
    }
}
