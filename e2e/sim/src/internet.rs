//! All that guests can reach by name: one HTTPS server on loopback, which a test starts.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::tls;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Internet {
    /// No other name resolves in a guest.
    pub names: Vec<String>,
    /// The port of 127.0.0.1 that serves them all.
    pub port: u16,
    /// What to trust it by, as PEM.
    pub certificate: String,
}

/// A request's headers, by their names in lower case.
pub type Headers = BTreeMap<String, String>;

type Log = Arc<Mutex<Vec<Headers>>>;

/// Answers every request with an empty 200, so that no key finds its way back into a guest.
pub struct MockInternet {
    pub internet: Internet,
    log: Log,
    _server: AbortOnDropHandle<()>,
}

impl MockInternet {
    pub async fn start(names: &[&str]) -> Result<Self> {
        let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
        let identity = rcgen::generate_simple_self_signed(names.clone())?;
        let acceptor = tls::acceptor(&identity.cert, &identity.signing_key)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (port, log) = (listener.local_addr()?.port(), Log::default());
        let shared = log.clone();
        let server = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(answer(client, acceptor.clone(), shared.clone()));
            }
        });
        let internet = Internet { names, port, certificate: identity.cert.pem() };
        Ok(Self { internet, log, _server: AbortOnDropHandle::new(server) })
    }

    /// The requests that have arrived since this was last asked.
    pub fn take_requests(&self) -> Vec<Headers> {
        std::mem::take(&mut self.log.lock())
    }
}

async fn answer(client: TcpStream, acceptor: TlsAcceptor, log: Log) -> Result<()> {
    let service = service_fn(|request: Request<Incoming>| {
        let headers = request.headers().iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        log.lock().push(headers.collect());
        async { Ok::<_, Infallible>(Response::new(String::new())) }
    });
    let client = TokioIo::new(acceptor.accept(client).await?);
    Ok(http1::Builder::new().serve_connection(client, service).await?)
}
