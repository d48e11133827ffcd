//! The operator's side of the agent's API.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::boot::{Config, Report};
use crate::{ErrorBody, Health, routes};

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

/// An HTTP client fit for agents: it follows no redirect, and keeps few idle connections because
/// each VM is a host of its own.
pub fn http() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .pool_idle_timeout(Duration::from_secs(2))
        .timeout(TIMEOUT)
        .build()
}

pub struct AgentClient<'a> {
    http: &'a reqwest::Client,
    base: &'a str,
}

impl<'a> AgentClient<'a> {
    pub fn new(http: &'a reqwest::Client, url: &'a str) -> Result<Self, Error> {
        let private = Url::parse(url).is_ok_and(|url| match (url.scheme(), url.host()) {
            ("https", _) => true,
            ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
            ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
            _ => false,
        });
        let base = url.trim_end_matches('/');
        private.then_some(Self { http, base }).ok_or_else(|| Error::Insecure(url.to_owned()))
    }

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
