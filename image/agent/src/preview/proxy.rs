//! Passes requests to an app and its answers back, both as streams.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use axum::http::uri::{PathAndQuery, Scheme};
use axum::http::{StatusCode, Uri, Version};
use axum::response::Response;
use futures::future::BoxFuture;
use http_body_util::BodyExt;
use hyper::upgrade;
use hyper_util::client::legacy::{Client, Error};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tower::util::{ServiceFn, service_fn};

use super::{headers, socket};
use crate::activity::Hold;
use crate::loopback;

/// Below the five seconds after which Node closes a connection, perhaps just as a request sets out.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

type Connect = fn(Uri) -> BoxFuture<'static, io::Result<TokioIo<TcpStream>>>;

/// Clones share their connections.
#[derive(Clone)]
pub struct Proxy(Client<ServiceFn<Connect>, Body>);

impl Proxy {
    pub fn new() -> Self {
        let connect: Connect = |uri| {
            let port = uri.port_u16().unwrap_or_default();
            Box::pin(async move { loopback::connect(port).await.map(TokioIo::new) })
        };
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_idle_timeout(IDLE_TIMEOUT).pool_timer(TokioTimer::new());
        Self(builder.build(service_fn(connect)))
    }

    /// The `hold` lasts as long as the answer's body, or the WebSocket.
    pub async fn forward(
        &self,
        mut request: Request,
        port: u16,
        hold: Option<Hold>,
    ) -> Result<Response, Error> {
        let browser = headers::is_websocket(request.headers()).then(|| upgrade::on(&mut request));
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
        let peer = peer.expect("the server notes each peer").ip();
        headers::for_the_app(request.headers_mut(), port, peer);
        *request.uri_mut() = on_localhost(request.uri(), port);
        *request.version_mut() = Version::HTTP_11;

        let mut response = self.0.request(request).await?;
        headers::for_the_browser(response.headers_mut(), port);
        // Or an app that speaks HTTP/1.0 would cost the browser its connection each time.
        *response.version_mut() = Version::HTTP_11;
        if let (Some(browser), StatusCode::SWITCHING_PROTOCOLS) = (browser, response.status()) {
            let app = upgrade::on(&mut response);
            tokio::spawn(async move {
                if let Ok((browser, app)) = tokio::try_join!(browser, app) {
                    socket::relay(TokioIo::new(browser), TokioIo::new(app)).await.ok();
                }
                drop(hold);
            });
            return Ok(response.map(|_| Body::empty()));
        }
        let keeps_the_hold = move |error: hyper::Error| {
            let _ = &hold;
            error
        };
        Ok(response.map(|body| Body::new(body.map_err(keeps_the_hold))))
    }
}

/// Whatever host the request names is ignored.
fn on_localhost(uri: &Uri, port: u16) -> Uri {
    let path = uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
    let builder = Uri::builder().scheme(Scheme::HTTP).authority(format!("localhost:{port}"));
    builder.path_and_query(path).build().expect("each part is valid")
}
