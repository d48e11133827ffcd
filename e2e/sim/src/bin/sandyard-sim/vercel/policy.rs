//! Network policies, which are sent in one shape and read back in another, without their secrets.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    #[serde(rename = "match")]
    _condition: Option<IgnoredAny>,
    transform: Option<Vec<Transform>>,
    #[serde(rename = "forwardURL")]
    forward_url: Option<String>,
    response: Option<IgnoredAny>,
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
                        injections.extend(rule.into_injection(&domain)?);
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
    fn into_injection(self, domain: &str) -> Result<Option<Injection>> {
        let actions =
            [self.transform.is_some(), self.forward_url.is_some(), self.response.is_some()];
        let one = actions.into_iter().filter(|&present| present).count() == 1;
        require(one, "a rule needs exactly one of `transform`, `forwardURL` and `response`")?;
        Ok(self.transform.map(|transforms| Injection {
            domain: domain.to_owned(),
            headers: transforms.into_iter().flat_map(|transform| transform.headers).collect(),
            only_with: BTreeMap::new(),
        }))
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
