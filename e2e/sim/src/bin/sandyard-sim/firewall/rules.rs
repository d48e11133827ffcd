//! What a firewall's rules mean.

use anyhow::Result;
use hyper::HeaderMap;
use hyper::header::HeaderName;

use crate::cloud::{Firewall, Injection};

impl Firewall {
    pub(super) fn lets_out(&self, name: &str) -> bool {
        self.allow.as_ref().is_none_or(|patterns| patterns.iter().any(|it| covers(it, name)))
    }

    pub(super) fn injections_for(&self, name: &str) -> impl Iterator<Item = &Injection> {
        self.injections.iter().filter(move |injection| covers(&injection.domain, name))
    }

    /// Whether later matches apply too is not known, and that they do not is what can hurt.
    pub(super) fn inject(&self, name: &str, headers: &mut HeaderMap) -> Result<()> {
        let was_sent = |(header, value): (&String, &String)| {
            headers.get(header).is_some_and(|sent| sent == value)
        };
        let first = self.injections_for(name).find(|it| it.only_with.iter().all(was_sent));
        for (header, value) in first.iter().flat_map(|injection| &injection.headers) {
            headers.insert(HeaderName::try_from(header)?, value.try_into()?);
        }
        Ok(())
    }
}

fn covers(pattern: &str, name: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == name, |end| name.ends_with(end))
}
