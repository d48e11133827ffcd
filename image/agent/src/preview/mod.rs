//! Previews: each service's port, served to browsers on a port of its own.

mod access;
mod headers;
mod page;
mod proxy;
mod socket;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::Method;
use axum::response::Response;
use sandyard_protocol::launch::PREVIEW_PORTS;
use sandyard_protocol::services::PREVIEW_LINK;
use tokio::net::TcpListener;

use self::access::Doorman;
use self::page::Page;
use self::proxy::Proxy;
use crate::activity::Tracker;
use crate::api::Gate;
use crate::server;
use crate::services::Services;

/// Nothing below it reaches the app, so not even a mistyped link shows it a token.
const RESERVED_PATH: &str = "/.sandyard/";

/// `None` stands for a port that something else has taken. The agent is of use without it.
pub struct Listeners(Vec<Option<TcpListener>>);

impl Listeners {
    /// On the API's interface. If the system picks the API's port, it picks these too.
    pub async fn bind(api: SocketAddr) -> Self {
        let mut listeners = Vec::new();
        for port in PREVIEW_PORTS {
            let address = SocketAddr::new(api.ip(), if api.port() == 0 { 0 } else { port });
            listeners.push(server::bind(address).await.ok());
        }
        Self(listeners)
    }

    pub fn ports(&self) -> Vec<Option<u16>> {
        self.0.iter().map(|listener| Some(listener.as_ref()?.local_addr().ok()?.port())).collect()
    }

    pub fn serve(self, gate: &Arc<Gate>, services: &Arc<Services>, activity: &Tracker) {
        let proxy = Proxy::new();
        for (slot, listener) in self.0.into_iter().enumerate() {
            let Some(listener) = listener else { continue };
            let preview = Arc::new(Preview {
                slot,
                doorman: Doorman::new(gate.clone()),
                services: services.clone(),
                activity: activity.clone(),
                proxy: proxy.clone(),
            });
            let answer = async move |request| preview.answer(request).await;
            tokio::spawn(server::accept(listener, Router::new().fallback(answer)));
        }
    }
}

struct Preview {
    /// Which of the services with a port it shows.
    slot: usize,
    doorman: Doorman,
    services: Arc<Services>,
    activity: Tracker,
    proxy: Proxy,
}

impl Preview {
    async fn answer(&self, mut request: Request) -> Result<Response, Page> {
        let Some((service, port)) = self.services.previewed(self.slot) else {
            return Err(if self.services.are_known() { Page::NotFound } else { Page::Booting });
        };
        match request.uri().path() {
            PREVIEW_LINK => return self.doorman.trade(request.uri(), &service),
            path if path.starts_with(RESERVED_PATH) => return Err(Page::NotFound),
            _ if request.method() == Method::CONNECT => return Err(Page::NotFound),
            _ => {}
        }
        let hold = match self.doorman.admit(&request, &service.name) {
            Ok(()) => Some(self.activity.hold()),
            Err(_) if service.public => None,
            Err(refusal) => return Err(refusal),
        };
        if self.services.is_preview_port(port) {
            return Err(Page::Loop(service));
        }
        self.doorman.confiscate(request.headers_mut());
        self.proxy.forward(request, port, hold).await.map_err(|error| {
            if error.is_connect() { Page::Starting(service) } else { Page::Broken(service) }
        })
    }
}
