//! One request budget for a vendor account, shared by everything that calls it.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::meter::{Meter, Reading};
use crate::{Error, ErrorKind, Result};

/// A pause longer than this is reported to the caller rather than slept through.
const LONGEST_SILENT_PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Budget {
    shared: Arc<Shared>,
    meter: Option<Meter>,
}

#[derive(Default)]
struct Shared {
    limit: Mutex<Option<(NonZeroU32, Arc<DefaultDirectRateLimiter>)>>,
    paused_until: Mutex<Option<Instant>>,
    /// The limiter alone would wake all waiters for each slot and serve them in no order.
    queue: tokio::sync::Mutex<()>,
}

impl Budget {
    /// The same budget, for a caller that wants to hear of its own requests.
    pub fn metered(&self, meter: Meter) -> Arc<Self> {
        Arc::new(Self { shared: self.shared.clone(), meter: Some(meter) })
    }

    pub(crate) fn report(&self, reading: Reading) {
        if let Some(meter) = &self.meter {
            meter(reading);
        }
    }

    pub fn set_requests_per_minute(&self, requests: Option<NonZeroU32>) {
        let mut limit = self.shared.limit.lock();
        if limit.as_ref().map(|(current, _)| *current) != requests {
            *limit =
                requests.map(|requests| (requests, Arc::new(RateLimiter::direct(quota(requests)))));
        }
    }

    pub fn requests_per_minute(&self) -> Option<NonZeroU32> {
        self.shared.limit.lock().as_ref().map(|(requests, _)| *requests)
    }

    /// Waits for a turn to make one request.
    pub(crate) async fn spend(&self) -> Result<()> {
        let _turn = self.shared.queue.lock().await;
        let paused_until = *self.shared.paused_until.lock();
        if let Some(until) = paused_until.filter(|until| *until > Instant::now()) {
            let retry_after = until - Instant::now();
            if retry_after > LONGEST_SILENT_PAUSE {
                return Err(throttled(retry_after));
            }
            tokio::time::sleep_until(until).await;
        }
        let limiter = self.shared.limit.lock().as_ref().map(|(_, limiter)| limiter.clone());
        if let Some(limiter) = limiter {
            limiter.until_ready().await;
        }
        Ok(())
    }

    /// Holds back every request, because the vendor asked. Returns the error for the refused one.
    pub(crate) fn pause(&self, retry_after: Duration) -> Error {
        let mut paused_until = self.shared.paused_until.lock();
        *paused_until = (*paused_until).max(Some(Instant::now() + retry_after));
        throttled(retry_after)
    }
}

fn throttled(retry_after: Duration) -> Error {
    Error::new(ErrorKind::Throttled { retry_after }, "the vendor is rate-limiting this account")
}

/// Allows a second's worth at once, and takes that out of the steady rate so that no minute
/// exceeds the limit.
fn quota(per_minute: NonZeroU32) -> Quota {
    let burst = NonZeroU32::new(per_minute.get() / 60).unwrap_or(NonZeroU32::MIN);
    Quota::per_minute(NonZeroU32::new(per_minute.get() - burst.get()).unwrap_or(NonZeroU32::MIN))
        .allow_burst(burst)
}
