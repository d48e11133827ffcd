//! `start` and `prepare`.

use std::net::TcpListener;

use sandyard_protocol::launch::{EXIT_NEEDS_PREPARING, PORT, prepare_args, start_args};
use sandyard_protocol::token::{ADMIN_SCOPE, SigningKey, Trust};

use crate::agent::{Agent, admin_token, running, start_command, token, trust};
use crate::config::steps;
use crate::guest::{AGENT, Guest};

#[test]
fn the_server_listens_on_every_interface_in_a_session_of_its_own() {
    let mut guest = Guest::with(&["--unshare-net"]);
    guest.sh(&format!("{AGENT} {}", start_args(&trust()).join(" ")));
    guest.sh(&format!("grep ' 00000000:{PORT:04X} 00000000:0000 0A ' /proc/net/tcp"));
    let server = guest.servers().remove(0);
    assert_eq!(guest.sh(&format!("cut -d' ' -f6 /proc/{server}/stat")), server);
}

#[tokio::test]
async fn concurrent_starts_yield_one_server() {
    let mut guest = Guest::new();
    let start = start_command(&trust());
    let said = guest.sh(&format!("for _ in 1 2 3 4 5 6; do {start} || echo failed & done; wait"));
    assert_eq!(said.lines().count(), 1, "{said}");
    assert_eq!(guest.servers().len(), 1);
    Agent::from_greeting(&said).client().health().await.unwrap();
}

#[tokio::test]
async fn a_running_agent_follows_a_new_trust_and_keeps_its_config() {
    let (mut guest, agent) = running();
    agent.boots(&steps(&[])).await;
    let before = agent.client().health().await.unwrap();
    assert_eq!(before.trust, trust().fingerprint());

    let key = SigningKey::generate();
    let public_keys = vec![SigningKey::generate().public_key(), key.public_key()];
    let new = Trust { audience: "-ws-2".into(), public_keys };
    guest.sh(&start_command(&new));

    let after = agent.client().health().await.unwrap();
    assert_eq!(after.trust, new.fingerprint());
    assert_eq!((after.boot_id, after.generation), (before.boot_id, before.generation));
    agent.client().report(&admin_token()).await.unwrap_err();
    let token = token(&key, "-ws-2", &[ADMIN_SCOPE]);
    agent.client().report(&token).await.unwrap();

    guest.sh("rm /var/lib/sandyard/trust.json");
    agent.client().report(&token).await.unwrap();
}

#[tokio::test]
async fn a_restored_disk_does_not_pass_for_a_running_server() {
    let (mut guest, agent) = running();
    agent.boots(&steps(&[])).await;
    let before = agent.client().health().await.unwrap();
    guest.reboot(&[]);
    let after = Agent::start(&mut guest).client().health().await.unwrap();
    assert_ne!(after.boot_id, before.boot_id);
    assert_eq!(after.generation, 0);
}

#[test]
fn a_taken_port_is_reported() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let (code, said) = Guest::new().exec(&start_command(&trust()).replace("127.0.0.1:0", &address));
    assert_eq!(code, 1);
    assert!(
        said.contains(&format!("cannot listen on {address}: Address already in use")),
        "{said}"
    );
}

#[test]
fn nothing_is_served_without_a_key() {
    let mut guest = Guest::new();
    for flags in ["", "--public-key=nonsense"] {
        let (code, said) = guest.exec(&format!("{AGENT} start --audience=a {flags}"));
        assert!(code == 2 && said.contains("--public-key"), "{said}");
    }
    let serve = format!("{AGENT} serve --listen=127.0.0.1:0");
    assert!(guest.exec(&serve).1.starts_with("refusing to serve without a key"));
    guest.write("/var/lib/sandyard/trust.json", r#"{"audience":"a","publicKeys":[]}"#);
    assert!(guest.exec(&serve).1.starts_with("refusing to serve without a key"));
}

#[test]
fn other_builds_are_removed() {
    let mut guest = Guest::new();
    guest.sh("touch /var/tmp/sandyard-agent-old /var/tmp/unrelated");
    Agent::start(&mut guest);
    assert_eq!(guest.sh("ls /var/tmp"), "sandyard-agent-test\nunrelated");
}

#[test]
fn the_server_is_closed_to_its_users_other_processes() {
    let (mut guest, _) = running();
    let server = guest.servers().remove(0);
    let (_, said) = guest.exec(&format!("cat /proc/{server}/environ"));
    assert!(said.contains("Permission denied"), "{said}");
}

/// A guest has one user id, so root here is that user with the power to override permissions.
#[tokio::test]
async fn a_user_who_may_not_create_the_folders_starts_after_prepare() {
    let mut guest = Guest::new();
    guest.sh("mkdir /var/lib; chmod 555 /var/lib");
    let (code, owner) = guest.exec(&start_command(&trust()));
    assert_eq!((code, &*owner), (EXIT_NEEDS_PREPARING, "1000:1000"));
    let prepare = format!("{AGENT} {}", prepare_args(&owner).join(" "));
    guest.reboot(&["--cap-add", "CAP_DAC_OVERRIDE"]);
    guest.sh(&prepare);
    guest.reboot(&[]);
    Agent::start(&mut guest).boots(&steps(&["touch made"])).await;
    assert!(guest.has("/workspace/made"));
    guest.sh("chmod 755 /var/lib");
}

#[tokio::test]
async fn without_root_the_workspace_folder_is_all_that_it_takes() {
    let mut guest = Guest::new();
    let prepare = format!("{AGENT} {}", prepare_args("1000:1000").join(" "));
    guest.sh("mkdir /var/lib /workspace; chmod 555 /var/lib /workspace");
    assert_eq!(guest.exec(&start_command(&trust())).0, EXIT_NEEDS_PREPARING);
    assert!(guest.exec(&prepare).1.starts_with("cannot prepare /var/lib/sandyard"));

    guest.sh(&format!("chmod 755 /workspace; {prepare}"));
    Agent::start(&mut guest).boots(&steps(&["touch made"])).await;
    assert!(guest.has("/var/tmp/sandyard-state/journal.json"));
    assert_eq!(guest.sh("ls -A /workspace; chmod 755 /var/lib"), "made");
}
