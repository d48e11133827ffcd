//! The proxy that publishes every port of every sandbox, as `PORT-ID.localhost`.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hyper::service::Service;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use sandyard_sim::VmState;
use tokio::io::copy_bidirectional;

use super::error::{ApiError, Result};
use super::gate::header;
use super::record;
use crate::cloud::Cloud;
use crate::guest::{Agent, Guest, agent_api};
use crate::table::Sim;

/// Every guest has it, in a network of its own.
pub const GUEST_ADDRESS: Ipv4Addr = Ipv4Addr::new(169, 254, 0, 21);

const ENVD_PORT: u16 = 49983;

#[derive(Clone)]
pub struct Target {
    pub sandbox: String,
    port: u16,
}

/// From the host's name, or else from the headers that stand in for it.
pub fn target(headers: &HeaderMap) -> Option<Target> {
    let named =
        header(headers, "host").split_once(".localhost").and_then(|it| it.0.split_once('-'));
    let (port, sandbox) =
        named.unwrap_or((header(headers, "e2b-sandbox-port"), header(headers, "e2b-sandbox-id")));
    Some(Target { sandbox: sandbox.to_owned(), port: port.parse().ok()? })
}

pub async fn route(State(cloud): Sim, request: Request, next: Next) -> Response {
    let Some(target) = target(request.headers()).filter(|it| it.port != ENVD_PORT) else {
        return next.run(request).await;
    };
    let answer = forward(cloud, &target, request).await;
    answer.ok_or_else(|| ApiError::unreachable(&target.sandbox)).into_response()
}

impl Target {
    /// The session and its guest. Only a pause with memory is ended by a request.
    pub async fn reach(&self, cloud: &'static Cloud) -> Result<(String, Arc<Guest>)> {
        let reached = async {
            let (id, spec, state) = {
                let fleet = cloud.lock();
                let vm = record::find(&fleet, &self.sandbox)?;
                (vm.id.clone(), vm.spec.clone(), vm.session().state)
            };
            if spec.wakes_on_traffic && state == VmState::Paused && cloud.resume(&id).await? {
                cloud.lock().lease(&id, spec.timeout)?;
            }
            let session = cloud.lock().vm(&id)?.session().id.clone();
            let (guest, _) = cloud.enter(record::TEAM, &session).await?;
            Result::Ok((session, guest))
        };
        reached.await.map_err(|_| ApiError::unreachable(&self.sandbox))
    }
}

async fn forward(cloud: &'static Cloud, target: &Target, mut request: Request) -> Option<Response> {
    static PRETENCE: LazyLock<TowerToHyperService<Router>> =
        LazyLock::new(|| TowerToHyperService::new(agent_api().with_state(InRequest)));
    let link = match &*target.reach(cloud).await.ok()?.1 {
        Guest::Real(jail) => {
            jail.arrive(SocketAddrV4::new(GUEST_ADDRESS, target.port)).await.ok()?
        }
        Guest::Light(pretence) => {
            request.extensions_mut().insert(pretence.agent(target.port)?);
            return PRETENCE.call(request).await.ok();
        }
    };
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(link)).await.ok()?;
    tokio::spawn(connection.with_upgrades());
    let outside = hyper::upgrade::on(&mut request);
    let mut response = sender.send_request(request).await.ok()?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let inside = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            let (outside, inside) = tokio::try_join!(outside, inside).ok()?;
            copy_bidirectional(&mut TokioIo::new(outside), &mut TokioIo::new(inside)).await.ok()
        });
    }
    Some(response.map(Body::new))
}

/// A state that finds the agent among a request's extensions.
#[derive(Clone)]
struct InRequest;

impl FromRequestParts<InRequest> for Agent {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &InRequest) -> Result<Self> {
        parts.extensions.remove().ok_or(ApiError::of(StatusCode::BAD_GATEWAY))
    }
}
