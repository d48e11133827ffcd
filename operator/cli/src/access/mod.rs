//! The way to a Workspace's agent. It keeps a grant, and gets another when that is old or fails.

mod cache;
mod request;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use sandyard_protocol::user::{Error, UserClient};
use tokio::sync::Mutex;

use self::cache::Slot;
pub use self::request::{Ask, Pass, Refused};
use crate::cluster::{Cluster, Outage};
use crate::output::{note, root_cause};

const MAX_PAUSE: Duration = Duration::from_secs(8);

#[derive(Debug, thiserror::Error)]
#[error("Workspace {0} is asleep. Pass --wake, or run `kubectl sandyard wake {0}`.")]
pub struct Asleep(pub String);

pub struct Access {
    cluster: Arc<Cluster>,
    ask: Ask,
    slot: Slot,
    /// Locked while it is renewed, so that connections which arrive together ask once.
    held: Mutex<Option<Arc<Held>>>,
}

struct Held {
    client: UserClient,
    renew_at: SystemTime,
}

impl Held {
    fn new(pass: &Pass) -> Result<Arc<Self>> {
        let url = pass.grant.url.as_deref().unwrap_or_default();
        let client = UserClient::new(url, pass.grant.token.as_str().into())?;
        Ok(Arc::new(Self { client, renew_at: pass.renew_at }))
    }
}

impl Access {
    pub fn new(cluster: &Arc<Cluster>, workspace: &str, scopes: &[&str], wake: bool) -> Self {
        let ask = Ask::new(workspace, scopes, wake);
        let slot = Slot::new(cluster, &ask);
        let held = slot.load().and_then(|pass| Held::new(&pass).ok());
        Self { cluster: cluster.clone(), ask, slot, held: Mutex::new(held) }
    }

    /// Tries the grant in hand, and then a fresh one. `attempt` must be safe to repeat, as opening a
    /// socket is. For anything else there is [`client`](Self::client).
    pub async fn open<T, F>(&self, attempt: impl Fn(UserClient) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let held = self.held.lock().await.clone();
        if let Some(held) = held.as_ref().filter(|held| SystemTime::now() < held.renew_at) {
            match attempt(held.client.clone()).await {
                Err(Error::Unauthorized | Error::Unreachable(_) | Error::Garbled) => {}
                outcome => return outcome.map_err(|error| self.explain(error)),
            }
        }
        attempt(self.replace(held).await?).await.map_err(|error| self.explain(error))
    }

    /// After a lost connection: like [`open`](Self::open), but it outlasts an outage.
    pub async fn reopen<T, F>(&self, attempt: impl Fn(UserClient) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Error>>,
    {
        note(format_args!("Lost the connection to {}. Reconnecting.", self.ask.workspace));
        let mut pause = Duration::from_millis(250);
        loop {
            tokio::time::sleep(pause).await;
            match self.open(&attempt).await {
                Err(error) if error.is::<Outage>() => pause = MAX_PAUSE.min(pause * 2),
                outcome => return outcome,
            }
        }
    }

    /// One that the agent has just accepted.
    pub async fn client(&self) -> Result<UserClient> {
        self.open(|client| async move { client.info().await.map(|_| client) }).await
    }

    /// Puts an error as its cause and its cure.
    pub fn explain(&self, error: Error) -> anyhow::Error {
        let name = &self.ask.workspace;
        let cause = match error {
            Error::Unreachable(_) | Error::Unauthorized | Error::Garbled => root_cause(error),
            other => return anyhow!("{other}"),
        };
        Outage(format!("No connection to {name}: {cause}. See `kubectl sandyard why {name}`."))
            .into()
    }

    async fn replace(&self, spent: Option<Arc<Held>>) -> Result<UserClient> {
        let mut held = self.held.lock().await;
        let is_spent = |held: &Arc<Held>| spent.as_ref().is_some_and(|it| Arc::ptr_eq(it, held));
        if let Some(renewed) = held.as_ref().filter(|held| !is_spent(held)) {
            return Ok(renewed.client.clone());
        }
        let pass = self.ask.send(&self.cluster).await?;
        if !pass.running {
            return Err(Asleep(self.ask.workspace.clone()).into());
        }
        self.slot.store(&pass);
        Ok(held.insert(Held::new(&pass)?).client.clone())
    }
}
