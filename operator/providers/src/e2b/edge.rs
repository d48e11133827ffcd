//! The addresses of a sandbox's ports, which follow from its id and are never asked for.

use std::sync::OnceLock;

use url::Url;

use super::envd;
use super::wire::Sandbox;
use crate::Result;
use crate::http::private_url;

pub enum Edge {
    Public {
        /// The API's host, less its `api.`.
        usual: String,
        /// That of a team's own cluster, which only a direct read of a running sandbox tells.
        own: OnceLock<String>,
    },
    /// An endpoint on loopback serves the ports too, under `.localhost`.
    Local(Url),
}

impl Edge {
    pub fn of(endpoint: &str) -> Result<Self> {
        let url = private_url(endpoint)?;
        if url.scheme() == "http" {
            return Ok(Self::Local(url));
        }
        let usual = url.authority().trim_start_matches("api.").to_owned();
        Ok(Self::Public { usual, own: OnceLock::new() })
    }

    pub fn learn(&self, sandbox: &Sandbox) {
        let domain = sandbox.domain.as_ref().filter(|domain| !domain.is_empty());
        if let (Self::Public { own, .. }, Some(domain)) = (self, domain) {
            own.get_or_init(|| domain.clone());
        }
    }

    pub fn url(&self, id: &str, port: u16) -> String {
        match self {
            Self::Public { usual, own } => {
                format!("https://{port}-{id}.{}", own.get().unwrap_or(usual))
            }
            Self::Local(url) => {
                format!("http://{port}-{id}.localhost:{}", url.port().unwrap_or(80))
            }
        }
    }

    pub fn envd(&self, id: &str) -> Result<Url> {
        match self {
            Self::Public { .. } => private_url(&self.url(id, envd::PORT)),
            Self::Local(url) => Ok(url.clone()),
        }
    }
}
