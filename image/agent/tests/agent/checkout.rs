//! The first checkout.

use sandyard_git_server::GitServer;
use sandyard_protocol::boot::{Config, Stage};

use crate::agent::{Agent, running};
use crate::config::{checkout, steps};
use crate::guest::Guest;

fn repository() -> GitServer {
    let server = GitServer::start(None).unwrap();
    server.commit("main", &[("README", "one"), (".gitignore", "node_modules\n")]).unwrap();
    server
}

/// A fork of a golden that checked this repository out and then ran this script.
async fn fork(server: &GitServer, script: &str) -> (Guest, Agent) {
    let (mut guest, agent) = running();
    let build = Config { steps: steps(&[script]).steps, ..checkout(&server.url(), None) };
    agent.boots(&Config { vm: "builder".into(), ..build }).await;
    guest.reboot(&[]);
    let agent = Agent::start(&mut guest);
    (guest, agent)
}

fn git(guest: &mut Guest, args: &str) -> String {
    guest.sh(&format!("git -C /workspace {args}"))
}

#[tokio::test]
async fn branches_tags_commits_and_the_default_branch_are_checked_out() {
    let server = repository();
    let old = server.commit("main", &[("README", "two")]).unwrap();
    let main = server.commit("main", &[("README", "three")]).unwrap();
    let feature = server.commit("feature/x", &[("README", "four")]).unwrap();
    let unlisted = server.commit("gone", &[("README", "five")]).unwrap();
    server.git(&["tag", "-a", "-m", "Release", "v1", &old]).unwrap();
    server.git(&["update-ref", "refs/pull/1/head", &unlisted]).unwrap();
    server.git(&["update-ref", "-d", "refs/heads/gone"]).unwrap();

    for (reference, commit, status) in [
        (None, &main, "## main...origin/main"),
        (Some("feature/x"), &feature, "## feature/x...origin/feature/x"),
        (Some("v1"), &old, "## HEAD (no branch)"),
        (Some("refs/pull/1/head"), &unlisted, "## HEAD (no branch)"),
        (Some(&*old), &old, "## HEAD (no branch)"),
        (Some(&*unlisted), &unlisted, "## HEAD (no branch)"),
    ] {
        let (mut guest, agent) = running();
        agent.boots(&checkout(&server.url(), reference)).await;
        assert_eq!(&git(&mut guest, "rev-parse HEAD"), commit, "{reference:?}");
        assert_eq!(git(&mut guest, "status --short --branch"), status);
        assert_eq!(git(&mut guest, "rev-parse origin/HEAD"), main);
    }
}

#[tokio::test]
async fn a_lost_marker_leads_to_no_checkout_over_work() {
    let server = repository();
    let mut wary = checkout(&server.url(), None);
    wary.checkout.as_mut().unwrap().only_if_empty = true;
    let (mut guest, agent) = running();
    guest.sh("mkdir /workspace/lost+found");
    agent.boots(&wary).await;
    assert_eq!(guest.read("/workspace/README"), "one");

    // As if that checkout had been cut short.
    guest.sh("rm /var/lib/sandyard/checked-out /workspace/README");
    guest.reboot(&[]);
    Agent::start(&mut guest).boots(&wary).await;
    assert_eq!(guest.read("/workspace/README"), "one");

    guest.sh("printf unpushed >/workspace/README; rm -r /var/lib/sandyard");
    guest.reboot(&[]);
    Agent::start(&mut guest).boots(&wary).await;
    assert_eq!(guest.read("/workspace/README"), "unpushed");
}

#[tokio::test]
async fn the_same_origin_is_fetched_and_what_the_build_added_survives() {
    for branch in ["main", "feature"] {
        let server = repository();
        let build = "mkdir node_modules; touch node_modules/dep untracked NEW; echo x > README
                     ln -s /bin/false .git/hooks/post-checkout";
        let (mut guest, agent) = fork(&server, &format!("mkdir -p .git/hooks; {build}")).await;
        let tip = server.commit(branch, &[("README", "two"), ("NEW", "new")]).unwrap();

        agent.boots(&checkout(&server.url(), Some(branch))).await;
        assert_eq!(git(&mut guest, "rev-parse HEAD"), tip);
        let status = git(&mut guest, "status --short --branch --ignored");
        assert_eq!(
            status,
            format!("## {branch}...origin/{branch}\n?? untracked\n!! node_modules/")
        );
        assert!(guest.boot_log().contains("checkout: same origin, fetching"));
    }
}

