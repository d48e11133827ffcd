//! A [`Network`] as Vercel's network policy.

use std::collections::{BTreeMap, BTreeSet};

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
        allow.entry(&injection.host).or_default().push(injection);
    }
    json!({"allow": BTreeMap::from_iter(allow.into_iter().map(|(host, its)| (host, rules(its))))})
}

/// The first rule that matches may be the only one applied. So each is whole by itself, and they go
/// from the request that bears every placeholder to the one that bears none.
fn rules(injections: Vec<&Injection>) -> Vec<Value> {
    let (asked_for, always): (Vec<_>, Vec<_>) =
        injections.into_iter().partition(|it| it.replaces.is_some());
    let headers = BTreeSet::from_iter(asked_for.iter().map(|it| &it.header));
    let together = (headers.len() > 1 && headers.len() == asked_for.len()).then_some(&*asked_for);
    let alone = asked_for.chunks(1);
    let none = (!always.is_empty()).then_some(&[][..]);
    together.into_iter().chain(alone).chain(none).map(|asked| rule(asked, &always)).collect()
}

fn rule(asked_for: &[&Injection], always: &[&Injection]) -> Value {
    let headers = always.iter().chain(asked_for).map(|it| (&it.header, it.value.expose_secret()));
    let mut rule = json!({"transform": [{"headers": BTreeMap::from_iter(headers)}]});
    let sent =
        |it: &&Injection| json!({"key": {"exact": it.header}, "value": {"exact": it.replaces}});
    if !asked_for.is_empty() {
        rule["match"] = json!({"headers": Vec::from_iter(asked_for.iter().map(sent))});
    }
    rule
}

#[cfg(test)]
mod tests {
    use super::*;

    fn injection(header: &str, replaces: Option<&str>) -> Injection {
        let (host, replaces) = ("a.test".into(), replaces.map(Into::into));
        Injection { host, header: header.into(), replaces, value: "key".into() }
    }

    #[test]
    fn a_key_leaves_every_other_host_open() {
        let network = Network { allow: None, injections: vec![injection("k", Some("dummy"))] };
        let rule = json!({
            "match": {"headers": [{"key": {"exact": "k"}, "value": {"exact": "dummy"}}]},
            "transform": [{"headers": {"k": "key"}}],
        });
        assert_eq!(policy(&network), json!({"allow": {"*": [], "a.test": [rule]}}));
    }

    #[test]
    fn no_rule_for_a_host_hides_a_fuller_one() {
        let all = [injection("a", None), injection("b", Some("1")), injection("c", Some("2"))];
        let set_by = |rule: &Value| -> String {
            rule["transform"][0]["headers"].as_object().unwrap().keys().cloned().collect()
        };
        let sets: Vec<_> = rules(all.iter().collect()).iter().map(set_by).collect();
        assert_eq!(sets, ["abc", "ab", "ac", "a"]);
    }
}
