//! Commands, files and the shell.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};
use pty_process::{Pty, Size};
use sandyard_api::{AccessRequest, Reason, Workspace};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::laptop::{DEADLINE, Laptop};
use crate::scenarios::world::World;

scenarios! {
    everywhere => [commands_and_files_pass_unchanged, only_an_explicit_wake_wakes],
    docker => [a_shell_survives_a_dropped_connection],
}

async fn commands_and_files_pass_unchanged(world: &World) -> Result<()> {
    world.image_environment("").await?;
    tokio::try_join!(world.ready_workspace("alice", ""), world.ready_workspace("bob", ""))?;
    let laptop = Laptop::new(world)?;
    let bytes: Vec<u8> = (0..3 << 20).map(|index: u32| (index ^ index >> 8) as u8).collect();
    fs::write(laptop.path("a 'b' é"), &bytes)?;

    let ran = laptop.run("cat a* | $S exec -i alice -- sh -c 'cat; echo oh >&2; exit 7'").await?;
    assert_eq!((ran.status.code(), ran.stdout == bytes), (Some(7), true));
    assert!(ran.stderr.ends_with(b"oh\n"));
    let arguments = laptop.sh(r#"$S exec alice -- printf '%s|' "a 'b' é" '$HOME' '' -n"#).await?;
    assert_eq!(arguments, "a 'b' é|$HOME||-n|");
    assert_eq!(laptop.sh("echo unread | $S exec alice -- cat").await?, "");
    assert_eq!(laptop.sh("$S exec -t alice -- sh -c 'test -t 1 && echo tty'").await?, "tty");
    assert_eq!(laptop.sh("$S exec alice -- seq 9999999 | head -n 1").await?, "1");
    let receipt = laptop.json("$S exec -o json alice -- echo 'a  b'").await?;
    assert_eq!([&receipt["stdout"], &receipt["exitCode"]], [&json!("a  b\n"), &json!(0)]);

    // One grant served all those, and only its owner can read it.
    assert_eq!(world.list::<AccessRequest>().await?.len(), 1);
    let grant = laptop.cached_grants()?.remove(0);
    let modes = [fs::metadata(&grant)?, fs::metadata(grant.with_file_name(""))?];
    assert_eq!(modes.map(|metadata| metadata.mode() & 0o777), [0o600, 0o700]);

    laptop.misdirect(&world.ready::<Workspace>("bob").await?.url.context("no URL")?)?;
    laptop.sh("$S exec alice -- sh -c 'echo once >>count'").await?;
    assert_eq!(world.sh("alice", "cat count").await?, "once");
    assert_eq!(world.sh("bob", "ls").await?, "");

    laptop
        .sh(r"mkdir -p tree/empty; mv a\ * tree; printf 'a\r\n' >tree/run; chmod +x tree/run")
        .await?;
    assert_eq!(laptop.json("$S cp -o json tree alice:").await?["files"], 2);
    laptop.sh("$S cp alice:/workspace/tree back; diff -r tree back; test -x back/run").await?;
    laptop.sh(r#"$S cp tree/a\ * alice:'c: "d"'; $S cp alice:'c: "d"' ./e:f"#).await?;
    assert!(fs::read(laptop.path("e:f"))? == bytes);
    laptop.refused("$S cp alice:/etc/passwd .", "/workspace").await?;
    laptop.refused("$S cp tree back", "NAME:PATH").await?;
    laptop.refused("$S exec carol -- true", "not found in namespace").await
}

async fn only_an_explicit_wake_wakes(world: &World) -> Result<()> {
    world
        .image_environment("sleepMode: Stop\nonBoot: [{name: count, run: echo boot >> boots.log}]")
        .await?;
    world.ready_workspace("alice", "").await?;
    let laptop = Laptop::new(world)?;
    laptop.sh("$S exec alice -- true").await?;

    world.power("alice", "Stopped").await?;
    laptop.refused("$S wake alice", "power: Stopped").await?;
    assert_eq!(world.power("alice", "OnDemand").await?.summary.reason(), Some(Reason::Stopped));
    for command in ["exec alice -- true", "cp alice:a .", "port-forward alice :80", "logs alice"] {
        laptop.refused(&format!("$S {command}"), "asleep. Pass --wake").await?;
    }
    assert!(laptop.sh("$S why alice").await?.ends_with("Run `kubectl sandyard wake alice`."));
    assert_eq!(laptop.sh("$S exec --wake alice -- cat boots.log").await?, "boot\nboot");

    assert_eq!(laptop.sh("$S restart alice").await?, "workspace/alice restarted");
    assert_eq!(laptop.sh("$S wake alice").await?, "workspace/alice is awake");
    assert_eq!(laptop.sh("$S exec alice -- cat boots.log").await?, "boot\nboot\nboot");
    Ok(())
}

async fn a_shell_survives_a_dropped_connection(world: &World) -> Result<()> {
    world.image_environment("").await?;
    world.ready_workspace("alice", "").await?;
    let laptop = Laptop::new(world)?;
    let first = laptop.run("echo 'exit 3' | $S shell alice").await?;
    assert_eq!(first.status.code(), Some(3));

    // The cached grant now leads through a relay, which can be cut.
    let url = world.ready::<Workspace>("alice").await?.url.context("no URL")?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    laptop.misdirect(&format!("http://{}", listener.local_addr()?))?;
    let relay = tokio::spawn(async move {
        let mut agent = TcpStream::connect(url.trim_start_matches("http://")).await?;
        copy_bidirectional(&mut listener.accept().await?.0, &mut agent).await
    });

    let (pty, pts) = pty_process::open()?;
    pty.resize(Size::new(30, 100))?;
    let shell = pty_process::Command::new(laptop.path("bin/kubectl-sandyard"));
    let mut shell =
        shell.args(["shell", "alice"]).envs(laptop.variables()).kill_on_drop(true).spawn(pts)?;
    let mut screen = Screen { pty, shown: Vec::new() };
    screen.enter("kept=$((6*7)); echo first-$kept", "first-42").await?;
    relay.abort();
    screen.enter("", "Reconnecting").await?;
    screen.enter("echo second-$kept $(stty size)", "second-42 30 100").await?;
    screen.pty.resize(Size::new(40, 120))?;
    let resized = "until stty size | grep 120; do sleep 0.1; done";
    screen.enter(resized, "40 120").await?;
    assert_eq!(String::from_utf8_lossy(&screen.shown).matches("first-42").count(), 1);
    screen.pty.write_all(b"exit 5\n").await?;
    assert_eq!(timeout(DEADLINE, shell.wait()).await??.code(), Some(5));
    Ok(())
}

struct Screen {
    pty: Pty,
    shown: Vec<u8>,
}

impl Screen {
    async fn enter(&mut self, line: &str, awaited: &str) -> Result<()> {
        self.pty.write_all(format!("{line}\n").as_bytes()).await?;
        while !String::from_utf8_lossy(&self.shown).contains(awaited) {
            let read = timeout(DEADLINE, self.pty.read_buf(&mut self.shown)).await;
            ensure!(matches!(read, Ok(Ok(1..))), "{}", String::from_utf8_lossy(&self.shown));
        }
        Ok(())
    }
}
