//! Work that outlasts the call that began it, and that later calls join rather than repeat.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{ErrorKind, Result};

/// How long a call waits, so that quick work needs no second one.
const LINGER: Duration = Duration::from_secs(2);

/// Long enough for all who poll to learn of a failure before one of them starts the work again.
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(30);

type Outcome<T> = watch::Receiver<Option<Result<T>>>;

#[derive(Default)]
pub struct Jobs<T>(Arc<Mutex<HashMap<String, Outcome<T>>>>);

impl<T: Clone + Send + Sync + 'static> Jobs<T> {
    /// Starts `work` unless it is under way for this key. `None` if it has not ended yet.
    pub async fn join(
        &self,
        key: &str,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<Option<T>> {
        let mut outcome =
            self.0.lock().entry(key.to_owned()).or_insert_with(|| self.spawn(key, work)).clone();
        match tokio::time::timeout(LINGER, outcome.wait_for(Option::is_some)).await {
            Ok(Ok(ended)) => ended.clone().transpose(),
            _ => Ok(None),
        }
    }

    fn spawn(
        &self,
        key: &str,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Outcome<T> {
        let (publish, outcome) = watch::channel(None);
        let (jobs, key) = (self.0.clone(), key.to_owned());
        tokio::spawn(async move {
            let ended = work.await;
            let refused = ended.as_ref().is_err_and(|error| {
                matches!(error.kind, ErrorKind::ImageNotFound | ErrorKind::SnapshotFailed)
            });
            publish.send_replace(Some(ended));
            if refused {
                tokio::time::sleep(FAILURE_KEPT_FOR).await;
            }
            jobs.lock().remove(&key);
        });
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[tokio::test]
    async fn slow_work_is_joined_and_its_failure_told_to_all() {
        let jobs = Jobs::default();
        let (end, ended) = tokio::sync::oneshot::channel();
        assert_eq!(jobs.join("a", async { ended.await.unwrap() }).await, Ok(None));
        for round in 0..2 {
            assert_eq!(jobs.join("b", async move { Ok(round) }).await, Ok(Some(round)));
        }
        let refusal = Err(Error::new(ErrorKind::ImageNotFound, "no"));
        end.send(refusal.clone()).unwrap();
        for _ in 0..2 {
            assert_eq!(jobs.join("a", async { Ok(2) }).await, refusal.clone().map(Some));
        }
    }
}
