//! What the trials say of a revision, as status keeps it.

use sandyard_api::Reason;
use sandyard_api::golden::{Provenance, Timing};
use sandyard_protocol::boot;

use crate::machine::{Fault, clause};

/// A guest can say anything, so neither the number of its words nor their length is taken on trust.
const MAX_ITEMS: usize = 100;

pub fn from_trial(told: boot::Provenance, image: Option<String>) -> Provenance {
    let timings = |told: Vec<boot::Timing>| {
        let timing = |boot::Timing { name, millis }| Timing {
            name: clause(&name).to_owned(),
            millis: millis.min(i32::MAX as u64) as u32,
        };
        told.into_iter().take(MAX_ITEMS).map(timing).collect()
    };
    Provenance {
        image,
        commit: told.commit.map(|commit| clause(&commit).to_owned()),
        steps: timings(told.steps),
        checks: timings(told.checks),
        dropped: told.dropped.iter().take(MAX_ITEMS).map(|path| clause(path).to_owned()).collect(),
    }
}

/// Adds one region's. A push while they were starting must not give one revision two meanings.
pub fn merge(known: &mut Option<Provenance>, region: Provenance) -> Result<(), Fault> {
    let Some(known) = known else {
        *known = Some(region);
        return Ok(());
    };
    if (&known.commit, &known.image) != (&region.commit, &region.image) {
        let message =
            "The branch or the image changed while the regions were starting, so they differ.";
        return Err(Fault::new(Reason::Interrupted, message));
    }
    let steps = known.steps.iter_mut().zip(region.steps);
    for (known, timing) in steps.chain(known.checks.iter_mut().zip(region.checks)) {
        known.millis = known.millis.max(timing.millis);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn region(commit: &str, millis: u32) -> Provenance {
        let steps = vec![Timing { name: "deps".into(), millis }];
        Provenance { commit: Some(commit.into()), steps, ..Provenance::default() }
    }

    #[test]
    fn the_slowest_region_counts_and_all_must_have_one_commit() {
        let mut known = None;
        for millis in [5, 9, 7] {
            merge(&mut known, region("a", millis)).unwrap();
        }
        assert_eq!(known, Some(region("a", 9)));
        assert!(merge(&mut known, region("b", 1)).is_err());
    }
}
