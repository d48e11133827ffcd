//! Network policies, which are sent in one shape and read back in another, without their secrets.

use std::collections::BTreeMap;

use axum::http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::error::{Result, require};
use crate::cloud::{Firewall, Injection};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    mode: Option<Mode>,
    allow: Option<Allow>,
    subnets: Option<Subnets>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    AllowAll,
    DenyAll,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Allow {
    Domains(Vec<String>),
    Rules(BTreeMap<String, Vec<Rule>>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Subnets {
    allow: Vec<String>,
    deny: Vec<String>,
}

/// Vercel has other actions and other matchers. They would not be enforced, so they are refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    #[serde(default, rename = "match")]
    condition: Condition,
    transform: Vec<Transform>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Condition {
    headers: Vec<HeaderMatcher>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HeaderMatcher {
    key: Exactly,
    value: Exactly,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exactly {
    exact: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Transform {
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

impl Policy {
    pub fn into_firewall(self) -> Result<Firewall> {
        if let Some(mode) = self.mode {
            let alone = self.allow.is_none() && self.subnets.is_none();
            require(alone, "a custom policy may not have a `mode`")?;
            return Ok(match mode {
                Mode::AllowAll => Firewall::default(),
                Mode::DenyAll => Firewall { allow: Some(Vec::new()), ..Firewall::default() },
            });
        }
        let Subnets { allow, deny } = self.subnets.unwrap_or_default();
        let (mut domains, mut injections) = (Vec::new(), Vec::new());
        match self.allow {
            Some(Allow::Domains(listed)) => domains = listed,
            Some(Allow::Rules(by_domain)) => {
                for (domain, list) in by_domain {
                    for rule in list {
                        injections.push(rule.into_injection(&domain)?);
                    }
                    domains.push(domain);
                }
            }
            None => {}
        }
        Ok(Firewall {
            allow: Some(domains),
            allowed_ranges: allow,
            denied_ranges: deny,
            injections,
        })
    }
}

impl Rule {
    fn into_injection(self, domain: &str) -> Result<Injection> {
        let headers: BTreeMap<_, _> =
            self.transform.into_iter().flat_map(|it| it.headers).collect();
        let is_valid = |(name, value): (&String, &String)| {
            HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
        };
        require(headers.iter().all(is_valid), "a `transform` has an invalid header")?;
        let sent = self.condition.headers.into_iter().map(|it| (it.key.exact, it.value.exact));
        Ok(Injection { domain: domain.to_owned(), headers, only_with: sent.collect() })
    }
}

#[derive(Serialize)]
#[serde(tag = "mode", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Redacted<'a> {
    AllowAll,
    DenyAll,
    Custom {
        allowed_domains: &'a [String],
        #[serde(rename = "allowedCIDRs", skip_serializing_if = "<[_]>::is_empty")]
        allowed_cidrs: &'a [String],
        #[serde(rename = "deniedCIDRs", skip_serializing_if = "<[_]>::is_empty")]
        denied_cidrs: &'a [String],
        #[serde(skip_serializing_if = "Vec::is_empty")]
        injection_rules: Vec<InjectionRule<'a>>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InjectionRule<'a> {
    domain: &'a str,
    header_names: Vec<&'a String>,
}

impl<'a> Redacted<'a> {
    pub fn of_session(firewall: &'a Firewall) -> Self {
        let Firewall { allow, allowed_ranges, denied_ranges, injections } = firewall;
        let rule = |it: &'a Injection| InjectionRule {
            domain: &it.domain,
            header_names: it.headers.keys().collect(),
        };
        match allow.as_deref() {
            None => Self::AllowAll,
            Some([]) if allowed_ranges.is_empty() && denied_ranges.is_empty() => Self::DenyAll,
            Some(allowed_domains) => Self::Custom {
                allowed_domains,
                allowed_cidrs: allowed_ranges,
                denied_cidrs: denied_ranges,
                injection_rules: injections.iter().map(rule).collect(),
            },
        }
    }

    /// A sandbox does not even show that it has injection rules.
    pub fn of_sandbox(firewall: &'a Firewall) -> Self {
        let mut policy = Self::of_session(firewall);
        if let Self::Custom { injection_rules, .. } = &mut policy {
            injection_rules.clear();
        }
        policy
    }
}