#[tokio::test]
async fn a_branch_that_was_rewritten_or_renamed_since_the_build_is_followed() {
    let server = repository();
    let first = server.git(&["rev-parse", "main"]).unwrap();
    server.commit("main", &[("README", "two")]).unwrap();
    server.commit("fix", &[]).unwrap();
    let (mut guest, agent) = fork(&server, "true").await;
    server.git(&["update-ref", "refs/heads/main", &first]).unwrap();
    server.git(&["branch", "--move", "fix", "fix/typo"]).unwrap();

    agent.boots(&checkout(&server.url(), None)).await;
    assert_eq!(git(&mut guest, "rev-parse HEAD"), first);
}

#[tokio::test]
async fn another_origin_is_cloned_afresh_once_it_is_known_to_have_the_ref() {
    let (mut guest, agent) = fork(&repository(), "touch built").await;
    let other = GitServer::start(None).unwrap();
    other.commit("main", &[("OTHER", "")]).unwrap();

    agent.fails(&checkout(&other.url(), Some("typo"))).await;
    assert!(guest.has("/workspace/built"));

    agent.boots(&checkout(&other.url(), None)).await;
    assert_eq!(guest.sh("LC_ALL=C ls -A /workspace"), ".git\nOTHER");
    assert_eq!(git(&mut guest, "remote get-url origin"), other.url());
    assert!(guest.boot_log().contains("checkout: another origin, cloning afresh"));
}

#[tokio::test]
async fn files_without_a_repository_are_kept() {
    let (guest, agent) = running();
    guest.write("/workspace/cache/built", "kept");
    agent.boots(&checkout(&repository().url(), None)).await;
    assert_eq!(guest.read("/workspace/cache/built"), "kept");
    assert_eq!(guest.read("/workspace/README"), "one");
}

#[tokio::test]
async fn a_later_boot_leaves_the_working_tree_alone() {
    let server = repository();
    for first in [checkout(&server.url(), None), steps(&[])] {
        let (mut guest, agent) = running();
        agent.boots(&first).await;
        guest.write("/workspace/README", "edited");
        guest.reboot(&[]);
        let wake = Config { boot: "boot-2".into(), ..checkout(&repository().url(), None) };
        Agent::start(&mut guest).boots(&wake).await;
        assert_eq!(guest.read("/workspace/README"), "edited");
    }
}

#[tokio::test]
async fn a_checkout_that_was_cut_short_can_be_run_again() {
    let server = repository();
    server.commit("main", &[(".gitattributes", "README filter=slow\n")]).unwrap();
    let (mut guest, agent) = running();
    guest.sh("HOME=/home/dev git config --global filter.slow.smudge 'touch /tmp/busy; sleep 600'");
    agent.configure(&checkout(&server.url(), None)).await;
    guest.wait_until("test -e /tmp/busy");
    guest.reboot(&[]);
    assert!(guest.has("/workspace/.git/index.lock"));

    guest.sh("rm /home/dev/.gitconfig");
    let again = Config { boot: "boot-2".into(), ..checkout(&server.url(), None) };
    Agent::start(&mut guest).boots(&again).await;
    assert_eq!(git(&mut guest, "status --short --branch"), "## main...origin/main");
}

#[tokio::test]
async fn each_failure_has_a_plain_cause_and_can_be_mended() {
    let server = repository();
    let url = server.url();
    let empty = GitServer::start(None).unwrap();
    // Bound but not listening, so it refuses connections and no other test can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed_url = format!("http://{}/repo.git", closed.local_addr().unwrap());

    let (guest, agent) = running();
    for (url, reference, cause) in [
        (&url, Some("typo"), r#"the repository has no branch or tag "typo""#),
        (&url, Some(&*"1".repeat(40)), "the repository has no such commit"),
        (&url.replace("repo.git", "typo.git"), None, "there is no repository at that URL"),
        (&empty.url(), None, "the repository has no default branch"),
        (&closed_url, None, "the repository's server cannot be reached"),
    ] {
        let failure = agent.fails(&checkout(url, reference)).await;
        assert_eq!((failure.stage, &*failure.cause), (Stage::Checkout, cause), "{failure:?}");
    }
    agent.boots(&checkout(&url, None)).await;
    assert_eq!(guest.read("/workspace/README"), "one");
}

#[tokio::test]
async fn a_missing_git_is_named() {
    let mut guest = Guest::without("git");
    let failure = Agent::start(&mut guest).fails(&checkout(&repository().url(), None)).await;
    assert_eq!(failure.cause, "git is not installed in the image");
}

#[tokio::test]
async fn a_url_or_ref_that_begins_with_a_dash_stays_text() {
    let (guest, agent) = running();
    let option = "--upload-pack=touch /tmp/ran";
    let failure = agent.fails(&checkout(option, None)).await;
    assert!(failure.output.contains(option), "{failure:?}");
    let failure = agent.fails(&checkout(&repository().url(), Some(option))).await;
    assert_eq!(failure.cause, format!("the repository has no branch or tag {option:?}"));
    assert!(!guest.has("/tmp/ran"));
}
