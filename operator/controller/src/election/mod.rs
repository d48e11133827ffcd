//! One leader among the replicas. Every write to the Lease is conditional on its version, and every
//! span of time is read from this process's own monotonic clock, never from the Lease.

mod identity;

use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use sandyard_providers::FENCE;
use tokio::time::sleep;

use self::identity::Identity;
use crate::cluster::{describe, within};

pub const LEASE: &str = "sandyard";

/// How often a standby looks, which is most of the time that a handover takes.
const POLL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Election {
    leases: Api<Lease>,
    identity: Identity,
    duration: Duration,
}

/// A version of the Lease, and when its holder must have stopped unless it has written another.
struct Sighting {
    version: Option<String>,
    expires: Instant,
}

impl Election {
    pub fn new(client: Client, namespace: &str, duration: Duration) -> anyhow::Result<Self> {
        FENCE.shut();
        let identity = Identity::new().context("cannot stand for election")?;
        Ok(Self { leases: Api::namespaced(client, namespace), identity, duration })
    }

    /// Returns once this process leads. `stand_by` is called whenever another is seen to.
    pub async fn win(&self, mut stand_by: impl FnMut()) {
        let (mut sighting, mut trouble) = (None, Trouble::default());
        loop {
            match trouble.note("take", within(TIMEOUT, self.bid(&mut sighting)).await) {
                Some(true) => return,
                Some(false) => stand_by(),
                None => {}
            }
            sleep(POLL).await;
        }
    }

    /// Returns once the Lease is known to be lost. While it only cannot be renewed, the fence shuts
    /// by itself, and opens again if nobody has taken over by the time that the API server is back.
    pub async fn hold(&self) -> anyhow::Error {
        let mut trouble = Trouble::default();
        loop {
            match trouble.note("renew", within(TIMEOUT, self.renew()).await) {
                Some(true) => sleep(self.duration / 5).await,
                Some(false) => break,
                None => sleep(POLL).await,
            }
        }
        FENCE.shut();
        anyhow!("lost the lease to another replica")
    }

    /// Stops acting, and then spares a standby the wait.
    pub async fn resign(&self) {
        FENCE.shut();
        let release = async {
            while let Some(mut lease) = self.read().await?.filter(|lease| self.holds(lease)) {
                lease.spec.get_or_insert_default().holder_identity = None;
                match self.write(&lease).await {
                    // A renewal was still on its way.
                    Err(error) if is_conflict(&error) => {}
                    written => return written.inspect(|()| tracing::info!("gave up the lease")),
                }
            }
            Ok(())
        };
        Trouble::default().note("give up", within(TIMEOUT, release).await);
    }

    async fn bid(&self, last: &mut Option<Sighting>) -> kube::Result<bool> {
        let lease = self.read().await?;
        let is_free = match &lease {
            // If it was deleted, its holder may not know yet.
            None => last.is_none(),
            Some(lease) => holder(lease)
                .is_none_or(|holder| self.holds(lease) || self.identity.has_outlived(holder)),
        };
        let version = lease.as_ref().and_then(ResourceExt::resource_version);
        last.take_if(|last| last.version != version);
        let term = lease.as_ref().and_then(term).unwrap_or(self.duration);
        let sighting = last.get_or_insert(Sighting { version, expires: Instant::now() + term });
        let may_take = is_free || sighting.expires <= Instant::now();
        if may_take {
            self.take(lease).await?;
        }
        Ok(may_take)
    }

    async fn renew(&self) -> kube::Result<bool> {
        let lease = self.read().await?;
        let is_ours = lease.as_ref().map_or_else(|| FENCE.is_open(), |lease| self.holds(lease));
        if is_ours {
            self.take(lease).await?;
        }
        Ok(is_ours)
    }

    async fn take(&self, lease: Option<Lease>) -> kube::Result<()> {
        let mut lease = lease.unwrap_or_default();
        let (is_new_term, now) = (!self.holds(&lease), Some(MicroTime(Timestamp::now())));
        lease.metadata.name = Some(LEASE.to_owned());
        let spec = lease.spec.get_or_insert_default();
        if is_new_term {
            spec.holder_identity = Some(self.identity.name.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count + 1));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        // Others count from when they see the write. The last third is for requests under way.
        let deadline = Instant::now() + self.duration * 2 / 3;
        self.write(&lease).await?;
        FENCE.open_until(deadline);
        Ok(())
    }

    async fn read(&self) -> kube::Result<Option<Lease>> {
        self.leases.get_opt(LEASE).await
    }

    async fn write(&self, lease: &Lease) -> kube::Result<()> {
        match lease.metadata.resource_version {
            Some(_) => self.leases.replace(LEASE, &PostParams::default(), lease).await.map(drop),
            None => self.leases.create(&PostParams::default(), lease).await.map(drop),
        }
    }

    fn holds(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.identity.name)
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

fn term(lease: &Lease) -> Option<Duration> {
    Some(Duration::from_secs(lease.spec.as_ref()?.lease_duration_seconds?.try_into().ok()?))
}

fn is_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 409)
}

/// The last error, so that one that repeats is logged once.
#[derive(Default)]
struct Trouble(Option<String>);

impl Trouble {
    fn note<T>(&mut self, verb: &str, result: kube::Result<T>) -> Option<T> {
        let error = result.as_ref().err().filter(|error| !is_conflict(error)).map(describe);
        if error.is_some() && error != self.0 {
            tracing::warn!(error, "cannot {verb} the lease");
        }
        self.0 = error;
        result.ok()
    }
}
