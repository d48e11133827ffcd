//! Whose time it was that passed while a Workspace started.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::cluster::Next;

/// Time spent backing off from trouble, or waiting for another object, is nobody's.
#[derive(Default)]
pub struct Stopwatch {
    pub(super) operator: Duration,
    pub(super) vendor: Duration,
    polling_since: Option<Instant>,
}

impl Stopwatch {
    /// `pass` begins when it was queued. `away` is the part of it spent on the vendor and the VM.
    pub fn add_pass(&mut self, pass: Range<Instant>, away: Duration, next: Next) {
        let polling = self.polling_since.map(|since| pass.start - since);
        self.vendor += polling.unwrap_or_default() + away;
        self.operator += (pass.end - pass.start).saturating_sub(away);
        self.polling_since = matches!(next, Next::Poll(_)).then_some(pass.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_between_polls_is_the_vendors_and_a_back_off_is_nobodys() {
        let (zero, seconds) = (Instant::now(), Duration::from_secs);
        let mut stopwatch = Stopwatch::default();
        for (start, end, away, next) in [
            (0, 1, 0, Next::BackOff(seconds(60))),
            (50, 60, 8, Next::Poll(seconds(20))),
            (80, 84, 1, Next::OnChange),
        ] {
            stopwatch.add_pass(zero + seconds(start)..zero + seconds(end), seconds(away), next);
        }
        assert_eq!((stopwatch.operator, stopwatch.vendor), (seconds(6), seconds(29)));
    }
}
