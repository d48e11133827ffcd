//! The operator's side of the agent's API.

use std::net::Ipv4Addr;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{ClientBuilder, Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::boot::{Config, Provenance, Report};
use crate::{Activity, ErrorBody, Health, routes};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Whoever works in a VM can make its port say anything, at any length.
const MAX_ANSWER_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is neither HTTPS nor on loopback, so no secret may be sent there")]
    Insecure(String),
    #[error("the agent does not answer")]
    Unreachable(#[from] reqwest::Error),
    #[error("the agent answered {status}: {message}")]
    Status { status: StatusCode, message: String },
    #[error("what answers at the agent's address is not the agent")]
    Garbled,
}

/// Connections to agents.
pub struct Connector {
    remote: reqwest::Client,
    loopback: reqwest::Client,
}

impl Connector {
    pub fn new() -> reqwest::Result<Self> {
        Self::with_remote(Reach::Remote.builder())
    }

    /// `remote` says how agents on other hosts are reached: through which proxy, trusting whom.
    pub fn with_remote(remote: ClientBuilder) -> reqwest::Result<Self> {
        // Each VM is a host of its own, so an idle connection is seldom used again.
        let build = |client: ClientBuilder| {
            let client = client.redirect(reqwest::redirect::Policy::none());
            client.pool_idle_timeout(Duration::from_secs(2)).timeout(TIMEOUT).build()
        };
        Ok(Self { remote: build(remote)?, loopback: build(Reach::Loopback.builder())? })
    }

    pub fn agent<'a>(&'a self, url: &'a str) -> Result<AgentClient<'a>, Error> {
        let http = match Reach::of(url).ok_or_else(|| Error::Insecure(url.to_owned()))? {
            Reach::Remote => &self.remote,
            Reach::Loopback => &self.loopback,
        };
        Ok(AgentClient { http, base: url.trim_end_matches('/') })
    }
}

/// The ways by which a secret may travel to an agent.
pub(crate) enum Reach {
    Remote,
    Loopback,
}

impl Reach {
    pub(crate) fn of(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        match (url.scheme(), url.host()?) {
            ("https", _) => Some(Self::Remote),
            ("http", Host::Ipv4(address)) if address.is_loopback() => Some(Self::Loopback),
            ("http", Host::Ipv6(address)) if address.is_loopback() => Some(Self::Loopback),
            ("http", Host::Domain(name)) if name.ends_with(".localhost") => Some(Self::Loopback),
            _ => None,
        }
    }

    pub(crate) fn builder(self) -> ClientBuilder {
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        match self {
            Self::Remote => builder,
            Self::Loopback => on_loopback(builder),
        }
    }
}

/// Plain HTTP must not leave the host, whatever `HTTP_PROXY` or DNS says.
pub fn on_loopback(builder: ClientBuilder) -> ClientBuilder {
    builder.no_proxy().tls_certs_only([]).dns_resolver(Localhost)
}

/// Names under `.localhost` mean this host (RFC 6761), but few resolvers know that.
struct Localhost;

impl Resolve for Localhost {
    fn resolve(&self, _: Name) -> Resolving {
        let addresses: Addrs = Box::new(std::iter::once((Ipv4Addr::LOCALHOST, 0).into()));
        Box::pin(std::future::ready(Ok(addresses)))
    }
}

pub struct AgentClient<'a> {
    http: &'a reqwest::Client,
    base: &'a str,
}

impl AgentClient<'_> {
    pub async fn health(&self) -> Result<Health, Error> {
        answer(self.request(Method::GET, routes::HEALTH)).await
    }

    pub async fn configure(&self, token: &SecretString, config: &Config) -> Result<Report, Error> {
        answer(
            self.request(Method::PUT, routes::CONFIG)
                .bearer_auth(token.expose_secret())
                .json(config),
        )
        .await
    }

    pub async fn report(&self, token: &SecretString) -> Result<Report, Error> {
        answer(self.request(Method::GET, routes::BOOT).bearer_auth(token.expose_secret())).await
    }

    pub async fn activity(&self, token: &SecretString) -> Result<Activity, Error> {
        answer(self.request(Method::GET, routes::ACTIVITY).bearer_auth(token.expose_secret())).await
    }

    pub async fn provenance(&self, token: &SecretString) -> Result<Provenance, Error> {
        let request = self.request(Method::GET, routes::PROVENANCE);
        answer(request.bearer_auth(token.expose_secret())).await
    }

    /// Whether a guarded route turns away a caller without a token.
    pub async fn gate_is_shut(&self) -> Result<bool, Error> {
        let status = self.request(Method::GET, routes::INFO).send().await?.status();
        match status {
            StatusCode::UNAUTHORIZED => Ok(true),
            _ if status.is_success() => Ok(false),
            _ => Err(Error::Status { status, message: String::new() }),
        }
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{route}", self.base))
    }
}

async fn answer<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Error> {
    let mut response = request.send().await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(Error::Garbled);
        }
    }
    let status = response.status();
    if status.is_success() {
        return serde_json::from_slice(&body).map_err(|_| Error::Garbled);
    }
    let message =
        serde_json::from_slice(&body).map(|body: ErrorBody| body.error).unwrap_or_default();
    Err(Error::Status { status, message })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_only_for_this_host() {
        for url in ["http://127.0.0.1:9", "http://[::1]:9", "http://7373-a.localhost:9"] {
            assert!(matches!(Reach::of(url), Some(Reach::Loopback)), "{url}");
        }
        for url in ["http://a.invalid", "http://a.localhost.invalid", "http://alocalhost"] {
            assert!(Reach::of(url).is_none(), "{url}");
        }
    }
}
