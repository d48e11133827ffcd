//! Working in a workspace, beside Docker's own ways into the same container.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use sandyard_api::{Environment, Workspace};
use sandyard_e2e::cluster::{Cluster, Storage};
use sandyard_e2e::docker::Engine;
use sandyard_e2e::operator::Operator;
use sandyard_e2e::programs::built;
use sandyard_e2e::site::Site;
use sandyard_e2e::{eventually, http, with_cleanup};
use sandyard_git_server::GitServer;
use sandyard_protocol::exec::ExecRequest;
use sandyard_protocol::user::UserClient;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Row, median};

/// A web server that needs nothing but the image's perl. It answers any request with 1 KiB.
const SERVER: &str = r#"exec perl -e '
  socket(S, 2, 1, 0); setsockopt(S, 1, 2, 1); bind(S, pack("SnNx8", 2, $ENV{PORT}, 0)); listen(S, 16); $/ = "\r\n\r\n";
  while (accept(C, S)) { next if fork; syswrite(C, "HTTP/1.1 200 OK\r\nContent-Length: 1024\r\n\r\n" . "x" x 1024) while <C>; exit }'"#;

pub struct Desk<'a> {
    cluster: &'a Cluster,
    site: &'a Site,
    container: String,
    scratch: TempDir,
}

/// Gives a measure the Workspace `bench`, on Docker.
pub async fn on_docker(
    measure: impl AsyncFnOnce(&Desk<'_>) -> Result<Vec<Row>>,
) -> Result<Vec<Row>> {
    let engine =
        Engine::find().await.context("this measure needs a Docker engine, and none answers")?;
    let site = Site::docker(engine, &GitServer::start(None)?, None).await?;
    let mut rows = Vec::new();
    let work = async {
        let cluster = Cluster::start(Storage::Durable).await?;
        let _operator = Operator::start(&cluster, &[]).await?;
        let tenant = cluster.tenant("default").await?;
        site.register(&tenant).await?;
        let services = format!("services: [{{name: web, port: 3000, run: {SERVER:?}}}]");
        tenant
            .put::<Environment>(
                "dev",
                &format!(
                    "{{providerRef: {{name: {}}}, source: {{image: dev}}, {services}}}",
                    site.name
                ),
            )
            .await?;
        tenant.put::<Workspace>("bench", "environmentRef: {name: dev}").await?;
        let container = tenant.ready::<Workspace>("bench").await?.vm_id.context("it has no VM")?;
        rows =
            measure(&Desk { cluster: &cluster, site: &site, container, scratch: TempDir::new()? })
                .await?;
        Ok(())
    };
    with_cleanup(work, site.clear()).await.map(|()| rows)
}

impl Desk<'_> {
    /// Runs a whole command line, as a user would, and returns its output.
    async fn run(&self, program: &Path, args: &[&str]) -> Result<Vec<u8>> {
        let plugins = built("kubectl-sandyard")?.with_file_name("");
        let path = std::env::join_paths(
            [plugins]
                .into_iter()
                .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())),
        )?;
        let mut command = self.cluster.command(program);
        command
            .env("PATH", path)
            .env("KUBECACHEDIR", self.cache())
            .env("DOCKER_HOST", self.site.engine().endpoint());
        let output = command.args(args).current_dir(&self.scratch).output().await?;
        ensure!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    }

    async fn plugin(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.run(self.cluster.kubectl_path(), &[&["sandyard"], args].concat()).await
    }

    async fn docker(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.run(Path::new("docker"), args).await
    }

    async fn grant(&self, scope: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&self.plugin(&["token", "bench", "--scope", scope]).await?)?)
    }

    fn cache(&self) -> PathBuf {
        self.scratch.path().join("cache")
    }
}

/// The median milliseconds of each, taken in turns so that both meet the same noise.
async fn race<A, B>(
    rounds: usize,
    ours: impl AsyncFn(usize) -> Result<A>,
    theirs: impl AsyncFn(usize) -> Result<B>,
) -> Result<(f64, f64)> {
    let (mut our_times, mut their_times) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        let began = Instant::now();
        ours(round).await?;
        let between = Instant::now();
        theirs(round).await?;
        our_times.push((between - began).as_secs_f64() * 1000.0);
        their_times.push(between.elapsed().as_secs_f64() * 1000.0);
    }
    Ok((median(our_times), median(their_times)))
}

