//! A cluster that runs Pods: a control plane, a kubelet and containerd, inside an [`enclosure`].
//!
//! Each Pod has a network of its own, as the restricted level demands. Its 127.0.0.1 leads to the
//! node, since that is where a simulator's guests are.

pub mod enclosure;

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::mount::{MountFlags, mount, mount_bind};
use serde_json::json;

use crate::cluster::{Cluster, Storage};
use crate::eventually;
use crate::process::{Process, output};
use crate::programs::provide;

/// Also the address of the Service `kubernetes`, so Pods reach the API server without kube-proxy.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
/// Pods find [`ADDRESS`] under this name, by DNS.
pub const HOST_NAME: &str = "node.test";

const BRIDGE: &str = "pods";
const DIR: &str = "/run/node";

/// A kubelet insists on changing these, and they are the whole host's. So it gets plain files.
const KERNEL_SETTINGS: [&str; 6] = [
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
];

pub struct Node {
    _processes: Vec<Process>,
    pub cluster: Cluster,
}

impl Node {
    /// `images` is an archive from `docker save`. It holds `pause`, which must only sleep.
    pub async fn start(images: &Path, pause: &str) -> Result<Self> {
        ensure!(enclosure::is_inside(), "a node would take over this machine");
        fs::create_dir(DIR)?;
        // A simulator's guests may mount a /proc only if one is in view with nothing covered.
        let proc = Path::new(DIR).join("proc");
        fs::create_dir(&proc)?;
        mount("proc", proc, "proc", MountFlags::empty(), None)?;
        set_up_network().await?;
        let cluster =
            Cluster::bare(Storage::Scratch, Some(SocketAddrV4::new(ADDRESS, 443))).await?;
        let mut processes = vec![
            containerd(pause)?,
            dns()?,
            cluster.controllers("*").await?,
            cluster.component("kube-scheduler", &[]).await?,
        ];
        eventually("containerd", async || {
            processes.iter_mut().try_for_each(Process::ensure_running)?;
            Ok(ctr(&["version"]).await.ok())
        })
        .await?;
        ctr(&["images", "import", &images.to_string_lossy()]).await?;
        let mut kubelet = kubelet(&cluster).await?;
        eventually("the node to be Ready", async || {
            processes.iter_mut().chain([&mut kubelet]).try_for_each(Process::ensure_running)?;
            let wait = ["wait", "--for=condition=Ready", "node", "--all", "--timeout=5s"];
            Ok(cluster.kubectl(&wait, "").await.ok())
        })
        .await
        .with_context(|| kubelet.log())?;
        processes.push(kubelet);
        Ok(Self { _processes: processes, cluster })
    }

    /// SIGKILL, for which the API has no word.
    pub async fn kill(&self, pod: &str) -> Result<()> {
        let filter = format!(
            r#"labels."io.kubernetes.pod.name"=={pod},labels."io.cri-containerd.kind"==container"#
        );
        let container = ctr(&["containers", "list", "--quiet", &filter]).await?;
        ctr(&["tasks", "kill", "--signal=KILL", container.trim()]).await.map(drop)
    }
}

async fn ctr(args: &[&str]) -> Result<String> {
    let mut ctr = tokio::process::Command::new("ctr");
    output(ctr.args(["--namespace=k8s.io", "--connect-timeout=1s"]).args(args)).await
}

async fn set_up_network() -> Result<()> {
    let address = format!("{ADDRESS}/16");
    for args in [
        ["link", "add", BRIDGE, "type", "bridge"].as_slice(),
        &["address", "add", &address, "dev", BRIDGE],
        &["link", "set", BRIDGE, "up"],
    ] {
        output(tokio::process::Command::new("ip").args(args)).await?;
    }
    fs::write("/proc/sys/net/ipv4/conf/all/route_localnet", "1")?;

    let plugins = Path::new(DIR).join("plugins");
    fs::create_dir(&plugins)?;
    for name in ["bridge", "host-local", "tuning"] {
        symlink(Path::new("/usr/lib/cni").join(name), plugins.join(name))?;
    }
    // The real one would bring up the Pod's own loopback, and keep 127.0.0.1 inside it.
    fs::write(plugins.join("loopback"), "#!/bin/sh\necho '{\"cniVersion\": \"0.3.1\"}'\n")?;
    fs::set_permissions(plugins.join("loopback"), fs::Permissions::from_mode(0o755))?;
    let ipam = json!({
        "type": "host-local",
        "ranges": [[{"subnet": "10.96.0.0/16", "rangeStart": "10.96.1.1", "gateway": ADDRESS}]],
        "routes": [{"dst": "0.0.0.0/0", "gw": ADDRESS}],
    });
    let network = json!({"cniVersion": "0.4.0", "name": BRIDGE, "plugins": [
        {"type": "bridge", "bridge": BRIDGE, "ipam": ipam},
        {"type": "tuning", "sysctl": {"net.ipv4.conf.all.route_localnet": "1"}},
    ]});
    let networks = Path::new(DIR).join("networks");
    fs::create_dir(&networks)?;
    Ok(fs::write(networks.join("pods.conflist"), network.to_string())?)
}

fn containerd(pause: &str) -> Result<Process> {
    let config = format!(
        r#"
        version = 2
        [plugins."io.containerd.internal.v1.opt"]
        path = "{DIR}/opt"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{pause}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{ bin_dir = "{DIR}/plugins", conf_dir = "{DIR}/networks" }}
        "#
    );
    fs::write(Path::new(DIR).join("containerd.toml"), config)?;
    spawn("containerd", Command::new("containerd").arg("--config=containerd.toml"))
}

fn dns() -> Result<Process> {
    // Programs on the node read this too.
    cover("/etc/hosts", &format!("127.0.0.1 localhost\n{ADDRESS} {HOST_NAME}\n"))?;
    let args = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--local=/#/"];
    spawn("dns", Command::new("dnsmasq").args(args))
}

async fn kubelet(cluster: &Cluster) -> Result<Process> {
    for setting in KERNEL_SETTINGS {
        cover(&format!("/proc/sys/{setting}"), "0")?;
    }
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": format!("{DIR}/volumes"),
        // It leaves the host's cgroups, swap and limits as it finds them.
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "featureGates": {"KubeletInUserNamespace": true},
        "makeIPTablesUtilChains": false,
        // How full the host is says nothing about these Pods.
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": false,
    });
    fs::write(Path::new(DIR).join("kubelet.json"), config.to_string())?;
    let mut kubelet = Command::new(provide("kubelet").await?);
    kubelet.args(["--config=kubelet.json", "--kubeconfig"]).arg(cluster.kubeconfig());
    kubelet.args([format!("--hostname-override={ADDRESS}"), format!("--node-ip={ADDRESS}")]);
    spawn("kubelet", &mut kubelet)
}

/// Puts another file in the place of one of the host's, for the enclosure alone.
fn cover(path: &str, text: &str) -> Result<()> {
    let file = Path::new(DIR).join(path.replace('/', "-"));
    fs::write(&file, text)?;
    mount_bind(file, path).with_context(|| format!("cannot cover {path}"))
}

fn spawn(name: &str, command: &mut Command) -> Result<Process> {
    Process::spawn(command.current_dir(DIR), &Path::new(DIR).join(format!("{name}.log")))
}
