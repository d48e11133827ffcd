//! One revision's life: build, pass the barrier, prove a trial fork, delete the trial, publish.

use parking_lot::Mutex;
use sandyard_api::conditions::Verdict;
use sandyard_api::golden::{Revision, RevisionPhase as Phase};
use sandyard_api::record::VmRecord;
use sandyard_api::{GoldenImage, Reason};
use sandyard_providers::{Role, Size};

use super::fork_source;
use super::target::{self, Target};
use crate::bootstrap::BootSpec;
use crate::cluster::Stored;
use crate::context::Context;
use crate::machine::{Activity, Aim, Blueprint, Driver, Identity, Outcome, Subject};
use crate::provider;

const SETTLED: Outcome = Outcome::Settled { until: None };

pub struct Progress {
    pub number: u32,
    pub outcome: Outcome,
    pub doing: Activity,
    /// Nothing more can be done to delete it.
    pub is_gone: bool,
}

struct Run<'a> {
    cx: &'a Context,
    golden: &'a GoldenImage,
    target: Option<&'a Target>,
    revision: &'a mut Revision,
    doing: Mutex<Activity>,
}

pub async fn advance(
    cx: &Context,
    golden: &GoldenImage,
    target: Option<&Target>,
    revision: &mut Revision,
) -> Progress {
    let (number, phase) = (revision.number, revision.phase);
    let mut run = Run { cx, golden, target, revision, doing: Mutex::default() };
    let outcome = match phase {
        // Without a target there is no telling whether the spec's steps are still this revision's.
        _ if phase.is_under_way() && target.is_none() => SETTLED,
        Phase::Building | Phase::Snapshotting => run.build().await,
        Phase::Verifying => run.verify().await,
        Phase::Ready => run.drive(Role::Golden, Aim::Seal).await,
        Phase::Failed => run.drive_both(Aim::Stop).await,
        Phase::Deleting => run.drive_both(Aim::Gone).await,
    };
    let is_unreachable =
        outcome.hindrance().is_some_and(|verdict| verdict.reason == Reason::ProviderRemoved);
    let is_gone = phase == Phase::Deleting
        && (outcome == SETTLED || (is_unreachable && golden.is_deleting()));
    if let Outcome::Failed(_) = outcome {
        run.revision.phase = Phase::Failed;
    }
    Progress {
        number,
        outcome: if is_unreachable { SETTLED } else { outcome },
        doing: run.doing.into_inner(),
        is_gone,
    }
}

impl Run<'_> {
    async fn build(&mut self) -> Outcome {
        let outcome = self.drive(Role::Golden, Aim::Seal).await;
        let VmRecord { provider, account, barrier, .. } = &self.revision.builder;
        if outcome == SETTLED {
            self.revision.phase = Phase::Verifying;
            let trial = VmRecord {
                provider: provider.clone(),
                account: account.clone(),
                ..VmRecord::default()
            };
            self.revision.trial.get_or_insert(trial);
            return self.commit(Activity::Creating);
        }
        if barrier.is_some() {
            self.revision.phase = Phase::Snapshotting;
        }
        outcome
    }

    async fn verify(&mut self) -> Outcome {
        let verified = self.revision.verified_at.is_some();
        match self.drive(Role::Trial, if verified { Aim::Gone } else { Aim::Prove }).await {
            SETTLED if verified => {
                (self.revision.trial, self.revision.phase) = (None, Phase::Ready)
            }
            SETTLED => self.revision.verified_at = Some(self.cx.now()),
            unfinished => return unfinished,
        }
        self.commit(Activity::Deleting)
    }

    fn commit(&self, next: Activity) -> Outcome {
        *self.doing.lock() = next;
        Outcome::Commit
    }

    /// The trial goes first, since it rests on the builder's snapshot. A VM that is already lost
    /// needs neither stopping nor deleting.
    async fn drive_both(&mut self, aim: Aim) -> Outcome {
        for role in [Role::Trial, Role::Golden] {
            match self.drive(role, aim).await {
                SETTLED | Outcome::Failed(_) => {}
                unfinished => return unfinished,
            }
        }
        SETTLED
    }

    async fn drive(&mut self, role: Role, aim: Aim) -> Outcome {
        let Revision { number, started_at, builder, trial, .. } = &mut *self.revision;
        let identity = Identity::new(self.golden, role, *number);
        let blueprint = blueprint(self.target, role, builder);
        let (boot, record) = match (role, trial) {
            (Role::Trial, None) => return SETTLED,
            (Role::Trial, Some(trial)) => {
                (BootSpec::of_trial(self.golden, builder.id.clone().unwrap_or_default()), trial)
            }
            _ => (BootSpec::of_build(self.golden), builder),
        };
        let account = match provider::reach(self.cx, record, &identity.owner()) {
            Ok((_, account)) => account,
            Err(verdict) => return verdict.into(),
        };
        let id = record.id.clone().unwrap_or_else(|| identity.vm_name());
        let subject = Subject {
            aim,
            on_demand: None,
            identity,
            listed: account.inventory.find(&identity.owner(), &id),
            blueprint,
            boot: Ok(boot),
            wanted_since: *started_at,
            time_limit: Some(target::timeout(self.golden)),
        };
        Driver::new(self.cx, &account, subject, record, &self.doing).run().await.0
    }
}

fn blueprint(
    target: Option<&Target>,
    role: Role,
    builder: &VmRecord,
) -> Result<Blueprint, Verdict> {
    let not_yet = || Verdict::new(Reason::GoldenImageNotReady, "Waiting for the builder");
    let build = &target.ok_or_else(not_yet)?.blueprint;
    Ok(match role {
        // Made just as a workspace would be.
        Role::Trial => {
            let source = fork_source(builder).ok_or_else(not_yet)?;
            Blueprint { source, size: Size::default(), lease: build.lease, recipe: None }
        }
        _ => build.clone(),
    })
}
