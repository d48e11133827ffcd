//! One region's share of a revision: build, pass the barrier, prove a trial fork, delete the trial.

use jiff::Timestamp;
use parking_lot::Mutex;
use sandyard_api::conditions::Verdict;
use sandyard_api::golden::{Disk, Provenance, RevisionPhase as Phase};
use sandyard_api::record::{Standing, VmRecord};
use sandyard_api::{GoldenImage, Reason};
use sandyard_providers::{Role, Size};

use super::target::{self, Target};
use super::{fork_source, promotion, provenance};
use crate::bootstrap::BootSpec;
use crate::context::Context;
use crate::machine::{Activity, Aim, Blueprint, Driver, Identity, Notice, Outcome, Subject};
use crate::provider;

pub const SETTLED: Outcome = Outcome::Settled { until: None };

/// What all the disks of a revision have in common.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub cx: &'a Context,
    pub golden: &'a GoldenImage,
    pub target: Option<&'a Target>,
    pub number: u32,
    pub phase: Phase,
    pub started_at: Timestamp,
    pub promoted_from: Option<&'a str>,
    pub tainted: bool,
}

pub struct Advanced {
    pub outcome: Outcome,
    pub doing: Activity,
    pub provenance: Option<Provenance>,
}

/// How far it has come, in a revision that is under way.
pub fn phase(disk: &Disk) -> Phase {
    match (&disk.builder.barrier, &disk.builder.snapshot, disk.verified_at, &disk.trial) {
        (None, ..) => Phase::Building,
        (_, None, ..) => Phase::Snapshotting,
        (.., Some(_), None) => Phase::Ready,
        _ => Phase::Verifying,
    }
}

pub async fn advance(job: Job<'_>, disk: &mut Disk) -> Advanced {
    let mut run = Run { job, disk, doing: Mutex::default(), provenance: None };
    let outcome = match (job.phase, phase(run.disk), job.target) {
        (Phase::Ready, ..) => run.drive(Role::Golden, Aim::Seal, None).await,
        (Phase::Failed, ..) if job.tainted => run.destroy_evidence().await,
        (Phase::Failed, ..) => run.drive_both(Aim::Stop).await,
        (Phase::Deleting, ..) => run.drive_both(Aim::Gone).await,
        // Without a target there is no telling whether the spec's steps are still this revision's.
        (.., None) | (_, Phase::Ready, _) => SETTLED,
        (Phase::Verifying, _, Some(target)) => run.verify(target).await,
        // A pass lasts as long as its slowest call, so an early fork would hold the other regions up.
        (_, Phase::Verifying, _) => SETTLED,
        (.., Some(target)) => run.build(target).await,
    };
    Advanced { outcome, doing: run.doing.into_inner(), provenance: run.provenance }
}

struct Run<'a> {
    job: Job<'a>,
    disk: &'a mut Disk,
    doing: Mutex<Activity>,
    provenance: Option<Provenance>,
}

