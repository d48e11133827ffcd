//! Reading Secrets and ConfigMaps.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};
use sandyard_api::Reason;
use sandyard_api::conditions::Verdict;
use secrecy::SecretString;

use crate::cluster::{Sight, describe};
use crate::context::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Store {
    Secret,
    ConfigMap,
}

impl Store {
    /// Fails unless the cache can tell which of these a namespace has.
    pub fn in_sight(self, cx: &Context, namespace: &str) -> Result<(), Verdict> {
        let own = &cx.options.namespace;
        match cx.served.watch(self, namespace) {
            Sight::Open => Ok(()),
            Sight::Opening => {
                Err(Verdict::new(Reason::Connecting, format!("Listing the namespace's {self:?}s")))
            }
            Sight::Forbidden => Err(Verdict::new(
                Reason::NamespaceNotServed,
                format!(
                    "The operator may not read {self:?}s in namespace {namespace}. Have it added to \
                     the chart's servedNamespaces, or run `kubectl -n {namespace} create rolebinding \
                     sandyard --clusterrole sandyard-secret-reader --serviceaccount {own}:sandyard`."
                ),
            )),
        }
    }

    /// From the cache. It stands for the content in fingerprints, which must not depend on secrets.
    pub fn version(self, cx: &Context, namespace: &str, name: &str) -> Option<String> {
        match self {
            Self::Secret => cx.secrets.get(namespace, name)?.resource_version(),
            Self::ConfigMap => cx.config_maps.get(namespace, name)?.resource_version(),
        }
    }

    pub async fn read(
        self,
        cx: &Context,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Data>, Verdict> {
        let label = format!("{self:?} {namespace}/{name}");
        if (self, namespace, name) == (Self::Secret, &cx.options.namespace, super::KEY_SECRET) {
            return Err(Verdict::new(
                Reason::InvalidData,
                format!("{label} is the operator's own. Name another."),
            ));
        }
        let values = match self {
            Self::Secret => {
                let secret = cx
                    .call_api(Api::<Secret>::namespaced(cx.client.clone(), namespace).get_opt(name))
                    .await;
                secret.map(|secret| {
                    Some(
                        secret?
                            .data
                            .into_iter()
                            .flatten()
                            .map(|(key, value)| (key, value.0))
                            .collect(),
                    )
                })
            }
            Self::ConfigMap => {
                let map = cx
                    .call_api(
                        Api::<ConfigMap>::namespaced(cx.client.clone(), namespace).get_opt(name),
                    )
                    .await;
                map.map(|map| {
                    Some(
                        map?.data
                            .into_iter()
                            .flatten()
                            .map(|(key, value)| (key, value.into()))
                            .collect(),
                    )
                })
            }
        };
        match values {
            Ok(values) => Ok(values.map(|values| Data { store: self, label, values })),
            Err(error) => Err(Verdict::new(
                Reason::ClusterUnavailable,
                format!("Cannot read {label}: {}", describe(&error)),
            )),
        }
    }

    pub fn missing(self, namespace: &str, name: &str) -> Verdict {
        Verdict::new(
            self.not_found(),
            format!("{self:?} {namespace}/{name} does not exist. Create it."),
        )
    }

    fn not_found(self) -> Reason {
        match self {
            Self::Secret => Reason::SecretNotFound,
            Self::ConfigMap => Reason::ConfigMapNotFound,
        }
    }
}

/// The content of one Secret or ConfigMap.
pub struct Data {
    store: Store,
    label: String,
    values: BTreeMap<String, Vec<u8>>,
}

impl Data {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.values.keys()
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn text(&self, key: &str) -> Result<SecretString, Verdict> {
        let missing =
            || Verdict::new(self.store.not_found(), format!("{self} has no key {key:?}. Add it."));
        let text = str::from_utf8(self.values.get(key).ok_or_else(missing)?)
            .ok()
            .filter(|text| !text.contains('\0'));
        let invalid = || {
            Verdict::new(
                Reason::InvalidData,
                format!("Key {key:?} of {self} is not UTF-8 text. Save it as such."),
            )
        };
        let text = text.ok_or_else(invalid)?;
        Ok(if self.store == Store::Secret { as_meant(text) } else { text }.into())
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

/// Editors and `echo` leave a byte-order mark or a line ending around a one-line secret, and no key
/// or password means to have them. Longer values, such as PEM keys, keep their lines as they are.
fn as_meant(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}');
    let line = text.trim_end_matches(['\r', '\n']);
    if line.contains('\n') { text } else { line }
}

#[cfg(test)]
mod tests {
    use super::as_meant;

    #[test]
    fn a_one_line_secret_loses_what_an_editor_added() {
        for saved in ["sk-1 ", "sk-1 \n", "sk-1 \r\n", "\u{feff}sk-1 \r\n\r\n"] {
            assert_eq!(as_meant(saved), "sk-1 ");
        }
        assert_eq!(as_meant("BEGIN\nkey\nEND\n"), "BEGIN\nkey\nEND\n");
    }
}
