//! What a build and a promotion take off a disk, and what they may not touch.

use std::fs;

use sandyard_protocol::boot::{Config, Purpose, Stage};
use tempfile::TempDir;

use crate::agent::{Agent, admin_token, running};
use crate::config::{plain, steps};
use crate::guest::Guest;
use crate::seal::{TOKEN, build, trial};

fn texts(paths: &[&str]) -> Vec<String> {
    paths.iter().map(|&path| path.to_owned()).collect()
}

fn promotion(scrub: &[&str], keep: &[&str]) -> Config {
    let purpose = Purpose::Promotion { scrub: texts(scrub), keep: texts(keep) };
    Config { purpose, ..build(&["touch /workspace/ran"]) }
}

/// The copy of a workspace in which this script has run.
async fn copy_after(script: &str) -> (Guest, Agent) {
    let (mut guest, agent) = running();
    agent.boots(&Config { vm: "PRIVATE-vm".into(), ..steps(&[script]) }).await;
    guest.reboot(&[]);
    let agent = Agent::start(&mut guest);
    (guest, agent)
}

#[tokio::test]
async fn a_promotion_keeps_the_work_and_drops_the_person_and_the_machine() {
    let script = "git init -q; git config user.name PRIVATE; git config user.email a@b
        git remote add origin https://alice:PRIVATE@git.example/r.git
        git -c user.name=a commit -q --allow-empty -m work; git pack-refs --all
        git config core.fsmonitor 'touch /workspace/ran'";
    let (mut guest, agent) = copy_after(script).await;
    let private = [
        "/workspace/.env",
        "/workspace/config/local.json",
        "/home/dev/.bash_history",
        "/home/dev/.ssh/id_ed25519",
        "/home/dev/.gitconfig",
        "/home/dev/.cargo/credentials.toml",
        "/home/dev/.cache/huggingface/token",
        "/home/dev/.config/gh/hosts.yml",
        "/home/dev/.config/nvim/session",
        "/home/dev/notes.txt",
        "/home/other/.aws/credentials",
        "/etc/machine-id",
        "/etc/ssh/ssh_host_ed25519_key",
        "/var/lib/sandyard/receipts.jsonl",
        "/var/log/nginx/access.log",
        "/tmp/ticket",
    ];
    let shared = [
        "/workspace/.env.example",
        "/workspace/node_modules/.bin/vite",
        "/home/dev/.bashrc",
        "/home/dev/.cargo/bin/cargo",
        "/home/dev/.config/nvim/init.lua",
        "/home/dev/go/bin/gopls",
        "/etc/ssh/sshd_config",
    ];
    private.iter().for_each(|path| guest.write(path, "PRIVATE"));
    shared.iter().for_each(|path| guest.write(path, "shared"));
    guest.sh("echo other:*:1001:1001::/home/other:/bin/sh >> /etc/passwd
        ln /workspace/.env.example /home/dev/.linked; ln -s /workspace /home/dev/.link
        chmod -R a-w /home/dev/.ssh");

    let scrub = ["/workspace/config/", "~/notes.txt", "~/.config/nvim/session", "/not/there"];
    agent.boots(&promotion(&scrub, &["~/.config/nvim/"])).await;
    guest.assert_not_on_disk("PRIVATE");
    shared.iter().for_each(|path| assert_eq!(guest.read(path), "shared"));
    assert_eq!(guest.read("/etc/machine-id"), "");
    assert!(guest.has("/var/log/nginx") && !guest.has("/workspace/ran"));

    guest.reboot(&[]);
    let agent = Agent::start(&mut guest);
    agent.boots(&trial("builder")).await;
    let told = agent.client().provenance(&admin_token()).await.unwrap();
    assert_eq!(told.commit, Some(guest.sh("git -C /workspace rev-parse HEAD")));
    assert_eq!(guest.sh("git -C /workspace remote get-url origin"), "https://git.example/r.git");
    for path in ["/workspace/config", "/home/dev/.ssh", "/home/dev/.config/gh", "/tmp/ticket"] {
        assert!(told.dropped.iter().any(|it| it == path), "{path}: {:?}", told.dropped);
    }
}

#[tokio::test]
async fn a_home_in_the_workspace_folder_keeps_its_repository() {
    let (guest, agent) = copy_after("git init -q; touch .npmrc").await;
    agent.boots(&Config { env: vec![plain("HOME", "/workspace")], ..promotion(&[], &[]) }).await;
    assert!(guest.has("/workspace/.git/HEAD") && !guest.has("/workspace/.npmrc"));
}

#[tokio::test]
async fn a_secret_of_any_age_that_the_scrub_leaves_fails_the_promotion() {
    let script = format!("echo {TOKEN} | tee ~/.npmrc > old.txt; sleep 1.1");
    let (_guest, agent) = copy_after(&script).await;
    let failure = agent.fails(&promotion(&[], &[])).await;
    assert_eq!(failure.stage, Stage::Seal);
    assert_eq!(failure.cause, "the value of TOKEN was left in /workspace/old.txt");
    agent.boots(&promotion(&["/workspace/old.txt"], &[])).await;
}

#[tokio::test]
async fn a_build_removes_what_is_listed_as_literal_paths_and_nothing_else() {
    let (guest, agent) = running();
    let script = "echo $TOKEN | tee ~/.npmrc '*' > '$(touch ran); x'; touch other ~/.gitconfig";
    let scrub = texts(&["~/.npmrc", "/workspace/*", "/workspace/$(touch ran); x"]);
    agent.boots(&Config { purpose: Purpose::Build { scrub }, ..build(&[script]) }).await;
    guest.assert_not_on_disk(TOKEN);
    assert!(guest.has("/workspace/other") && guest.has("/home/dev/.gitconfig"));
    assert!(!guest.has("/workspace/ran"));
}

#[tokio::test]
async fn a_scrub_never_leaves_the_goldens_disk() {
    let share = TempDir::new().unwrap();
    fs::write(share.path().join("file"), "theirs").unwrap();
    let mut guest = Guest::with(&["--bind", share.path().to_str().unwrap(), "/mnt/share"]);
    let agent = Agent::start(&mut guest);
    guest.sh("cd /workspace; ln -s /mnt/share door; ln -s /mnt/share/file link; touch first");

    for (path, cause) in [
        ("/mnt/share/file", "leads to /mnt/share, which is not the golden's disk"),
        ("/workspace/door/file", "leads to /mnt/share, which is not the golden's disk"),
        ("/mnt", "holds the mount /mnt/share"),
        ("/var/lib", "holds the agent's own files"),
        ("/workspace/../mnt/share/file", "has a part that is `..`"),
        ("file", "starts with neither / nor ~/"),
        ("/", "is the whole disk"),
    ] {
        let failure = agent.fails(&promotion(&["/workspace/first", path], &[])).await;
        assert_eq!((failure.stage, failure.cause), (Stage::Scrub, format!("{path} {cause}")));
        assert!(guest.has("/workspace/first"), "nothing goes unless all can");
        assert_eq!(agent.fails(&trial("builder")).await.stage, Stage::VerifySeal);
    }
    agent.boots(&promotion(&["/workspace/door/", "/workspace/link"], &[])).await;
    assert!(!guest.has("/workspace/door") && !guest.has("/workspace/link"));
    assert_eq!(fs::read_to_string(share.path().join("file")).unwrap(), "theirs");
}
