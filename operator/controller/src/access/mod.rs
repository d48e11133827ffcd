//! The AccessRequest controller: admit, wait for the Workspace if need be, mint, and later remove.

mod admit;
mod answer;
mod policy;

use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, Client};
use sandyard_api::access::DEFAULT_TTL;
use sandyard_api::conditions::{Summarized, Summary, Verdict};
use sandyard_api::{AccessRequest, Health, Reason, Workspace};

pub use self::policy::checked_promotion;
use crate::cluster::{Kind, Next, Pass, Stored};
use crate::context::Context;

/// How long a request that has not been granted is kept.
const PATIENCE: Duration = Duration::from_mins(10);

/// What a Workspace's admitted requests ask of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    /// Someone is waiting for it to wake.
    pub waiting: bool,
    /// When someone last asked for it to be awake.
    pub latest: Option<Timestamp>,
}

pub fn demand(cx: &Context, workspace: &Workspace) -> Demand {
    let is_for_it = |request: &AccessRequest| {
        let admitted_to =
            request.status.as_ref().and_then(|status| status.workspace_uid.as_deref());
        admitted_to == Some(workspace.uid_str()) && request.spec.wake == Some(true)
    };
    let mut demand = Demand::default();
    for request in cx.access_requests.filter(is_for_it) {
        let health = health(&request);
        if health != Some(Health::Stalled) {
            demand.waiting |= health != Some(Health::Ready);
            demand.latest = demand.latest.max(Some(request.created()));
        }
    }
    demand
}

fn health(request: &AccessRequest) -> Option<Health> {
    request.summary().and_then(Summary::reason).map(Reason::health)
}

pub fn is_open(request: &AccessRequest) -> bool {
    !matches!(health(request), Some(Health::Ready | Health::Stalled))
}

fn expiry(request: &AccessRequest) -> Timestamp {
    request
        .status
        .as_ref()
        .and_then(|status| status.expires_at)
        .unwrap_or(request.created() + PATIENCE)
}

impl Kind for AccessRequest {
    fn api(&self, client: Client) -> Api<Self> {
        Api::namespaced(client, self.ns())
    }

    async fn reconcile(pass: &mut Pass<Self>) -> kube::Result<Next> {
        let (cx, request) = (pass.cx.clone(), pass.object.clone());
        if cx.now() >= expiry(&request) {
            return pass.delete().await.map(|()| Next::OnChange);
        }
        if !is_open(&request) {
            return Ok(Next::At(expiry(&request)));
        }

        let mut status = request.status.clone().unwrap_or_default();
        let ttl = request.spec.ttl.as_ref().map_or(DEFAULT_TTL, |ttl| ttl.get());
        let answer = async {
            let Some(wanted) = &request.spec.workspace_ref else {
                let golden = admit::to_golden(&cx, &request).await?;
                return answer::for_golden(&cx, &request, &golden, ttl);
            };
            let workspace = admit::to_workspace(&cx, &request, wanted).await?;
            status.workspace_uid = Some(workspace.uid_str().to_owned());
            answer::answer(&cx, &request, &workspace, ttl).await
        };
        let verdict = match pass.turn.yield_if_slow(answer).await {
            Ok(answer) => {
                (status.url, status.running) = (answer.url, answer.running);
                (status.sealed, status.expires_at) = (Some(answer.sealed), Some(answer.expires_at));
                let message = match answer.running {
                    Some(false) => "Granted, but the Workspace is asleep",
                    _ => "Granted",
                };
                Verdict::new(Reason::Granted, message)
            }
            Err(verdict) => verdict,
        };
        status.summary = status.summary.next(request.generation(), &verdict, None, cx.now());
        pass.write_status(&status).await?;
        // A change to the Workspace brings an open request back sooner.
        Ok(if is_open(&pass.object) {
            Next::BackOff(Duration::from_secs(10))
        } else {
            Next::At(expiry(&pass.object))
        })
    }
}
