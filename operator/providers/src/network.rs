//! What a vendor's firewall does with a VM's outgoing traffic.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use crate::{Error, ErrorKind, Result, http};

const TRY_TIMEOUT: Duration = Duration::from_secs(5);

/// The default lets everything out unchanged.
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// The only hosts that may be reached, if not all. `*.example.com` covers any depth below it.
    pub allow: Option<Vec<String>>,
    /// Only for hosts that may be reached.
    pub injections: Vec<Injection>,
}

impl Network {
    pub fn is_open(&self) -> bool {
        self.allow.is_none() && self.injections.is_empty()
    }

    pub fn reaches(&self, host: &str) -> bool {
        let covers = |pattern: &String| match pattern.strip_prefix('*') {
            Some(suffix) => host.ends_with(suffix),
            None => host == pattern,
        };
        self.allow.as_ref().is_none_or(|patterns| patterns.iter().any(covers))
    }
}

/// A header that the firewall sets on HTTPS requests, so that its value never enters the VM.
#[derive(Clone, Debug)]
pub struct Injection {
    pub host: String,
    /// In lower case.
    pub header: String,
    /// Set it only where the guest sent this as the whole value, so that other credentials pass.
    pub replaces: Option<String>,
    pub value: SecretString,
}

impl Injection {
    /// Sends the header to `url` from here. The answer's body is never read: it may quote the key.
    pub async fn try_at(&self, url: &str, headers: &[(&str, &str)]) -> Result<()> {
        let request = http::client()?.get(url).header(&self.header, self.value.expose_secret());
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let answer = request.timeout(TRY_TIMEOUT).send().await;
        let status =
            answer.map_err(|_| Error::new(ErrorKind::Transient, "no answer came"))?.status();
        let kind = match status.as_u16() {
            200..300 => return Ok(()),
            401 | 403 => ErrorKind::Unauthorized,
            _ => ErrorKind::Transient,
        };
        Err(Error::new(kind, format!("the answer was {status}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_what_is_below_a_domain_and_nothing_beside_it() {
        let allow = Some(vec!["a.test".into(), "*.b.test".into()]);
        let network = Network { allow, ..Network::default() };
        let hosts = ["a.test", "x.a.test", "b.test", "x.b.test", "x.y.b.test", "xb.test"];
        assert_eq!(
            hosts.map(|host| network.reaches(host)),
            [true, false, false, true, true, false]
        );
    }
}
