//! E2B publishes every port that listens, even on localhost, and its only switch would also shut
//! browsers out of ours. So the guest's own kernel drops connections to the rest.

use super::envd;

/// One rule holds fifteen, and envd's is among them.
pub const MOST: usize = 14;

/// Takes the ports to leave open, and the [`marker`].
const SCRIPT: &str = include_str!("block-ports.sh");

pub fn list(ports: &[u16]) -> String {
    ports.iter().map(u16::to_string).collect::<Vec<_>>().join(",")
}

/// It is in memory, and so lasts exactly as long as the rule. A fork wakes with its golden's
/// memory, but has other ports.
pub fn marker(ports: &[u16]) -> String {
    format!("/run/sandyard-ports-{}", list(ports))
}

/// A script for root, with its arguments, that blocks all but these ports from now on.
pub fn block(ports: &[u16]) -> (&'static str, [String; 2]) {
    (SCRIPT, [list(&[&[envd::PORT], ports].concat()), marker(ports)])
}
