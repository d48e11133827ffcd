//! Namespaces in which a kubelet can believe that it owns the machine.
//!
//! The mounts, links and processes made inside end with it, however it ends, and no packet leaves.
//! Only cgroups outlast it, and those are removed from outside.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail, ensure};
use rustix::process::geteuid;
use tokio::process::Command;

use crate::programs::provide;
use crate::{eventually, interruption, with_cleanup};

/// Holds what the caller has prepared.
pub const INPUTS: &str = "/run/sandyard-inputs";

pub fn is_inside() -> bool {
    Path::new(INPUTS).exists()
}

pub fn ensure_root() -> Result<()> {
    ensure!(geteuid().is_root(), "a kubelet needs root; pass --without-kubelet to e2e/test");
    Ok(())
}

/// Runs the current program again inside, with `inputs` at [`INPUTS`].
pub async fn rerun(args: &[&str], inputs: &Path) -> Result<()> {
    // Nothing can be installed from inside.
    for program in [
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "kubelet",
        "kubectl",
    ] {
        provide(program).await?;
    }
    let mut bwrap = Command::new(provide("bwrap").await?);
    bwrap.args(["--unshare-net", "--unshare-pid", "--die-with-parent", "--cap-add", "ALL"]);
    bwrap.args(["--dev-bind", "/", "/", "--proc", "/proc"]);
    // A kubelet would tune the kernel for the whole host. These settings are the namespace's own.
    bwrap.args(["--ro-bind", "/proc/sys", "/proc/sys", "--bind", "/proc/sys/net", "/proc/sys/net"]);
    // Where a kubelet and containerd keep things, whatever they are told.
    for folder in ["/run", "/var/lib", "/var/log"] {
        bwrap.args(["--tmpfs", folder]);
    }
    bwrap.arg("--ro-bind").arg(inputs).arg(INPUTS).arg(env::current_exe()?).args(args);
    bwrap.env("TMPDIR", "/run").env("PATH", format!("{}:/usr/sbin:/sbin", env::var("PATH")?));
    bwrap.env("NO_PROXY", "*").env("no_proxy", "*");

    let (interrupted, before) = (interruption()?, pod_cgroups());
    let run = async {
        let status = tokio::select! {
            status = bwrap.kill_on_drop(true).status() => status?,
            () = interrupted => bail!("interrupted"),
        };
        ensure!(status.success(), "the enclosed run ended with {status}");
        Ok(())
    };
    // A cgroup cannot be removed until the kernel has ended what was in it.
    let remove_cgroups = eventually("the Pods' cgroups to go", async || {
        let ours = &pod_cgroups() - &before;
        Ok(ours.iter().rev().all(|cgroup| fs::remove_dir(cgroup).is_ok()).then_some(()))
    });
    with_cleanup(run, remove_cgroups).await
}

/// containerd's cgroup in each hierarchy, and the containers' within it.
fn pod_cgroups() -> BTreeSet<PathBuf> {
    let with_children = |parent: PathBuf| {
        let entries = fs::read_dir(&parent).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        folders.map(|entry| entry.path()).chain(parent.exists().then_some(parent))
    };
    let hierarchies = with_children("/sys/fs/cgroup".into());
    hierarchies.flat_map(|hierarchy| with_children(hierarchy.join("k8s.io"))).collect()
}
