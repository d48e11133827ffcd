//! A workspace's firewall: its Environment's egress list, and the keys that it may borrow.

use std::sync::Arc;

use sandyard_api::network::Egress;
use sandyard_protocol::boot::Variable;
use sandyard_providers::Network;
use secrecy::ExposeSecret;

use crate::broker::{Broker, Key};
use crate::fingerprint::fingerprint;

/// The default, which builders and trials have, is open and holds no key.
#[derive(Default)]
pub struct Firewall<'a> {
    pub egress: Option<&'a Egress>,
    pub broker: Option<Arc<Broker>>,
}

impl Firewall<'_> {
    /// The rules for a VM with these variables, among which it puts the placeholders.
    pub fn apply(&self, variables: &mut Vec<Variable>) -> Network {
        let is_set = |name: &String| {
            variables.iter().any(|it| it.name == *name && !it.value.expose_secret().is_empty())
        };
        let keys: Vec<_> =
            self.keys().filter(|key| !key.suppressed_by.iter().any(is_set)).collect();
        for (name, value) in keys.iter().filter_map(|key| key.placeholder.clone()) {
            variables.retain(|empty| empty.name != name);
            variables.push(Variable { name, value: value.into(), secret: false });
        }
        Network {
            injections: keys.iter().map(|key| key.injection.clone()).collect(),
            ..self.bare()
        }
    }

    /// As much as a VM's agent is told, so that a rotated key is no news to it.
    pub fn placeholders(&self) -> Vec<&String> {
        self.keys().flat_map(|key| &key.suppressed_by).collect()
    }

    /// `None` if the network is open. `variables` stands for whatever might suppress a key.
    pub fn fingerprint(&self, variables: &impl serde::Serialize) -> Option<String> {
        let broker = self.broker.as_ref().filter(|_| self.keys().next().is_some());
        let keys = broker.map(|broker| (&broker.version, variables));
        (self.egress.is_some() || keys.is_some()).then(|| fingerprint(&(self.egress, keys)))
    }

    /// A key opens no way out: its host has to be on the list like any other.
    fn keys(&self) -> impl Iterator<Item = &Key> {
        let bare = self.bare();
        let all = self.broker.iter().flat_map(|broker| &broker.keys);
        all.filter(move |key| bare.reaches(&key.injection.host))
    }

    fn bare(&self) -> Network {
        Network { allow: self.egress.map(|egress| egress.allow.clone()), injections: Vec::new() }
    }
}
