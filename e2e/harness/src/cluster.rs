//! A private control plane on loopback: etcd and kube-apiserver, with Sandyard's CRDs.

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::conditions::is_crd_established;
use kube::runtime::wait::await_condition;
use kube::{Api, Client, Config, ResourceExt};
use sandyard_api::policies;
use serde_json::json;
use tempfile::TempDir;

use crate::process::{self, Process};
use crate::programs::{built, provide};
use crate::tenant::Tenant;
use crate::{eventually, unique};

/// Where the operator keeps its key, and looks for the Providers' Secrets.
pub const OPERATOR_NAMESPACE: &str = "sandyard";

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    /// etcd syncs each write, as it does in production.
    Durable,
    Scratch,
}

pub struct Cluster {
    client: Client,
    kubectl: PathBuf,
    // Dropped in this order, so that the folder outlives the processes.
    _processes: [Process; 2],
    dir: TempDir,
}

impl Cluster {
    pub async fn start(storage: Storage) -> Result<Self> {
        let cluster = Self::bare(storage, None).await?;
        cluster.install().await?;
        Ok(cluster)
    }

    /// With nothing of Sandyard's in it. The API server listens on `address`, or else on loopback.
    pub async fn bare(storage: Storage, address: Option<SocketAddrV4>) -> Result<Self> {
        let (etcd, apiserver, kubectl) =
            (provide("etcd").await?, provide("kube-apiserver").await?, provide("kubectl").await?);
        let dir = TempDir::with_prefix("sandyard-cluster-")?;
        let file = |name| dir.path().join(name);
        let [etcd_port, peer_port, api_port] = free_ports()?;
        let address = address.unwrap_or(SocketAddrV4::new(Ipv4Addr::LOCALHOST, api_port));
        let (etcd_url, token) = (format!("http://127.0.0.1:{etcd_port}"), unique("token"));
        let identity = rcgen::generate_simple_self_signed([address.ip().to_string()])?;
        fs::write(file("tls.crt"), identity.cert.pem())?;
        fs::write(file("tls.key"), identity.signing_key.serialize_pem())?;
        fs::write(file("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        fs::write(file("kubeconfig"), kubeconfig(address, &file("tls.crt"), &token))?;

        let mut etcd = Command::new(etcd);
        etcd.current_dir(&dir)
            .args([
                "--data-dir",
                "etcd",
                "--listen-client-urls",
                &etcd_url,
                "--advertise-client-urls",
                &etcd_url,
            ])
            .arg(format!("--listen-peer-urls=http://127.0.0.1:{peer_port}"))
            .args((storage == Storage::Scratch).then_some("--unsafe-no-fsync"));
        let mut apiserver = Command::new(apiserver);
        apiserver
            .current_dir(&dir)
            .arg(format!("--etcd-servers={etcd_url}"))
            .arg(format!("--bind-address={}", address.ip()))
            .arg(format!("--secure-port={}", address.port()))
            .args([
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--tls-cert-file=tls.crt",
                "--tls-private-key-file=tls.key",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--service-account-key-file=tls.crt",
                "--service-account-signing-key-file=tls.key",
                "--service-account-issuer=https://127.0.0.1",
                "--service-cluster-ip-range=10.96.0.0/24",
            ]);
        let mut processes = [
            Process::spawn(&mut apiserver, &file("apiserver.log"))?,
            Process::spawn(&mut etcd, &file("etcd.log"))?,
        ];

        let mut config = Config::from_custom_kubeconfig(
            Kubeconfig::read_from(file("kubeconfig"))?,
            &KubeConfigOptions::default(),
        )
        .await?;
        config.proxy_url = None;
        let client = Client::try_from(config)?;
        eventually("the API server", async || {
            processes.iter_mut().try_for_each(Process::ensure_running)?;
            Ok(get_text(&client, "/readyz").await.ok())
        })
        .await?;

        Ok(Self { client, kubectl, _processes: processes, dir })
    }

    /// Starts kube-controller-manager with these controllers, given as its own flag takes them.
    pub async fn controllers(&self, names: &str) -> Result<Process> {
        let controllers = format!("--controllers={names}");
        // It creates its folder of plugins, which would otherwise be in /usr.
        let args = [&controllers, "--root-ca-file=tls.crt", "--flex-volume-plugin-dir=volumes"];
        self.component("kube-controller-manager", &args).await
    }

    pub(crate) async fn component(&self, program: &str, args: &[&str]) -> Result<Process> {
        let mut command = Command::new(provide(program).await?);
        command.current_dir(self.dir()).args(args);
        command.args(["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]);
        Process::spawn(&mut command, &self.dir().join(format!("{program}.log")))
    }

    /// Does what the manual tells a user to.
    async fn install(&self) -> Result<()> {
        let manifests = Command::new(built("sandyard")?).arg("crds").output()?.stdout;
        self.kubectl(&["apply", "--server-side", "-f", "-"], &String::from_utf8(manifests)?)
            .await?;
        self.tenant(OPERATOR_NAMESPACE).await?;
        self.crds_in_force().await
    }

    /// Waits until the CRDs and the policies, once applied, have taken effect.
    pub async fn crds_in_force(&self) -> Result<()> {
        for crd in sandyard_api::crds() {
            let crds = Api::<CustomResourceDefinition>::all(self.client.clone());
            await_condition(crds, &crd.name_any(), is_crd_established()).await?;
        }
        // kubectl has cached a list of resources from before the CRDs.
        fs::remove_dir_all(self.dir().join("cache"))?;
        // A policy takes a moment to come into force.
        let lie = format!(
            "{{apiVersion: sandyard.dev/v1alpha1, kind: AccessRequest, metadata: {{name: {}}}, spec: \
             {{workspaceRef: {{name: a}}, scopes: [exec], publicKey: {}=, asOwner: {{kind: User, name: b}}}}}}",
            unique("probe"),
            "A".repeat(43),
        );
        let denial = async || {
            self.kubectl(&["create", "--dry-run=server", "-f", "-"], &format!("---\n{lie}"))
                .await
                .err()
        };
        eventually("the policies", async || {
            Ok(denial().await.filter(|it| it.to_string().contains(policies::ACCESS)).map(drop))
        })
        .await
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// For logs and other files that should go when the cluster does.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir().join("kubeconfig")
    }

    pub fn kubectl_path(&self) -> &Path {
        &self.kubectl
    }

    /// Creates the namespace if need be.
    pub async fn tenant(&self, namespace: &str) -> Result<Tenant> {
        Tenant::create(self.client.clone(), namespace).await
    }

    /// Returns what kubectl printed. Its failure is an error that holds its complaint.
    pub async fn kubectl(&self, args: &[&str], input: &str) -> Result<String> {
        let Output { status, stdout, stderr } =
            self.run(&self.kubectl, args, input.as_bytes()).await?;
        ensure!(
            status.success(),
            "kubectl {}: {}",
            args.join(" "),
            String::from_utf8_lossy(&stderr)
        );
        Ok(String::from_utf8(stdout)?)
    }

    /// Runs a program that has this cluster in its `KUBECONFIG`.
    pub async fn run(&self, program: &Path, args: &[&str], input: &[u8]) -> Result<Output> {
        process::run(self.command(program).args(args), input).await
    }

    pub fn command(&self, program: &Path) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program);
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.dir().join("cache"))
            .kill_on_drop(true);
        command
    }

    /// How many writes to these resources the API server has taken so far, by its own count.
    pub async fn writes(&self, resources: &[&str]) -> Result<u64> {
        let metrics = get_text(&self.client, "/metrics").await?;
        let has = |line: &str, label, values: &[&str]| {
            values.iter().any(|value| line.contains(&format!(",{label}=\"{value}\"")))
        };
        let requests = metrics.lines().filter(|line| {
            line.starts_with("apiserver_request_total{") && line.contains("dry_run=\"\"")
        });
        let writes = requests.filter(|line| {
            has(line, "resource", resources)
                && has(line, "verb", &["POST", "PUT", "PATCH", "APPLY"])
        });
        Ok(writes.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>()
            as u64)
    }
}

async fn get_text(client: &Client, path: &str) -> Result<String> {
    Ok(client
        .request_text(
            kube::core::Request::new("").get(path.trim_start_matches('/'), &Default::default())?,
        )
        .await?)
}

fn kubeconfig(address: SocketAddrV4, certificate: &Path, token: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandyard",
        "clusters": [{"name": "sandyard", "cluster": {"server": format!("https://{address}"), "certificate-authority": certificate}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "sandyard", "context": {"cluster": "sandyard", "user": "admin"}}],
    });
    config.to_string()
}

/// From below the range that the kernel hands out, so that nothing takes one before its server is up.
pub(crate) fn free_ports<const N: usize>() -> Result<[u16; N]> {
    const RANGE: Range<u32> = 12_000..32_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| (std::process::id() % 199 * 100).into());
    let candidates =
        RANGE.map(|_| (RANGE.start + NEXT.fetch_add(1, Relaxed) % RANGE.len() as u32) as u16);
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    let ports: Vec<_> = candidates.filter(is_free).take(N).collect();
    ports.try_into().ok().context("no port is free")
}
