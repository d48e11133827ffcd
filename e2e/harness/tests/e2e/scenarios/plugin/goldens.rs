//! Promoting, rebuilding and following a build.

use anyhow::Result;
use sandyard_api::{GoldenImage, Reason};
use sandyard_protocol::routes;
use serde_json::json;

use super::laptop::Laptop;
use super::objects::developer;
use crate::scenarios::world::World;

scenarios! {
    vercel => [a_workspace_is_promoted_and_promoted_again, a_build_is_followed_by_those_who_may],
}

async fn a_workspace_is_promoted_and_promoted_again(world: &World) -> Result<()> {
    let admin = Laptop::new(world)?;
    world.source("", "touch notes local ~/.netrc ~/.toolrc").await?;
    admin.refused("$S promote nobody", "not found").await?;
    let promoted =
        admin.run("$S promote alice web --keep '~/.toolrc' --scrub /workspace/local").await?;
    let progress = String::from_utf8_lossy(&promoted.stderr);
    assert_eq!(promoted.stdout, b"golden/web revision 1 published\n", "{progress}");
    assert!(
        progress.contains("Scrubbed /root/.netrc") && !progress.contains("toolrc"),
        "{progress}"
    );

    let again = admin.json("$S promote alice golden/web -o json").await?;
    assert_eq!(again["status"]["currentRevision"], 2);
    assert_eq!(again["spec"]["keep"], json!(["~/.toolrc"]));
    admin.refused("$S promote alice web --check 'test -e local'", "Check \"check-1\"").await?;
    world.edit::<GoldenImage>("web", json!({"checks": null, "suspend": true})).await?;
    admin.refused("$S rebuild web", "is suspended").await?;

    for (words, offered) in [
        ("promote a", "alice"),
        ("promote alice w", "web"),
        ("rebuild w", "web"),
        ("logs g", "golden/web"),
    ] {
        assert_eq!(
            admin.sh(&format!("kubectl __complete sandyard {words}")).await?,
            format!("{offered}\n:4")
        );
    }
    Ok(())
}

async fn a_build_is_followed_by_those_who_may(world: &World) -> Result<()> {
    let (admin, alice) = (Laptop::new(world)?, developer(world, "alice").await?);
    let allow = async |resource, verbs: &[&str]| {
        world
            .allow(
                "alice",
                json!({"apiGroups": ["sandyard.dev"], "resources": [resource], "verbs": verbs}),
            )
            .await
    };
    allow("goldenimages", &["get", "watch"]).await?;
    world.put_secret("npm", &[("TOKEN", "the-npm-token")]).await?;
    let held = "until test -e go; do sleep 0.1; done; rm go";
    let check = format!("checks: [{{name: try, run: 'echo trying; {held}'}}]");
    world
        .golden(&format!("echo with $TOKEN; {held}"), "envFrom: [{secretRef: {name: npm}}]", &check)
        .await?;
    alice.refused("$S logs golden/web -f", "needs the verb get on goldenimages/log").await?;
    allow("goldenimages/log", &["get"]).await?;
    alice.sh("until $S logs golden/web | grep -q 'with .redacted.'; do sleep 0.1; done").await?;

    let mut status = world.reason::<GoldenImage>("web", Reason::Building).await?;
    let url = status.revisions.remove(0).disks.remove(0).builder.url.unwrap_or_default();
    let for_golden =
        |scope| json!({"workspaceRef": null, "goldenImageRef": {"name": "web"}, "scopes": [scope]});
    assert!(world.ask("", for_golden("exec")).await.is_err());
    let token = world.grant("", for_golden("log")).await?.token;
    for (route, status) in [(routes::BUILD_LOG, 200), (routes::INFO, 401), (routes::BOOT, 401)] {
        let answer = sandyard_e2e::http()?.get(format!("{url}{route}")).bearer_auth(&token).send();
        assert_eq!(answer.await?.status(), status);
    }

    let mut follower = alice.start("$S logs golden/web -f -o json")?;
    for awaited in ["with [redacted]", "trying"] {
        let record = loop {
            let record: serde_json::Value = serde_json::from_str(&follower.line().await?)?;
            if record["line"] == awaited {
                break record;
            }
        };
        world.site.sh(record["vm"].as_str().unwrap_or_default(), "touch /workspace/go").await?;
    }
    assert!(follower.line().await?.contains("Revision 1 is published"));
    assert!(alice.sh("$S logs golden/web").await?.contains("Check try took"));

    world.golden("echo no such package; exit 3", "", "").await?;
    world.reason::<GoldenImage>("web", Reason::StepFailed).await?;
    admin.refused("$S rebuild golden/web", "See `kubectl sandyard logs golden/web`").await?;
    assert_eq!(world.get::<GoldenImage>("web").await?.status.unwrap().latest_revision, Some(3));
    let evidence = alice.sh("$S logs golden/web -f").await?;
    assert!(
        evidence.starts_with("==> build\nno such package\nStep \"build\" exited with status 3"),
        "{evidence}"
    );
    world.source("", "true").await?;
    admin.refused("$S promote alice web", "is built from steps").await
}
