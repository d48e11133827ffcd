//! Keeps a process from acting once another may have taken its place.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Every request to a vendor passes this. It is open until a program gives it a deadline.
pub static FENCE: Fence = Fence::new();

pub struct Fence {
    /// A deadline rather than a flag, so that it shuts even in a process that was frozen.
    shuts_at: Mutex<Option<Instant>>,
    opened: Notify,
}

impl Fence {
    const fn new() -> Self {
        Self { shuts_at: Mutex::new(None), opened: Notify::const_new() }
    }

    pub fn open_until(&self, deadline: Instant) {
        *self.shuts_at.lock() = Some(deadline);
        self.opened.notify_waiters();
    }

    pub fn shut(&self) {
        *self.shuts_at.lock() = Some(Instant::now());
    }

    pub fn is_open(&self) -> bool {
        self.shuts_at.lock().is_none_or(|deadline| Instant::now() < deadline)
    }

    /// Lets `work` go on only while the fence is open. That is checked each time it wakes, so a
    /// request that was waiting for its connection is held back too.
    pub async fn guard<T>(&self, mut work: impl Future<Output = T> + Unpin) -> T {
        loop {
            let opened = self.opened.notified();
            let while_open = poll_fn(|cx| match self.is_open() {
                true => pin!(&mut work).poll(cx).map(Some),
                false => Poll::Ready(None),
            });
            match while_open.await {
                Some(output) => return output,
                None => opened.await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[test]
    fn work_that_has_begun_stands_still_past_the_deadline() {
        let (fence, (connected, connecting)) = (Fence::new(), oneshot::channel());
        let mut guarded = pin!(fence.guard(connecting));
        assert_eq!(guarded.as_mut().now_or_never(), None);

        fence.open_until(Instant::now());
        connected.send("sent").unwrap();
        assert_eq!(guarded.as_mut().now_or_never(), None);

        fence.open_until(Instant::now() + Duration::from_hours(1));
        assert_eq!(guarded.now_or_never(), Some(Ok("sent")));
    }
}
