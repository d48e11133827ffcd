//! Previews and the web terminal in headless Chromium. The checks are in `e2e/browser`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sandyard_e2e::programs::provide;
use sandyard_protocol::grant::Grant;
use sandyard_protocol::user::UserClient;
use serde_json::json;
use tokio::process::Command;

use super::world::World;

scenarios! {
    vercel => [a_vite_app_is_previewed_with_hot_reload, the_web_terminal_outlasts_a_reload],
}

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../browser");
const SCREENSHOTS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/screenshots");

/// It waits for the browser's word, so that there is a placeholder to see.
const VITE: &str = "until [ -e start ]; do sleep 0.1; done; \
    LD_LIBRARY_PATH=$PWD/runtime exec runtime/node browser/node_modules/vite/bin/vite.js browser/app --port $PORT";

async fn a_vite_app_is_previewed_with_hot_reload(world: &World) -> Result<()> {
    world
        .image_environment(&format!("services: [{{name: web, port: 5173, run: {VITE:?}}}]"))
        .await?;
    world.workspace("alice", "").await?;
    let grant = world.grant("alice", json!({"scopes": ["files", "preview:web"]})).await?;

    let agent =
        UserClient::new(grant.url.as_ref().context("no address")?, grant.token.clone().into())?;
    agent.upload(Path::new(TESTS), Path::new("browser"), drop).await?;
    agent.mkdir("/workspace/runtime").await?;
    for file in node_runtime().await? {
        let name = file.file_name().context("a file has no name")?;
        agent.upload(&file, &Path::new("runtime").join(name), drop).await?;
    }
    run_in_chromium("preview.js", &grant).await
}

async fn the_web_terminal_outlasts_a_reload(world: &World) -> Result<()> {
    world.image_environment("").await?;
    world.workspace("alice", "").await?;
    let grant = world.grant("alice", json!({"scopes": ["terminal"]})).await?;
    run_in_chromium("terminal.js", &grant).await
}

/// Node, and those of its libraries that are not the system's, which a guest sees anyway.
async fn node_runtime() -> Result<Vec<PathBuf>> {
    // What is on PATH may be a version manager's script.
    let node =
        output(Command::new(provide("node").await?).args(["--print", "process.execPath"])).await?;
    let node = node.trim_end();
    let linked = output(Command::new("ldd").arg(node)).await?;
    let libraries =
        linked.lines().filter_map(|line| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0));
    let its_own =
        libraries.filter(|path| !path.starts_with("/lib") && !path.starts_with("/usr/lib"));
    Ok(its_own.chain([node]).map(PathBuf::from).collect())
}

async fn run_in_chromium(script: &str, grant: &Grant) -> Result<()> {
    ensure!(Path::new(TESTS).join("node_modules").exists(), "run `npm ci` in {TESTS}");
    let mut node = Command::new(provide("node").await?);
    node.current_dir(TESTS).args(["--test-reporter=spec", script]);
    node.env("GRANT", serde_json::to_string(grant)?).env("SCREENSHOTS", SCREENSHOTS);
    print!("{}", output(node.env("CHROMIUM", provide("chromium").await?)).await?);
    Ok(())
}

async fn output(command: &mut Command) -> Result<String> {
    let output = command.kill_on_drop(true).output().await?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(
        output.status.success(),
        "{:?} failed:\n{stdout}{stderr}",
        command.as_std().get_program()
    );
    Ok(stdout.into_owned())
}
