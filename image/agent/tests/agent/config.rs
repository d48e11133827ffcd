//! Configs to send.

use std::sync::atomic::{AtomicU64, Ordering};

use sandyard_protocol::boot::{Checkout, Config, GitCredentials, Purpose, Step, Variable};

/// Each is newer than the one before. Its steps are named `step-1` and so on.
pub fn steps(scripts: &[&str]) -> Config {
    static GENERATION: AtomicU64 = AtomicU64::new(1);
    let step =
        |(number, &run): (u32, &&str)| Step { name: format!("step-{number}"), run: run.into() };
    Config {
        generation: GENERATION.fetch_add(1, Ordering::Relaxed),
        vm: "vm-1".into(),
        boot: "boot-1".into(),
        purpose: Purpose::Workspace,
        env: Vec::new(),
        checkout: None,
        steps: (1..).zip(scripts).map(step).collect(),
        services: Vec::new(),
    }
}

pub fn checkout(url: &str, reference: Option<&str>) -> Config {
    let reference = reference.map(str::to_owned);
    let checkout = Checkout { url: url.into(), reference, credentials: None, only_if_empty: false };
    Config { checkout: Some(checkout), ..steps(&[]) }
}

pub fn private_checkout(url: &str, credentials: GitCredentials) -> Config {
    let checkout = Checkout {
        url: url.into(),
        reference: None,
        credentials: Some(credentials),
        only_if_empty: false,
    };
    Config { checkout: Some(checkout), ..steps(&[]) }
}

pub fn plain(name: &str, value: &str) -> Variable {
    Variable { name: name.into(), value: value.into(), secret: false }
}

pub fn secret(name: &str, value: &str) -> Variable {
    Variable { secret: true, ..plain(name, value) }
}
