//! When to try again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use sandyard_api::Reason;
use sandyard_api::record::Failure;

use crate::machine::Fault;

/// The wait after `failures` in a row: `first`, doubling up to about `longest`, with jitter.
pub fn delay(failures: u32, first: Duration, longest: Duration) -> Duration {
    // Jitter adds up to as much again.
    let delays =
        ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest / 2).with_jitter();
    delays.without_max_times().build().nth(failures.clamp(1, 32) as usize - 1).unwrap_or(longest)
}

/// The record of a fault that is not tried again by itself.
pub fn failure(fault: Fault, inputs: String) -> Failure {
    let Fault { verdict, step, output } = fault;
    let reason = verdict.reason.to_string();
    Failure { reason, message: verdict.message, step, output, count: 1, retry_at: None, inputs }
}

/// The record of a fault that is tried again later. It lives in status, so that a costly retry
/// stays slow across restarts.
pub fn failure_to_retry(
    fault: Fault,
    inputs: String,
    previous: Option<&Failure>,
    now: Timestamp,
) -> Failure {
    let count = 1 + previous
        .filter(|previous| previous.inputs == inputs)
        .map_or(0, |previous| previous.count);
    let wait = match fault.verdict.reason {
        // Asking again costs one call and no VM, and the cure may come with no event in the cluster.
        Reason::ImageNotFound
        | Reason::SnapshotNotFound
        | Reason::QuotaExceeded
        | Reason::Unsupported
        | Reason::VmLost => delay(count, Duration::from_secs(3), Duration::from_mins(5)),
        _ => delay(count, Duration::from_mins(1), Duration::from_hours(6)),
    };
    Failure { count, retry_at: Some(now + wait), ..failure(fault, inputs) }
}

/// When a failure stops holding back another attempt, if it still does.
pub fn held_until(failure: &Failure, inputs: &str, now: Timestamp) -> Option<Timestamp> {
    failure.retry_at.filter(|retry_at| *retry_at > now && failure.inputs == inputs)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn fail(inputs: &str, previous: Option<&Failure>) -> Failure {
        failure_to_retry(Fault::new(Reason::StepFailed, ""), inputs.into(), previous, NOW)
    }

    #[test]
    fn repeated_failures_wait_longer_up_to_a_limit() {
        let mut failure = fail("a", None);
        assert!((60..=120).contains(&failure.retry_at.unwrap().as_second()));
        for _ in 0..40 {
            failure = fail("a", Some(&failure));
        }
        assert_eq!(failure.count, 41);
        assert!((3 * 3600..=6 * 3600).contains(&failure.retry_at.unwrap().as_second()));
    }

    #[test]
    fn new_inputs_skip_the_wait_and_start_the_count_again() {
        let failure = fail("a", Some(&fail("a", None)));
        assert!(held_until(&failure, "a", NOW).is_some());
        assert_eq!(held_until(&failure, "a", NOW + Duration::from_hours(1)), None);
        assert_eq!(held_until(&failure, "b", NOW), None);
        assert_eq!(fail("b", Some(&failure)).count, 1);
    }
}
