//! Private repositories.

use axum::Router;
use axum::http::Uri;
use axum::response::Redirect;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use sandyard_git_server::GitServer;
use sandyard_protocol::boot::{Config, GitCredentials};

use crate::agent::running;
use crate::config::{checkout, plain, private_checkout, steps};
use crate::guest::Guest;

const PASSWORD: &str = r#"s3cret '"$x %s\n@:/"#;
const SSH_URL: &str = "dev@127.0.0.1:/srv/repo";

fn private_repository() -> GitServer {
    let server = GitServer::start(Some(("ci", PASSWORD))).unwrap();
    server.commit("main", &[("README", "private")]).unwrap();
    server
}

fn basic(password: &str) -> GitCredentials {
    GitCredentials::Basic { username: "ci".into(), password: password.into() }
}

#[tokio::test]
async fn a_password_opens_the_repository_and_is_kept_nowhere() {
    let server = private_repository();
    let (mut guest, agent) = running();
    guest.sh("HOME=/home/dev git config --global credential.helper store");

    let failure = agent.fails(&checkout(&server.url(), None)).await;
    assert_eq!(failure.cause, "the repository needs credentials, or does not exist");
    let failure = agent.fails(&private_checkout(&server.url(), basic("wrong"))).await;
    assert_eq!(failure.cause, "the repository refused the credentials");

    // The trace puts the arguments of all that git runs on the disk, where they are searched.
    let env = vec![plain("GIT_TRACE", "/tmp/trace")];
    let config = private_checkout(&server.url(), basic(&format!("{PASSWORD}\n")));
    agent.boots(&Config { env, steps: steps(&["env > seen"]).steps, ..config }).await;
    assert_eq!(guest.read("/workspace/README"), "private");
    assert!(guest.read("/tmp/trace").contains("git fetch"));
    guest.assert_not_on_disk("s3cret");
    guest.assert_not_on_disk(&BASE64.encode("ci:s3cret"));
}

#[tokio::test]
async fn a_password_and_its_base64_form_are_redacted() {
    let server = private_repository();
    let (_guest, agent) = running();
    let script = r#"echo "$COPY"; printf 'ci:%s' "$COPY" | base64 | tr -d =; false"#;
    let config = private_checkout(&server.url(), basic(PASSWORD));
    let config =
        Config { env: vec![plain("COPY", PASSWORD)], steps: steps(&[script]).steps, ..config };
    assert_eq!(agent.fails(&config).await.output, "[redacted]\n[redacted]\n");
}

#[tokio::test]
async fn a_password_does_not_follow_a_redirect_to_another_server() {
    let server = private_repository();
    let port = server.port();
    let moved = async move |uri: Uri| Redirect::temporary(&format!("http://127.0.0.1:{port}{uri}"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/repo.git", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(moved)).into_future());

    let (_guest, agent) = running();
    let failure = agent.fails(&private_checkout(&url, basic(PASSWORD))).await;
    assert_eq!(failure.cause, "the repository needs credentials, or does not exist");
}

#[tokio::test]
async fn a_password_in_the_url_is_refused() {
    let server = private_repository();
    let (guest, agent) = running();
    let url = server.url().replace("://", "://ci:s3cret@");
    let failure = agent.fails(&checkout(&url, None)).await;
    assert_eq!(failure.cause, "the repository's URL holds a password, which belongs in a Secret");
    guest.assert_not_on_disk("s3cret");
}

/// Returns the private key, which is then on no disk, and the public one.
fn ssh_key(guest: &mut Guest) -> (String, String) {
    guest.sh("rm -f /dev/shm/key; ssh-keygen -q -t ed25519 -N '' -f /dev/shm/key");
    (guest.sh("cat /dev/shm/key"), guest.sh("cat /dev/shm/key.pub"))
}

/// Serves [`SSH_URL`] from an OpenSSH server that needs no port. Returns its `known_hosts` line.
fn serve_over_ssh(guest: &mut Guest, authorized_key: &str) -> String {
    guest.write("/srv/authorized_keys", authorized_key);
    guest.write(
        "/srv/sshd_config",
        "HostKey /srv/host_key\nAuthorizedKeysFile /srv/authorized_keys\nStrictModes no\n",
    );
    guest.write("/home/dev/.ssh/config", "ProxyCommand /usr/sbin/sshd -i -f /srv/sshd_config\n");
    guest.sh("chmod 600 /home/dev/.ssh/config; ssh-keygen -q -t ed25519 -N '' -f /srv/host_key
         git init -q /srv/repo; cd /srv/repo; printf private > README; git add README
         git -c user.name=Sandyard -c user.email=sandyard@example.com commit -q -m Start
         echo 127.0.0.1 $(cat /srv/host_key.pub)")
}

#[tokio::test]
async fn an_ssh_key_opens_the_repository_of_a_known_host_and_is_kept_nowhere() {
    let (mut guest, agent) = running();
    let (key, public_key) = ssh_key(&mut guest);
    let (other_key, other_public_key) = ssh_key(&mut guest);
    let known_host = serve_over_ssh(&mut guest, &public_key);
    let over_ssh = |identity: &str, known_hosts: &str| {
        let (identity, known_hosts) = (identity.into(), known_hosts.into());
        private_checkout(SSH_URL, GitCredentials::Ssh { identity, known_hosts })
    };

    for known_hosts in [String::new(), format!("127.0.0.1 {other_public_key}")] {
        let failure = agent.fails(&over_ssh(&key, &known_hosts)).await;
        assert_eq!(failure.cause, "the server's host key is not in known_hosts", "{failure:?}");
    }
    let failure = agent.fails(&over_ssh(&other_key, &known_host)).await;
    assert_eq!(failure.cause, "the repository refused the credentials", "{failure:?}");

    agent.boots(&over_ssh(&key.replace('\n', "\r\n"), &known_host)).await;
    assert_eq!(guest.read("/workspace/README"), "private");
    // The lines before it are much the same in every key, the host's included.
    guest.assert_not_on_disk(key.lines().nth(4).unwrap());
}
