//! Egress rules.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

use super::error::{Result, require};
use super::record::{self, Sandbox};
use crate::cloud::{Firewall, Injection, Spec};
use crate::table::Sim;

const EVERYWHERE: &str = "0.0.0.0/0";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Network {
    allow_out: Vec<String>,
    deny_out: Vec<String>,
    rules: BTreeMap<String, Vec<Rule>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    transform: Transform,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Transform {
    headers: BTreeMap<String, String>,
}

impl Network {
    pub fn firewall(&self) -> Result<Firewall> {
        let is_name = |entry: &String| entry.contains(|c: char| c.is_ascii_alphabetic());
        let (names, allowed_ranges): (Vec<_>, _) =
            self.allow_out.iter().cloned().partition(is_name);
        let is_closed = self.deny_out.iter().any(|range| range == EVERYWHERE);
        require(!self.deny_out.iter().any(is_name), "denyOut takes only addresses")?;
        require(is_closed || names.is_empty(), "A domain in allowOut needs 0.0.0.0/0 in denyOut")?;
        require(self.rules.len() <= 10, "Network rules can have at most 10 domains.")?;

        let mut injections = Vec::new();
        for (domain, rules) in &self.rules {
            require(rules.len() <= 1, format!("Domain {domain:?} can have at most 1 rule."))?;
            for Rule { transform: Transform { headers } } in rules.iter().cloned() {
                let fits = headers.iter().all(|(name, it)| name.len() <= 64 && it.len() <= 2048);
                require(
                    fits && headers.len() <= 20,
                    format!("The headers for {domain:?} are too long."),
                )?;
                injections.push(Injection {
                    domain: domain.clone(),
                    headers,
                    only_with: [].into(),
                });
            }
        }
        let (allow, denied_ranges) = (is_closed.then_some(names), self.deny_out.clone());
        Ok(Firewall { allow, allowed_ranges, denied_ranges, injections })
    }
}

pub async fn replace(
    State(cloud): Sim,
    Path(id): Path<String>,
    Json(network): Json<Network>,
) -> Result<StatusCode> {
    let (firewall, mut fleet) = (network.firewall()?, cloud.lock());
    let id = record::steady(&fleet, &id)?;
    let vm = fleet.vm_mut(&id)?;
    Sandbox::of_mut(vm).network = network;
    vm.session_mut().firewall = firewall.clone();
    let spec = Spec { firewall, ..Spec::clone(&vm.spec) };
    fleet.update(&id, spec)?;
    Ok(StatusCode::NO_CONTENT)
}
