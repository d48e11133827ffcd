//! Public addresses of a VM's ports. They last as long as the VM.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use sandyard_sim::VmState;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{Cloud, Result};
use crate::guest::{Agent, Guest, Host, agent_api};
use crate::server::accept;

/// In light mode a route is a path under this, on the simulator's own port.
const LIGHT_PREFIX: &str = "/_route";

/// What the vendor's edge answers when nothing listens behind it.
const NOT_LISTENING: StatusCode = StatusCode::BAD_GATEWAY;

pub struct Route {
    pub port: u16,
    pub url: String,
    _listener: Option<AbortOnDropHandle<()>>,
}

impl Cloud {
    pub(super) fn open_route(&'static self, vm: &str, port: u16) -> Result<Route> {
        if let Host::Light = self.host {
            let url = format!("{}{LIGHT_PREFIX}/{vm}/{port}", self.origin);
            return Ok(Route { port, url, _listener: None });
        }
        let (listener, url) = listen().context("cannot open a route")?;
        let vm: Arc<str> = vm.into();
        let listener = tokio::spawn(async move {
            // Its connections end with it.
            let mut relays = JoinSet::new();
            loop {
                relays.spawn(self.relay(accept(&listener).await, vm.clone(), port));
                while relays.try_join_next().is_some() {}
            }
        });
        Ok(Route { port, url, _listener: Some(AbortOnDropHandle::new(listener)) })
    }

    async fn relay(
        &'static self,
        mut client: TcpStream,
        vm: Arc<str>,
        port: u16,
    ) -> io::Result<()> {
        let inside = match self.behind(&vm, port).await.as_deref() {
            Ok(Guest::Real(jail)) => jail.connect(port).await.map_err(|_| NOT_LISTENING),
            Ok(Guest::Light(_)) => Err(NOT_LISTENING),
            Err(&status) => Err(status),
        };
        match inside {
            Ok(mut inside) => {
                tokio::io::copy_bidirectional(&mut client, &mut inside).await.map(drop)
            }
            Err(status) => turn_away(client, status).await,
        }
    }

    /// The guest that a route leads to, or else what the edge answers.
    pub async fn behind(
        &'static self,
        id: &str,
        port: u16,
    ) -> std::result::Result<Arc<Guest>, StatusCode> {
        let spec = self.lock().vm(id).map(|vm| vm.spec.clone()).ok();
        let spec = spec.filter(|spec| spec.ports.contains(&port)).ok_or(StatusCode::NOT_FOUND)?;
        if spec.private_ports.contains(&port) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        if spec.wakes_on_traffic {
            self.thaw(id).await.map_err(|_| StatusCode::NOT_FOUND)?;
        }
        let guest = {
            let mut fleet = self.lock();
            let vm = fleet.vm(id).ok().filter(|vm| vm.session().state == VmState::Running);
            let guest = vm.ok_or(StatusCode::GONE)?.boot.guest.clone();
            if spec.traffic_is_use {
                fleet.lease(id, spec.timeout).map_err(|_| StatusCode::NOT_FOUND)?;
            }
            guest
        };
        guest.started().await.map_err(|_| NOT_LISTENING)
    }
}

fn listen() -> io::Result<(TcpListener, String)> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((TcpListener::from_std(listener)?, url))
}

async fn turn_away(mut client: TcpStream, status: StatusCode) -> io::Result<()> {
    // An HTTP client takes an answer that precedes its request for a broken connection.
    client.read_u8().await?;
    let answer = format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
    client.write_all(answer.as_bytes()).await?;
    client.shutdown().await?;
    // Closing with the request unread would reset the connection and lose the answer.
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}

/// Where the routes of light mode lead.
pub fn light_routes(cloud: &'static Cloud) -> Router {
    Router::new().nest(&format!("{LIGHT_PREFIX}/{{vm}}/{{port}}"), agent_api()).with_state(cloud)
}

impl FromRequestParts<&'static Cloud> for Agent {
    type Rejection = StatusCode;

    async fn from_request_parts(
        parts: &mut Parts,
        cloud: &&'static Cloud,
    ) -> std::result::Result<Self, StatusCode> {
        let route = Path::<(String, u16)>::from_request_parts(parts, cloud).await;
        let Path((vm, port)) = route.map_err(|_| StatusCode::NOT_FOUND)?;
        match &*cloud.behind(&vm, port).await? {
            Guest::Light(pretence) => pretence.agent(port).ok_or(NOT_LISTENING),
            Guest::Real(_) => Err(StatusCode::NOT_FOUND),
        }
    }
}
