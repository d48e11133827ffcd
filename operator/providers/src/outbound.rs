//! How HTTPS leaves this process: through which proxy, and trusting whom.

use std::sync::OnceLock;

use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy};
use url::Url;

use crate::{Error, ErrorKind, Result};

static EXTRA_ROOTS: OnceLock<Vec<Certificate>> = OnceLock::new();

/// Trusts these PEM certificates besides the system's. It must come before the first [`route`].
pub fn trust(pem: &[u8]) -> Result<()> {
    let roots = Certificate::from_pem_bundle(pem).unwrap_or_default();
    if roots.is_empty() {
        return Err(refuse("it holds no PEM certificate"));
    }
    // Only a client looks inside them.
    let trial = reqwest::Client::builder().no_proxy().tls_certs_only(roots.clone()).build();
    trial.map_err(|_| refuse("one of its certificates is damaged"))?;
    EXTRA_ROOTS.set(roots).map_err(|_| refuse("the roots are in use already"))
}

/// Has a client follow `HTTPS_PROXY`, `NO_PROXY` and [`trust`].
pub fn route(client: ClientBuilder) -> Result<ClientBuilder> {
    let client = client.no_proxy().tls_certs_merge(EXTRA_ROOTS.get_or_init(Vec::new).clone());
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    Ok(match variable("HTTPS_PROXY").or_else(|| variable("https_proxy")) {
        Some(address) => client.proxy(proxy(&address)?.no_proxy(NoProxy::from_env())),
        None => client,
    })
}

/// For HTTPS only, since a proxy would see the key in anything else.
fn proxy(address: &str) -> Result<Proxy> {
    let scheme = if address.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{address}")).ok();
    // The message leaves the address out, as it may hold a password.
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .and_then(|url| Proxy::https(url).ok())
        .ok_or_else(|| refuse("HTTPS_PROXY must look like http://proxy.corp:3128"))
}

fn refuse(why: &str) -> Error {
    Error::new(ErrorKind::Unsupported, why)
}

#[cfg(test)]
mod tests {
    use super::proxy;

    #[test]
    fn a_proxy_that_cannot_be_used_is_refused_without_its_password() {
        for address in ["proxy.invalid:3128", "https://me:hunter2@proxy.invalid"] {
            assert!(proxy(address).is_ok(), "{address}");
        }
        for address in ["socks5://me:hunter2@proxy.invalid", "http://me:hunter2@proxy:port"] {
            assert!(!proxy(address).unwrap_err().message.contains("hunter2"));
        }
    }
}
