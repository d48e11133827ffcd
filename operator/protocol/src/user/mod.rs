//! A user's side of the agent's API. Each feature adds its methods to [`UserClient`].

mod copy;
mod exec;
mod files;
mod ports;
mod process;

use std::io;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

pub use self::copy::Progress;
pub use self::exec::TaskOutput;
pub use self::process::{Event, Input, Output, Position};
use crate::client::Reach;
use crate::socket::{Role, Socket};
use crate::tasks::OutputQuery;
use crate::{ErrorBody, Info, routes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// Whoever works in a VM can make its port say anything, at any length.
const MAX_ANSWER_BYTES: usize = 128 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is neither HTTPS nor on loopback, so no token may be sent there")]
    Insecure(String),
    /// The VM may be asleep or its URL may have changed. A request may still have taken effect.
    #[error("the agent cannot be reached")]
    Unreachable(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// Nothing was done. A fresh token may help.
    #[error("the agent refused the token: it has expired or lacks the scope")]
    Unauthorized,
    #[error("{message}")]
    Status { status: StatusCode, message: String },
    #[error("what answers at the agent's address is not the agent")]
    Garbled,
    /// On this side, such as a file that cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(error.into())
    }
}

/// Clones share their connections.
#[derive(Clone)]
pub struct UserClient {
    url: String,
    token: SecretString,
    http: reqwest::Client,
}

impl UserClient {
    /// The process must have installed a rustls provider.
    pub fn new(url: &str, token: SecretString) -> Result<Self, Error> {
        let http = Reach::of(url).ok_or_else(|| Error::Insecure(url.to_owned()))?.builder();
        // Only HTTP/1.1 upgrades to a WebSocket. Idle connections go before the agent drops them.
        let http = http.http1_only().pool_idle_timeout(Duration::from_secs(10));
        let http = http.tcp_nodelay(true).connect_timeout(CONNECT_TIMEOUT).build()?;
        Ok(Self { url: url.trim_end_matches('/').to_owned(), token, http })
    }

    pub async fn info(&self) -> Result<Info, Error> {
        json(self.brief(Method::GET, routes::INFO)).await
    }

    /// For a follower, the output ends with the build's or the trial's last stage.
    pub async fn build_log(&self, query: OutputQuery) -> Result<TaskOutput, Error> {
        TaskOutput::open(self.request(Method::GET, routes::BUILD_LOG).query(&query)).await
    }

    /// Keeps the VM from going idle until the socket is dropped or [closes](Socket::closed).
    pub async fn hold(&self) -> Result<Socket, Error> {
        upgrade(self.request(Method::GET, routes::HOLD)).await
    }

    /// A request that the agent answers promptly.
    fn brief(&self, method: Method, route: &str) -> RequestBuilder {
        self.request(method, route).timeout(ANSWER_TIMEOUT)
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{route}", self.url));
        request.bearer_auth(self.token.expose_secret())
    }
}

/// Puts a value in the place of a route's one `{variable}`.
fn fill(route: &str, value: &str) -> String {
    let (before, rest) = route.split_once('{').expect("the route has a variable");
    let (_, after) = rest.split_once('}').expect("the route has a variable");
    let value: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
    format!("{before}{value}{after}")
}

/// Any answer but a success is an error.
async fn send(request: RequestBuilder) -> Result<Response, Error> {
    let response = request.send().await?;
    if response.status().is_success() { Ok(response) } else { Err(refusal(response).await) }
}

async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Error> {
    parse(send(request).await?).await
}

async fn upgrade(request: RequestBuilder) -> Result<Socket, Error> {
    let key = generate_key();
    let request = request
        .header(header::CONNECTION, "upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, &key);
    let response = request.timeout(ANSWER_TIMEOUT).send().await?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(refusal(response).await);
    }
    let accept = response.headers().get(header::SEC_WEBSOCKET_ACCEPT);
    if accept.is_none_or(|accept| *accept != derive_accept_key(key.as_bytes())) {
        return Err(Error::Garbled);
    }
    Ok(Socket::new(response.upgrade().await?, Role::Client))
}

async fn refusal(response: Response) -> Error {
    match (response.status(), parse(response).await) {
        (StatusCode::UNAUTHORIZED, _) => Error::Unauthorized,
        (status, Ok(ErrorBody { error })) => Error::Status { status, message: error },
        // A vendor's proxy speaks for a VM that is not there.
        (status, Err(_)) => Error::Unreachable(format!("its address answered {status}").into()),
    }
}

async fn parse<T: DeserializeOwned>(mut response: Response) -> Result<T, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(Error::Garbled);
        }
    }
    serde_json::from_slice(&body).map_err(|_| Error::Garbled)
}
