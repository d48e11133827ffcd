//! What a vendor's firewall does with a VM's outgoing traffic.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use crate::{Error, ErrorKind, Result, http};

const TRY_TIMEOUT: Duration = Duration::from_secs(5);

/// This much of a key is enough to know it by.
const TELLTALE_BYTES: usize = 12;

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

    /// Refuses any rule, for a vendor that could enforce none.
    /// Even "no network" is out of reach, since the agent could not be reached either.
    pub(crate) fn admit_without_firewall(&self, vendor: &str) -> Result<()> {
        let purpose = match self.allow {
            _ if self.is_open() => return Ok(()),
            Some(_) => "enforce egress",
            None => "add brokeredCredentials",
        };
        Err(Error::new(ErrorKind::Unsupported, format!("{vendor} has no firewall to {purpose}")))
    }

    pub fn reaches(&self, host: &str) -> bool {
        let covers = |pattern: &String| match pattern.strip_prefix('*') {
            Some(suffix) => host.ends_with(suffix),
            None => host == pattern,
        };
        self.allow.as_ref().is_none_or(|patterns| patterns.iter().any(covers))
    }

    /// For the error of a request that carried these rules. A vendor may quote what it refuses, in
    /// whole or in part, and its words are shown in status.
    pub(crate) fn conceal(&self, error: Error) -> Error {
        let is_quoted = |injection: &Injection| {
            let value = injection.value.expose_secret().as_bytes();
            let length = value.len().clamp(1, TELLTALE_BYTES);
            value
                .windows(length)
                .any(|it| error.message.as_bytes().windows(length).any(|x| x == it))
        };
        match self.injections.iter().find(|injection| is_quoted(injection)) {
            Some(Injection { host, .. }) => {
                Error::new(error.kind, format!("the vendor's refusal quotes the key for {host}"))
            }
            None => error,
        }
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
    fn a_refusal_that_quotes_a_key_is_withheld() {
        let (host, value) = ("a.test".into(), "Bearer sk-0123456789abcdef".into());
        let injections = vec![Injection { host, header: "k".into(), replaces: None, value }];
        let network = Network { allow: None, injections };
        let shown = |words| network.conceal(Error::new(ErrorKind::Unsupported, words)).message;
        assert_eq!(shown("no Bearer token"), "no Bearer token");
        assert_eq!(shown("bad: sk-0123456789…"), "the vendor's refusal quotes the key for a.test");
    }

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