pub async fn exec(desk: &Desk<'_>) -> Result<Vec<Row>> {
    let grant = desk.grant("exec").await?;
    let text = |field: &str| grant[field].as_str().unwrap_or_default();
    let agent = UserClient::new(text("url"), text("token").into())?;
    let request = ExecRequest { command: "true".into(), ..ExecRequest::default() };
    let ours = async |_| {
        ensure!(agent.exec(&request).await?.outcome.exit_code == Some(0));
        Ok(())
    };
    let api =
        race(41, ours, async |_| desk.site.engine().exec(&desk.container, "true").await).await?;

    let plugin = async |_| desk.plugin(&["exec", "bench", "--", "true"]).await;
    let docker = async |_| desk.docker(&["exec", &desk.container, "true"]).await;
    let warm = race(41, &plugin, &docker).await?;
    let without_a_token = async |round| {
        std::fs::remove_dir_all(desk.cache())?;
        plugin(round).await
    };
    let cold = race(41, without_a_token, &docker).await?;
    Ok(vec![
        Row::time_within("Exec through the API, ms", api.0, "Docker's exec API", api.1, 0.2),
        Row::time_within("kubectl sandyard exec, ms", warm.0, "docker exec", warm.1, 1.0),
        Row::time_within(
            "kubectl sandyard exec with no cached token, ms",
            cold.0,
            "docker exec",
            cold.1,
            1.0,
        ),
    ])
}

pub async fn copy(desk: &Desk<'_>) -> Result<Vec<Row>> {
    let scratch = desk.scratch.path();
    let mut noise = std::fs::File::open("/dev/urandom")?;
    std::io::copy(
        &mut (&mut noise).take(1 << 30),
        &mut std::fs::File::create(scratch.join("big"))?,
    )?;
    for number in 0..10_000 {
        let folder = scratch.join(format!("many/{}", number / 100));
        std::fs::create_dir_all(&folder)?;
        std::io::copy(
            &mut (&mut noise).take(100 + number % 4000),
            &mut std::fs::File::create(folder.join(number.to_string()))?,
        )?;
    }

    let mut rows = Vec::new();
    for (source, what) in [("big", "one 1 GiB file"), ("many", "10,000 small files")] {
        let (ours, theirs) = (
            |n| format!("bench:/workspace/ours-{n}"),
            |n| format!("{}:/workspace/theirs-{n}", desk.container),
        );
        let up = race(
            3,
            async |n| desk.plugin(&["cp", source, &ours(n)]).await,
            async |n| desk.docker(&["cp", source, &theirs(n)]).await,
        )
        .await?;
        std::fs::create_dir(scratch.join("back"))?;
        let down = race(
            3,
            async |n| desk.plugin(&["cp", &ours(n), "back"]).await,
            async |n| desk.docker(&["cp", &theirs(n), "back"]).await,
        )
        .await?;
        desk.run(Path::new("diff"), &["-r", source, "back/ours-0"]).await?;
        std::fs::remove_dir_all(scratch.join("back"))?;
        desk.site.sh(&desk.container, "rm -r /workspace/*").await?;
        rows.push(Row::time_within(format!("Upload of {what}, ms"), up.0, "docker cp", up.1, 1.0));
        rows.push(Row::time_within(
            format!("Download of {what}, ms"),
            down.0,
            "docker cp",
            down.1,
            1.0,
        ));
    }
    rows.push(Row::at_most(
        "The agent's peak resident MiB in those copies",
        agent_mib(desk, "VmHWM").await?,
        32.0,
    ));
    Ok(rows)
}

pub async fn preview(desk: &Desk<'_>) -> Result<Vec<Row>> {
    let idle = agent_mib(desk, "VmRSS").await?;
    let http = http()?;
    let link: reqwest::Url = desk.grant("preview:web").await?["links"]["preview:web"]
        .as_str()
        .context("no link")?
        .parse()?;
    let traded = http.get(link.clone()).send().await?;
    let cookie = traded
        .headers()
        .get("set-cookie")
        .context("no cookie")?
        .to_str()?
        .split(';')
        .next()
        .unwrap_or_default();

    let container = desk.site.engine().client().inspect_container(&desk.container, None).await?;
    let networks =
        container.network_settings.and_then(|settings| settings.networks).unwrap_or_default();
    let address = networks
        .into_values()
        .find_map(|network| network.ip_address)
        .context("the container has no address")?;
    // Both go straight to the container's address, so Docker's port forwarding is in neither.
    let get = async |port| {
        let response =
            http.get(format!("http://{address}:{port}/")).header("cookie", cookie).send().await?;
        ensure!(response.error_for_status()?.bytes().await?.len() == 1024);
        Ok(())
    };
    let preview_port = sandyard_protocol::launch::PREVIEW_PORTS[0];
    eventually("the service", async || Ok(get(preview_port).await.ok())).await?;
    let (ours, direct) =
        race(2001, async |_| get(preview_port).await, async |_| get(3000).await).await?;
    let overhead = Row {
        against: Some("a direct request"),
        theirs: Some(direct),
        ..Row::at_most("A request through a preview, ms", ours, 1.0)
    };
    Ok(vec![overhead, Row::at_most("An idle agent's resident MiB", idle, 10.0)])
}

async fn agent_mib(desk: &Desk<'_>, field: &str) -> Result<f64> {
    let script = format!("grep -h {field} $(grep -l '^Name:.sandyard-agent' /proc/[0-9]*/status)");
    let line = desk.site.sh(&desk.container, &script).await?;
    Ok(line.split_whitespace().nth(1).context("no agent runs")?.parse::<f64>()? / 1024.0)
}
