//! The chart's whole life on a real kubelet, with the real image and the chart's own rights.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use sandyard_api::{GoldenImage, Reason, Workspace};
use sandyard_e2e::cluster::{Cluster, OPERATOR_NAMESPACE};
use sandyard_e2e::docker::{ImageOptions, root_filesystem};
use sandyard_e2e::node::{HOST_NAME, Node, enclosure};
use sandyard_e2e::process::{Process, output};
use sandyard_e2e::programs::{agent, built, provide};
use sandyard_e2e::site::Site;
use sandyard_e2e::tenant::Tenant;
use sandyard_e2e::{eventually, install_tls, source_path};
use sandyard_git_server::GitServer;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{CHART, building, quickstart};

const REPOSITORY: &str = "sandyard.test/operator";
const PAUSE: &str = "sandyard.test/pause:1";
const IMAGES: &str = "images.tar";
const VENDOR_PORT: u16 = 8443;
const PROXY_PORT: u16 = 3128;

#[tokio::test]
#[ignore = "needs root; e2e/test --full runs it"]
async fn the_same_vms_outlive_a_leader_an_upgrade_and_a_reinstall() -> Result<()> {
    if !enclosure::is_inside() {
        enclosure::ensure_root()?;
        let inputs = TempDir::with_prefix("sandyard-images-")?;
        save_images(inputs.path()).await?;
        provide("helm").await?;
        return enclosure::rerun(&["kubelet::", "--ignored", "--nocapture"], inputs.path()).await;
    }

    install_tls();
    let node = Node::start(&Path::new(enclosure::INPUTS).join(IMAGES), PAUSE).await?;
    let outcome = life(&node).await;
    if outcome.is_err() {
        let pods = node.cluster.kubectl(&["-nsandyard", "describe", "pods"], "").await;
        for said in [pods, logs(&node.cluster).await] {
            eprintln!("{}", said.unwrap_or_else(|error| error.to_string()));
        }
    }
    outcome
}

async fn life(node: &Node) -> Result<()> {
    let cluster = &node.cluster;
    let (own, team) =
        (cluster.tenant(OPERATOR_NAMESPACE).await?, cluster.tenant(quickstart::NAMESPACE).await?);
    let restricted = "pod-security.kubernetes.io/enforce=restricted";
    cluster.kubectl(&["label", "namespace", OPERATOR_NAMESPACE, restricted], "").await?;
    let site = Site::simulated("vercel", &GitServer::start(None)?, &[]).await?;
    let (_tls, proxy) = (serve_over_tls(cluster, &site).await?, serve_proxy(cluster)?);

    helm_install(cluster, "install", &older_chart(cluster).await?, "").await?;
    cluster.crds_in_force().await?;
    quickstart::apply(&team, &site, &format!("https://{HOST_NAME}:{VENDOR_PORT}")).await?;
    let vms = quickstart::vms(&team).await?;
    let plugin = built("kubectl-sandyard")?;
    let exec =
        async |workspace, script| quickstart::exec(cluster, &plugin, workspace, script).await;
    quickstart::check(cluster, &plugin).await?;
    exec("alice", "echo unpushed > notes").await?;
    team.event("web", "Published").await?;
    let key = own.get::<Secret>("sandyard-signing-key").await?.data;

    kill_the_leader_during_a_build(node, &site, &own, &team).await?;

    team.put_secret("keys", &[("KEY", "carol's")]).await?;
    let with_keys = "{environmentRef: {name: web}, envFrom: [{secretRef: {name: keys}}]}";
    team.put::<Workspace>("carol", with_keys).await?;
    team.reason::<Workspace>("carol", Reason::NamespaceNotServed).await?;
    let chart = source_path(CHART);
    let values = format!("servedNamespaces={{team}},proxy.url=http://{HOST_NAME}:{PROXY_PORT}");
    helm_install(cluster, "upgrade", &chart, &values).await?;
    let short_name =
        ["get", "crd/workspaces.sandyard.dev", "-ojsonpath={.spec.names.shortNames[0]}"];
    assert_eq!(cluster.kubectl(&short_name, "").await?, "ws");
    team.ready::<Workspace>("carol").await?;
    assert_eq!(exec("carol", "echo $KEY; cat builds").await?, "carol's\nonce\n");
    assert!(proxy.log().contains(&format!("CONNECT {HOST_NAME}:{VENDOR_PORT}")));

    let lasting = "crds,validatingadmissionpolicies,validatingadmissionpolicybindings,\
        providers,goldenimages,environments,workspaces";
    let identities = "-ocustom-columns=UID:.metadata.uid,DELETED:.metadata.deletionTimestamp";
    let lasting = async || cluster.kubectl(&["get", "-A", lasting, identities], "").await;
    let (objects, count) = (lasting().await?, site.vms().await?.len());
    helm(cluster, &["uninstall", "sandyard"]).await?;
    eventually("the Pods to go", async || Ok(own.list::<Pod>().await?.is_empty().then_some(())))
        .await?;
    assert_eq!(lasting().await?, objects);

    helm_install(cluster, "install", &chart, &values).await?;
    assert_eq!(exec("alice", "cat notes boots.log").await?, "unpushed\nhello\n");
    assert_eq!((quickstart::vms(&team).await?, site.vms().await?.len()), (vms, count));
    assert_eq!(own.get::<Secret>("sandyard-signing-key").await?.data, key);
    let logs = logs(cluster).await?;
    assert!(!logs.is_empty() && !logs.to_lowercase().contains("forbidden"), "{logs}");
    logs.lines().try_for_each(|line| serde_json::from_str::<Value>(line).map(drop))?;

    // The rights to take things down, and to rotate the key.
    team.delete::<Workspace>("carol").await?;
    assert_eq!(site.vms().await?.len(), count - 1);
    own.annotate::<Secret>("sandyard-signing-key", sandyard_api::annotations::ROTATE, "1").await?;
    eventually("a new key", async || {
        Ok((own.get::<Secret>("sandyard-signing-key").await?.data != key).then_some(()))
    })
    .await
}