impl Run<'_> {
    async fn build(&mut self, target: &Target) -> Outcome {
        let Job { cx, golden, started_at, promoted_from, .. } = self.job;
        let awaits_copy = promoted_from.filter(|_| self.disk.builder.id.is_none());
        let blueprint = match awaits_copy {
            Some(source) => match promotion::copy(cx, golden, target, source, started_at) {
                Ok(blueprint) => blueprint,
                Err(outcome) => return outcome,
            },
            None => Blueprint { region: self.disk.region.clone(), ..target.blueprint.clone() },
        };
        let outcome = self.drive(Role::Golden, Aim::Seal, Some(blueprint)).await;
        if outcome != SETTLED {
            return outcome;
        }
        let VmRecord { provider, account, .. } = self.disk.builder.clone();
        self.disk.trial.get_or_insert(VmRecord { provider, account, ..VmRecord::default() });
        self.commit(Activity::Creating)
    }

    async fn verify(&mut self, target: &Target) -> Outcome {
        // Made just as a workspace would be.
        let blueprint = fork_source(&self.disk.builder).map(|source| Blueprint {
            source,
            size: Size::default(),
            region: None,
            lease: target.blueprint.lease,
            recipe: None,
        });
        let verified = self.disk.verified_at.is_some();
        let aim = if verified { Aim::Gone } else { Aim::Prove };
        match self.drive(Role::Trial, aim, blueprint).await {
            SETTLED if verified => self.disk.trial = None,
            SETTLED => self.disk.verified_at = Some(self.job.cx.now()),
            unfinished => return unfinished,
        }
        self.commit(Activity::Deleting)
    }

    async fn destroy_evidence(&mut self) -> Outcome {
        let VmRecord { provider, account, .. } = self.disk.builder.clone();
        if !self.disk.builder.is_binding() && self.disk.trial.is_none() {
            return SETTLED;
        }
        let outcome = self.drive_both(Aim::Gone).await;
        if outcome == SETTLED {
            self.disk.builder = VmRecord { provider, account, ..VmRecord::default() };
            self.disk.trial = None;
        }
        outcome
    }

    fn commit(&self, next: Activity) -> Outcome {
        *self.doing.lock() = next;
        Outcome::Commit
    }

    /// The trial goes first, since it rests on the builder's snapshot. A VM that is already lost
    /// needs neither stopping nor deleting.
    async fn drive_both(&mut self, aim: Aim) -> Outcome {
        for role in [Role::Trial, Role::Golden] {
            match self.drive(role, aim, None).await {
                SETTLED | Outcome::Failed(_) => {}
                unfinished => return unfinished,
            }
        }
        SETTLED
    }

    async fn drive(&mut self, role: Role, aim: Aim, blueprint: Option<Blueprint>) -> Outcome {
        let Job { cx, golden, number, started_at, .. } = self.job;
        let Disk { region, builder, trial, .. } = &mut *self.disk;
        let identity =
            Identity { region: region.as_deref(), ..Identity::new(golden, role, number) };
        let image = builder.image.clone();
        let source = promotion::source(cx, golden);
        let its_environment = promotion::environment_of(cx, source.as_deref());
        let (boot, record) = match (role, trial) {
            (Role::Trial, None) => return SETTLED,
            (Role::Trial, Some(trial)) => {
                // Today's checks may need what an older revision never had. Its seal has to do.
                let is_history = builder.standing == Some(Standing::TakenBack)
                    && super::revisions(golden).any(|later| later.number > number);
                let checks = if is_history { &[][..] } else { &golden.spec.checks };
                (
                    Ok(BootSpec::of_trial(golden, builder.id.clone().unwrap_or_default(), checks)),
                    trial,
                )
            }
            _ if golden.spec.source.build.is_some() => {
                (Ok(BootSpec::of_builder(golden, None)), builder)
            }
            _ => (promotion::boot(golden, source.as_deref(), its_environment.as_deref()), builder),
        };
        let account = match provider::reach(cx, record, &identity.owner()) {
            Ok((_, account)) => account,
            Err(verdict) => return verdict.into(),
        };
        let id = record.id.clone().unwrap_or_else(|| identity.vm_name());
        let subject = Subject {
            aim,
            on_demand: None,
            sleep: Default::default(),
            identity,
            listed: account.inventory.find(&identity.owner(), &id),
            blueprint: blueprint.ok_or_else(|| {
                Verdict::new(Reason::GoldenImageNotReady, "Waiting for the builder")
            }),
            boot,
            wanted_since: started_at,
            time_limit: Some(target::timeout(golden)),
        };
        let (outcome, notices) =
            Driver::new(cx, &account, subject, record, &self.doing).run().await;
        for notice in notices {
            if let Notice::Provenance(told) = notice {
                self.provenance = Some(provenance::from_trial(told, image.clone()));
            }
        }
        outcome
    }
}
