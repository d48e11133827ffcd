//! The way by which every request leaves: a bounded number at once, within budget and deadline,
//! past the fence and the meter.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Semaphore};
use tracing::Instrument;
use tracing::field::Empty;

use crate::meter::{Outcome, Reading};
use crate::{Budget, Error, ErrorKind, FENCE, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    Write,
}

impl Effect {
    /// The error for a request that went out and got no clear answer.
    pub fn unanswered(self, message: impl Into<String>) -> Error {
        match self {
            Self::Read => Error::new(ErrorKind::Transient, message),
            Self::Write => Error::new(ErrorKind::Ambiguous, message),
        }
    }
}

/// Each sort of call has a lane of its own, so that a flood of slow ones holds up no quick one.
pub(crate) struct Lane {
    vendor: &'static str,
    timeout: Duration,
    budget: Arc<Budget>,
    slots: Semaphore,
    /// Only the head of each lane queues for the budget, so a scarce one is shared out in turns.
    head: Mutex<()>,
}

impl Lane {
    pub fn new(vendor: &'static str, width: usize, timeout: Duration, budget: Arc<Budget>) -> Self {
        Self { vendor, timeout, budget, slots: Semaphore::new(width), head: Mutex::new(()) }
    }

    /// The request is built, and boxed, only when its turn comes, so waiting takes little memory.
    pub async fn run<T, F>(&self, effect: Effect, request: impl FnOnce() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.run_judged(effect, request, |_| Outcome::Ok).await
    }

    /// For a request whose `Ok` may hold a refusal, which `judge` sorts for the meter.
    pub async fn run_judged<T, F>(
        &self,
        effect: Effect,
        request: impl FnOnce() -> F,
        judge: fn(&T) -> Outcome,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let _slot = self.slots.acquire().await.expect("the semaphore is never closed");
        {
            let _head = self.head.lock().await;
            self.budget.spend().await?;
        }
        FENCE.guard(Box::pin(self.send(effect, async { request().await }, judge))).await
    }

    async fn send<T>(
        &self,
        effect: Effect,
        request: impl Future<Output = Result<T>>,
        judge: fn(&T) -> Outcome,
    ) -> Result<T> {
        let (vendor, began) = (self.vendor, Instant::now());
        let span = tracing::debug_span!("vendor call", vendor, error = Empty);
        let answer = tokio::time::timeout(self.timeout, request).instrument(span.clone()).await;
        let answer = answer.unwrap_or_else(|_| {
            let timeout = humantime::format_duration(self.timeout);
            Err(effect.unanswered(format!("{vendor} did not answer within {timeout}")))
        });
        let outcome = match &answer {
            Ok(answer) => judge(answer),
            Err(Error { kind: ErrorKind::Throttled { .. }, .. }) => Outcome::Throttled,
            Err(_) => Outcome::Error,
        };
        if outcome != Outcome::Ok {
            span.record("error", <&str>::from(outcome));
        }
        let is_write = effect == Effect::Write;
        self.budget.report(Reading { is_write, outcome, took: began.elapsed() });
        answer
    }
}

/// For a later step of a write whose first step has landed, when "nothing changed" would be false.
pub(crate) fn after_write(error: Error) -> Error {
    match error.kind {
        ErrorKind::Transient | ErrorKind::Throttled { .. } => {
            Error { kind: ErrorKind::Ambiguous, ..error }
        }
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::pending;
    use std::num::NonZeroU32;

    use futures::future::join_all;

    use super::*;

    fn lane(width: usize, timeout: Duration, budget: &Arc<Budget>) -> Lane {
        Lane::new("Acme", width, timeout, budget.clone())
    }

    #[tokio::test]
    async fn a_timeout_leaves_only_a_write_in_doubt() {
        let lane = lane(1, Duration::from_millis(5), &Arc::default());
        for (effect, kind) in
            [(Effect::Read, ErrorKind::Transient), (Effect::Write, ErrorKind::Ambiguous)]
        {
            let outcome = lane.run(effect, pending::<Result<()>>).await;
            assert_eq!(outcome, Err(Error::new(kind, "Acme did not answer within 5ms")));
        }
    }

    #[tokio::test]
    async fn no_more_are_in_flight_than_the_lane_is_wide() {
        let lane = lane(8, Duration::from_secs(60), &Arc::default());
        let (in_flight, most) = (Cell::new(0), Cell::new(0));
        let request = || async {
            in_flight.set(in_flight.get() + 1);
            most.set(most.get().max(in_flight.get()));
            tokio::task::yield_now().await;
            in_flight.set(in_flight.get() - 1);
            Ok(())
        };
        let outcomes = join_all((0..1000).map(|_| lane.run(Effect::Write, request))).await;
        assert!(outcomes.iter().all(Result::is_ok));
        assert_eq!(most.get(), 8);
    }

    #[tokio::test]
    async fn a_crowded_lane_leaves_others_their_turn_of_the_budget() {
        let budget = Arc::new(Budget::default());
        budget.set_requests_per_minute(NonZeroU32::new(600));
        let [crowded, quiet] = [(); 2].map(|()| lane(100, Duration::from_secs(60), &budget));
        let sent = Cell::new(0);
        let write = || async {
            sent.set(sent.get() + 1);
            Ok(())
        };
        tokio::select! {
            biased;
            _ = join_all((0..100).map(|_| crowded.run(Effect::Write, write))) => {}
            outcome = quiet.run(Effect::Read, || async { Ok(()) }) => outcome.unwrap(),
        }
        assert!(sent.get() < 50, "the read waited for {} writes", sent.get());
    }
}