async fn kill_the_leader_during_a_build(
    node: &Node,
    site: &Site,
    own: &Tenant,
    team: &Tenant,
) -> Result<()> {
    let step = "echo once >> builds; until [ -e go ]; do sleep 0.2; done";
    let source = json!({"build": {"steps": [{"name": "wait", "run": step}]}});
    team.edit::<GoldenImage>("web", json!({"source": source, "checks": null})).await?;
    let builder = eventually("the step to start", async || {
        for vm in site.vms().await? {
            if site.sh(&vm.id, "test -e /workspace/builds").await.is_ok() {
                return Ok(Some(vm.id));
            }
        }
        Ok(None)
    })
    .await?;

    let leader = async || {
        let holder = own.get::<Lease>("sandyard").await?.spec.and_then(|it| it.holder_identity);
        let mut pods = own.list::<Pod>().await?.into_iter().map(|pod| pod.name_any());
        anyhow::Ok(holder.and_then(|holder| pods.find(|pod| holder.starts_with(pod))))
    };
    let killed = leader().await?.context("no Pod holds the lease")?;
    node.kill(&killed).await?;
    // Or the kubelet would start it again, and it might win the lease back.
    own.delete::<Pod>(&killed).await?;
    eventually("another leader", async || leader().await).await?;

    site.sh(&builder, "touch /workspace/go").await?;
    let golden = team.ready::<GoldenImage>("web").await?;
    assert_eq!((golden.current_revision, golden.latest_revision), (Some(2), Some(2)));
    Ok(())
}

/// Builds the image as the manual says, and saves it beside one to hold a Pod's namespaces.
async fn save_images(dir: &Path) -> Result<()> {
    let image = format!("{REPOSITORY}:{}", env!("CARGO_PKG_VERSION"));
    let docker = async |args: &[&str]| {
        output(tokio::process::Command::new("docker").args(args).current_dir(dir)).await
    };
    let mut build = building(source_path("image/operator/build"));
    output(build.args(["--debug", &image]).env("SANDYARD_AGENT", agent()?)).await?;
    fs::write(dir.join("pause.tar"), root_filesystem(ImageOptions::default())?)?;
    docker(&["import", r#"--change=ENTRYPOINT ["/bin/sleep", "infinity"]"#, "pause.tar", PAUSE])
        .await?;
    let saved = docker(&["save", "--output", IMAGES, &image, PAUSE]).await;
    docker(&["rmi", &image, PAUSE]).await.and(saved).map(drop)
}

/// A copy of the chart with a CRD that differs, so that an upgrade has something to change.
async fn older_chart(cluster: &Cluster) -> Result<std::path::PathBuf> {
    let copy = cluster.dir().join("older");
    output(tokio::process::Command::new("cp").arg("-R").arg(source_path(CHART)).arg(&copy)).await?;
    let crds = copy.join("generated/crds.yaml");
    let (now, before) = ("- ws\n", "- older\n");
    let yaml = fs::read_to_string(&crds)?;
    assert!(yaml.contains(now));
    fs::write(crds, yaml.replace(now, before))?;
    Ok(copy)
}

/// Puts the simulator behind a name and a private CA, which the ConfigMap `ca` holds.
async fn serve_over_tls(cluster: &Cluster, site: &Site) -> Result<Process> {
    let identity = rcgen::generate_simple_self_signed([HOST_NAME.to_owned()])?;
    let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    let literal = format!("--from-literal=ca.crt={certificate}");
    cluster.kubectl(&["-nsandyard", "create", "configmap", "ca", &literal], "").await?;
    fs::write(cluster.dir().join("vendor.pem"), certificate + &key)?;
    let mut socat = Command::new("socat");
    socat.arg(format!("OPENSSL-LISTEN:{VENDOR_PORT},fork,cert=vendor.pem,verify=0"));
    socat.arg(site.sim().url().replace("http://", "TCP:")).current_dir(cluster.dir());
    Process::spawn(&mut socat, &cluster.dir().join("socat.log"))
}

fn serve_proxy(cluster: &Cluster) -> Result<Process> {
    let config = cluster.dir().join("tinyproxy.conf");
    fs::write(&config, format!("Port {PROXY_PORT}\nTimeout 600\nLogLevel Connect\n"))?;
    let mut proxy = Command::new("tinyproxy");
    Process::spawn(proxy.args(["-d", "-c"]).arg(config), &cluster.dir().join("proxy.log"))
}

async fn helm_install(cluster: &Cluster, verb: &str, chart: &Path, values: &str) -> Result<()> {
    let always = format!(
        "image.repository={REPOSITORY},image.pullPolicy=Never,inventoryInterval=5s,\
         caConfigMapRef.name=ca,caConfigMapRef.key=ca.crt"
    );
    helm(cluster, &[verb, "sandyard", &chart.to_string_lossy(), "--set", &always, "--set", values])
        .await
}

async fn helm(cluster: &Cluster, args: &[&str]) -> Result<()> {
    let mut helm = cluster.command(&provide("helm").await?);
    output(helm.args(args).args(["--namespace", OPERATOR_NAMESPACE, "--wait", "--timeout=3m"]))
        .await
        .map(drop)
}

async fn logs(cluster: &Cluster) -> Result<String> {
    let args = ["-nsandyard", "logs", "--selector=app.kubernetes.io/name=sandyard", "--tail=200"];
    cluster.kubectl(&args, "").await
}
