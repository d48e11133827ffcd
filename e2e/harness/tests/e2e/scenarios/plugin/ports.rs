//! Services, tunnels, links and SSH.

use std::fs;

use anyhow::{Context, Result};
use sandyard_e2e::{eventually, http};
use sandyard_protocol::{exec, files};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::laptop::Laptop;
use crate::scenarios::world::World;

scenarios! {
    everywhere => [services_are_reached_and_read, openssh_works_through_the_printed_config],
}

/// The test image's perl has no modules.
pub const WEB_SERVER: &str = r#"exec perl -e '$| = 1; socket S, 2, 1, 0; setsockopt S, 1, 2, 1;
    bind S, pack "S n C4 x8", 2, $ENV{PORT}, 127, 0, 0, 1 or die; listen S, 9; print "listening\n";
    $SIG{PIPE} = "IGNORE"; while (accept C, S) { while (<C>) { last if /^\r$/ }
    print C "HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello"; close C }'"#;

async fn serving_workspace(world: &World) -> Result<Laptop> {
    let services = json!([
        {"name": "web", "run": WEB_SERVER, "port": 3000},
        {"name": "worker", "run": "echo working; sleep 999"},
    ]);
    world.image_environment(&format!("services: {services}")).await?;
    world.ready_workspace("alice", "").await?;
    let laptop = Laptop::new(world)?;
    assert_eq!(laptop.start("$S logs alice web -f")?.line().await?, "listening");
    Ok(laptop)
}

async fn services_are_reached_and_read(world: &World) -> Result<()> {
    let (laptop, http) = (serving_workspace(world).await?, http()?);
    laptop.refused("$S logs alice", "Name one of: web, worker").await?;
    let mut log = laptop.start("$S logs alice worker -f -o json")?;
    let working = json!({"service": "worker", "line": "working"}).to_string();
    assert_eq!(log.line().await?, working);
    assert_eq!(laptop.json("$S restart alice --service worker -o json").await?["restarts"], 1);
    while log.line().await? != working {}
    assert_eq!(laptop.sh("$S logs alice worker | grep -c working").await?, "2");

    let mut forward = laptop.start("$S port-forward alice :3000 -o json")?;
    let port = serde_json::from_str::<Value>(&forward.line().await?)?["local"].clone();
    for _ in 0..2 {
        assert_eq!(
            http.get(format!("http://127.0.0.1:{port}")).send().await?.text().await?,
            "hello"
        );
    }
    laptop.refused(&format!("$S port-forward alice {port}:3000"), "Cannot listen").await?;
    assert_eq!(forward.interrupt().await?, Some(0));

    let grant = laptop.json("$S token alice --scope exec --ttl 5m").await?;
    let text = |value: &Value| value.as_str().map(str::to_owned).context("not in the grant");
    for (route, status) in [(exec::RECEIPTS, 200), (files::routes::LIST, 401)] {
        let request = http.get(text(&grant["url"])? + route).bearer_auth(text(&grant["token"])?);
        assert_eq!(request.send().await?.status(), status);
    }
    let (preview, has_previews) = (
        "$S token alice --scope exec --scope preview:web",
        world.site.vendor.capabilities().previews,
    );
    if has_previews {
        assert!(text(&laptop.json(preview).await?["links"]["preview:web"])?.contains("?token="));
    } else {
        laptop.refused(preview, "has no previews").await?;
    }
    laptop.refused("$S token alice --ttl 1h", "at most 10m").await?;

    laptop.sh(r#"printf '#!/bin/sh\necho "$1" >opened' >browser; chmod +x browser"#).await?;
    let mut open = laptop.start("env BROWSER=./browser $S open alice")?;
    let link = open.line().await?;
    let opened = || fs::read_to_string(laptop.path("opened")).unwrap_or_default();
    eventually("the browser", async || Ok((opened().trim() == link).then_some(()))).await?;
    let page = http.get(&link).send().await?;
    assert_eq!(page.headers().contains_key("set-cookie"), has_previews);
    assert!(has_previews || page.text().await? == "hello");
    assert_eq!(open.interrupt().await?, Some(0));
    let link = laptop.start("$S open alice --terminal --print")?.line().await?;
    assert!(link.contains("#token="));
    assert_eq!(http.get(link).send().await?.status(), 200);
    Ok(())
}

async fn openssh_works_through_the_printed_config(world: &World) -> Result<()> {
    let laptop = serving_workspace(world).await?;
    laptop.sh("$S ssh-config --kubeconfig kubeconfig >all; $S ssh-config alice >one").await?;
    // It needs nothing from the shell that printed it.
    let ran =
        laptop.run("echo in | KUBECONFIG=none ssh -F all alice.sandyard 'cat; exit 4'").await?;
    assert_eq!((ran.status.code(), &*ran.stdout), (Some(4), &b"in\n"[..]), "{ran:?}");

    laptop.sh(r#"mkdir tree; seq 300000 >"tree/a 'b' é""#).await?;
    laptop.sh("scp -F one -r tree alice.sandyard:/workspace/").await?;
    laptop.sh("rsync -rt -e 'ssh -F one' alice.sandyard:/workspace/tree/ back").await?;
    laptop.sh("diff -r tree back").await?;

    let _forward = laptop.start("ssh -F one -N -L ./web:127.0.0.1:3000 alice.sandyard")?;
    let connect = async || Ok(UnixStream::connect(laptop.path("web")).await.ok());
    let (mut web, mut answer) = (eventually("ssh to listen", connect).await?, String::new());
    web.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
    web.read_to_string(&mut answer).await?;
    assert!(answer.ends_with("hello"), "{answer}");
    Ok(())
}
