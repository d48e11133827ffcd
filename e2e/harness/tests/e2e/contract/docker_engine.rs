//! Engines other than the shared one: a private one, a missing one and a false one.

use std::fs;
use std::future::IntoFuture;

use anyhow::Result;
use axum::routing::get;
use axum::{Json, Router};
use sandyard_e2e::docker::{Engine, ImageOptions};
use sandyard_providers::ErrorKind;
use serde_json::json;
use tokio::net::UnixListener;

use super::account::Account;
use super::docker::{check, on};
use super::{block_on, cases, failure};

#[test]
fn root_can_start_a_private_engine_beside_another() -> Result<()> {
    check(async |shared, _, _| {
        let dir = tempfile::tempdir()?;
        let started = Engine::start(dir.path()).await;
        if !rustix::process::geteuid().is_root() {
            assert!(started.is_err_and(|error| error.to_string().contains("needs root")));
            return Ok(());
        }
        let private = started?;
        let test = async |account: &Account, _: &str| cases::the_port_is_reachable(account).await;
        on(&private, ImageOptions::default(), test).await?;

        let client = private.client().clone();
        drop(private);
        assert!(client.ping().await.is_err());
        dir.close()?;
        cases::the_port_is_reachable(shared).await
    })
}

#[test]
fn an_imported_image_has_a_working_git_and_the_files_asked_for() -> Result<()> {
    let source = tempfile::tempdir()?;
    fs::create_dir(source.path().join("docs"))?;
    fs::write(source.path().join("docs/hello"), "hello")?;
    let options = ImageOptions { user: Some("dev"), extra: &[("/srv/app", source.path())] };
    block_on(async {
        let engine = super::docker::engine().await?;
        on(&engine, options, async |account, _| {
            let vm = account.workspace().await?;
            let script = "cd /srv/app && git init -qb main && git add . \
                && git -c user.name=dev -c user.email=dev@example.com commit -qm First \
                && git clone -q file:///srv/app ~/clone && cat ~/clone/docs/hello";
            assert_eq!(engine.exec(&vm.id, script).await?, "hello");
            assert!(engine.exec(&vm.id, "false").await.is_err());
            Ok(())
        })
        .await
    })
}

#[test]
fn only_an_engine_can_say_that_a_container_is_absent() -> Result<()> {
    block_on(async {
        let dir = tempfile::tempdir()?;
        let socket = dir.path().join("docker.sock");
        let endpoint = format!("unix://{}", socket.display());
        let spec = json!({"docker": {"pullPolicy": "Never"}});
        let provider = Account::new(spec, Some(&endpoint), None, None)?.provider;
        let error = provider.observe("ws-1").await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Transient);
        assert!(error.message.ends_with("docker.sock: no such socket"), "{error}");

        // It has a 404 for all else.
        let stranger = Router::new().route("/version", get(Json(json!({"ApiVersion": "1.41"}))));
        let server =
            tokio::spawn(axum::serve(UnixListener::bind(&socket)?, stranger).into_future());
        let error = provider.observe("ws-1").await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Transient);
        assert!(error.message.contains("404"), "{error}");
        assert_eq!(failure(provider.delete("ws-1").await), Some(ErrorKind::Transient));
        server.abort();
        Ok(())
    })
}
