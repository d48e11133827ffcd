//! Moves a revision's regions along side by side. It is as far as the last of them.

use std::time::Duration;

use sandyard_api::golden::{Revision, RevisionPhase as Phase};
use sandyard_api::{GoldenImage, Reason};

use super::disk::{self, Advanced, Job, SETTLED};
use super::provenance;
use super::target::Target;
use crate::cluster::{Next, Stored};
use crate::context::Context;
use crate::machine::{Activity, Outcome};

pub struct Progress {
    pub number: u32,
    /// Of the region that most needs telling about.
    pub outcome: Outcome,
    pub doing: Activity,
    others: Vec<Outcome>,
    /// Nothing more can be done to delete it.
    pub is_gone: bool,
}

impl Progress {
    pub fn next(&self, waited: Duration) -> Next {
        self.others.iter().map(|it| it.next(waited)).fold(self.outcome.next(waited), Next::min)
    }
}

pub async fn advance(
    cx: &Context,
    golden: &GoldenImage,
    target: Option<&Target>,
    revision: &mut Revision,
) -> Progress {
    let Revision { number, phase, started_at, tainted, .. } = *revision;
    let promoted_from = revision.promoted_from.as_deref();
    let job = Job { cx, golden, target, number, phase, started_at, promoted_from, tainted };
    let advances = revision.disks.iter_mut().map(|disk| disk::advance(job, disk));
    let mut regions = futures::future::join_all(advances).await;

    let is_in_several = regions.len() > 1;
    for (advanced, disk) in regions.iter_mut().zip(&revision.disks) {
        let told = advanced.provenance.take();
        if let Some(Err(fault)) = told.map(|told| provenance::merge(&mut revision.provenance, told))
        {
            advanced.outcome = Outcome::Failed(fault);
        }
        if let (Outcome::Failed(fault), Some(region), true) =
            (&mut advanced.outcome, &disk.region, is_in_several)
        {
            fault.verdict.message = format!("In {region}: {}", fault.verdict.message);
        }
    }
    regions.sort_by_key(|region| std::cmp::Reverse(urgency(&region.outcome)));
    let mut regions = regions.into_iter();
    let (outcome, doing) = regions
        .next()
        .map_or((SETTLED, Activity::default()), |Advanced { outcome, doing, .. }| (outcome, doing));

    if let Outcome::Failed(fault) = &outcome {
        let is_unscrubbed = revision.promoted_from.is_some() && phase == Phase::Building;
        revision.tainted = is_unscrubbed
            || matches!(fault.verdict.reason, Reason::SecretOnDisk | Reason::ScrubFailed);
        revision.phase = Phase::Failed;
    } else if phase.is_under_way() {
        revision.phase = revision.disks.iter().map(disk::phase).min().unwrap_or(Phase::Failed);
        revision.published_at = (revision.phase == Phase::Ready).then(|| cx.now());
    }

    if outcome.hindrance().is_some_and(|verdict| verdict.reason == Reason::ProviderRemoved) {
        let is_gone = phase == Phase::Deleting && golden.is_deleting();
        return Progress { number, outcome: SETTLED, doing, others: Vec::new(), is_gone };
    }
    let is_gone = phase == Phase::Deleting && outcome == SETTLED;
    Progress { number, outcome, doing, others: regions.map(|it| it.outcome).collect(), is_gone }
}

fn urgency(outcome: &Outcome) -> u8 {
    match outcome {
        Outcome::Settled { .. } => 0,
        Outcome::Commit => 1,
        Outcome::Waiting(_) => 2,
        Outcome::Hindered(_) | Outcome::Throttled { .. } => 3,
        Outcome::Failed(_) => 4,
    }
}
