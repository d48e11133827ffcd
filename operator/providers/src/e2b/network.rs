//! A [`Network`] as E2B's egress rules.

use std::collections::BTreeMap;

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::{Injection, Network};

/// An update clears whatever it leaves out.
pub fn rules(network: &Network) -> Value {
    let mut rules = json!({});
    if let Some(hosts) = &network.allow {
        rules = json!({"allowOut": hosts, "denyOut": ["0.0.0.0/0"]});
    }
    // A host gets one rule, which cannot depend on what the guest has sent.
    let mut headers = BTreeMap::<_, BTreeMap<_, _>>::new();
    for Injection { host, header, value, .. } in &network.injections {
        headers.entry(host).or_default().insert(header, value.expose_secret());
    }
    // Even an empty `rules` is refused, for a team that lacks the feature.
    for (host, headers) in headers {
        rules["rules"][host] = json!([{"transform": {"headers": headers}}]);
    }
    rules
}
