//! A candidate's name, made so that its successor on the same host can prove that it has died.

use std::fs;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use crate::fingerprint::fingerprint;

pub struct Identity {
    /// `HOST_PLACE_PROCESS`. In a Pod, the host's name is the Pod's.
    pub name: String,
    /// The start of the names of all who see the same abstract sockets, if that can be told.
    neighbourhood: Option<String>,
    /// The kernel frees it when this process ends, and not while it is only frozen.
    _sign_of_life: UnixDatagram,
}

impl Identity {
    pub fn new() -> anyhow::Result<Self> {
        let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let place = place().ok();
        let prefix = format!("{}_{}_", host.trim(), place.as_deref().unwrap_or_default());
        let process = format!("{:016x}", getrandom::u64()?);
        Ok(Self {
            name: format!("{prefix}{process}"),
            neighbourhood: place.map(|_| prefix),
            _sign_of_life: occupy(&process)?,
        })
    }

    /// Whether the other is certain to have ended, as the last container of this Pod has.
    pub fn has_outlived(&self, other: &str) -> bool {
        let process = self.neighbourhood.as_ref().and_then(|prefix| other.strip_prefix(prefix));
        process.is_some_and(|process| occupy(process).is_ok())
    }
}

/// This network namespace, in this boot of this machine.
fn place() -> io::Result<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(fingerprint(&(boot, fs::read_link("/proc/self/ns/net")?)))
}

fn occupy(process: &str) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("sandyard/{process}"))?)
}

#[cfg(test)]
mod tests {
    use super::Identity;

    #[test]
    fn only_a_neighbour_that_has_ended_is_outlived() {
        let [this, other] = [(); 2].map(|()| Identity::new().unwrap());
        let name = other.name.clone();
        assert!(!this.has_outlived(&name));
        drop(other);
        assert!(this.has_outlived(&name));
        assert!(!this.has_outlived(&name.replacen('_', "_elsewhere", 1)));
    }
}
