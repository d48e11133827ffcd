//! An HTTP server that can hang up on a request, which axum's own cannot.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::response::{IntoResponse, Response};
use futures::TryFutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// The kernel lowers this to its own limit.
const BACKLOG: u32 = 65_535;

/// In place of an answer, the connection is closed.
#[derive(Clone)]
pub struct HangUp;

impl IntoResponse for HangUp {
    fn into_response(self) -> Response {
        axum::Extension(self).into_response()
    }
}

/// Ready for thousands of clients at once.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Outlasts passing failures, such as running out of descriptors.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                // Failing means that the peer has left, which the first read will tell.
                let _ = stream.set_nodelay(true);
                return stream;
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

pub async fn serve(listener: TcpListener, app: Router) {
    // Given its state, a router builds its routes once and not for each request.
    let app = TowerToHyperService::new(app.with_state(()));
    loop {
        let stream = TokioIo::new(accept(&listener).await);
        let app = app.clone();
        let service = service_fn(move |request| {
            app.call(request).map_err(io::Error::other).and_then(async |response: Response| {
                match response.extensions().get::<HangUp>() {
                    Some(HangUp) => Err(io::ErrorKind::ConnectionAborted.into()),
                    None => Ok(response),
                }
            })
        });
        tokio::spawn(http1::Builder::new().serve_connection(stream, service).with_upgrades());
    }
}
