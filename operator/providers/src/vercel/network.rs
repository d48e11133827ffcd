//! A [`Network`] as Vercel's network policy.

use std::collections::BTreeMap;

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::{Injection, Network};

pub fn policy(network: &Network) -> Value {
    // A custom policy blocks whatever it does not list.
    let hosts = match network.allow.as_deref() {
        None if network.is_open() => return json!({"mode": "allow-all"}),
        Some([]) => return json!({"mode": "deny-all"}),
        None => &["*".to_owned()],
        Some(hosts) => hosts,
    };
    let mut allow: BTreeMap<_, _> = hosts.iter().map(|host| (host, Vec::new())).collect();
    for injection in &network.injections {
        allow.entry(&injection.host).or_default().push(rule(injection));
    }
    json!({"allow": allow})
}

fn rule(Injection { header, replaces, value, .. }: &Injection) -> Value {
    let mut rule = json!({"transform": [{"headers": {header: value.expose_secret()}}]});
    if let Some(sent) = replaces {
        rule["match"] = json!({"headers": [{"key": {"exact": header}, "value": {"exact": sent}}]});
    }
    rule
}
