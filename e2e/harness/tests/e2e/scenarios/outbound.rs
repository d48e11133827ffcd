//! Vendors and VMs behind a proxy and a private CA.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use sandyard_api::{Provider, Reason};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_rustls::TlsAcceptor;

use super::loopback::{Server, relay};
use super::world::{World, message};

scenarios! {
    alone => [vendor_and_agent_calls_follow_the_proxy_and_the_ca_file],
}

/// Two names for the one front, so that `NO_PROXY` can tell them apart.
const VENDOR: &str = "localhost";
const VMS: &str = "127.0.0.1";

const PLAIN: &str = "http://127.0.0.1:";

async fn vendor_and_agent_calls_follow_the_proxy_and_the_ca_file(world: &World) -> Result<()> {
    let ca_file = world.stack.cluster.dir().join("front.pem");
    let (certificate, [front, _behind]) = tls_front().await?;
    std::fs::write(&ca_file, certificate)?;
    let endpoint =
        world.site.sim().url().replace(PLAIN, &format!("https://{VENDOR}:{}/", front.port));
    let untrusting = world.own_operator("", &[("HTTPS_PROXY", ""), ("https_proxy", "")]).await?;
    world.edit::<Provider>(world.provider(), json!({"endpoint": endpoint})).await?;
    let status = world.reason::<Provider>(world.provider(), Reason::ProviderUnavailable).await?;
    assert!(message(&status.summary).contains("certificate"), "{status:?}");
    drop(untrusting);

    world.image_environment("").await?;
    for (workspace, direct, proxied) in [("alice", VMS, VENDOR), ("bob", VENDOR, VMS)] {
        let hosts = Arc::default();
        let proxy = proxy(Arc::clone(&hosts), front.port).await?;
        let address = format!("{PLAIN}{}", proxy.port);
        let args = format!("--ca-file {}", ca_file.display());
        let _operator =
            world.own_operator(&args, &[("HTTPS_PROXY", &address), ("NO_PROXY", direct)]).await?;
        world.ready_workspace(workspace, "").await?;
        assert_eq!(*hosts.lock().unwrap(), [proxied.to_owned()].into());
    }
    Ok(())
}

/// Leads to any port of this host, the API server's too, and notes the names asked for at `front`.
async fn proxy(hosts: Arc<Mutex<BTreeSet<String>>>, front: u16) -> Result<Server> {
    Server::tcp(move |stream| {
        let hosts = hosts.clone();
        async move {
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut head).await? > "\r\n".len() {}
            let host = head.strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next());
            let (name, port) = host.and_then(|it| it.rsplit_once(':')).context("no CONNECT")?;
            let port = port.parse()?;
            if port == front {
                hosts.lock().unwrap().insert(name.to_owned());
            }
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            relay(&mut stream, port).await
        }
    })
    .await
}

/// Serves each `http://127.0.0.1:PORT` as `https://HOST:FRONT/PORT`. Returns its certificate too.
async fn tls_front() -> Result<(String, [Server; 2])> {
    let behind = Server::http(
        axum::Router::new().fallback(forward).layer(axum::extract::DefaultBodyLimit::disable()),
    )
    .await?;
    let identity = rcgen::generate_simple_self_signed([VENDOR, VMS].map(String::from))?;
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let ring = CryptoProvider::get_default().context("TLS is not set up")?;
    let config = ServerConfig::builder_with_provider(ring.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())?;
    let (acceptor, port) = (TlsAcceptor::from(Arc::new(config)), behind.port);
    let front = Server::tcp(move |stream| {
        let handshake = acceptor.accept(stream);
        async move { relay(&mut handshake.await?, port).await }
    })
    .await?;
    Ok((identity.cert.pem(), [front, behind]))
}

/// Rewrites the addresses of VMs in the answer, so that agents are reached through the front too.
async fn forward(
    method: Method,
    uri: Uri,
    mut headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    let exchange = async {
        let host = headers.remove("host").context("no host")?.to_str()?.replace(VENDOR, VMS);
        let url = format!("{PLAIN}{}", &uri.to_string()[1..]);
        let answer =
            sandyard_e2e::http()?.request(method, url).headers(headers).body(body).send().await?;
        anyhow::Ok((
            answer.status(),
            answer.text().await?.replace(PLAIN, &format!("https://{host}/")),
        ))
    };
    exchange.await.unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, error.to_string()))
}
