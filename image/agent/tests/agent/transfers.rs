//! Streamed uploads and downloads that go well, or are interrupted.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;

use reqwest::Method;
use sandyard_protocol::files::{Tally, routes};
use sandyard_protocol::scope::FILES;
use sandyard_protocol::user::Progress;
use secrecy::ExposeSecret;
use tempfile::TempDir;
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use crate::agent::{AUDIENCE, Agent, key, running, token};
use crate::files::{assert_fails, call};
use crate::guest::{DEADLINE, Guest};
use crate::user::eventually;

const AWKWARD_TREE: &str = r#"
    long=$(printf '\377%0150d' 0); mkdir -p tree/empty "tree/$long/deep" tree/locked; cd tree
    printf 'a\r\nb\0' > "caf é 'a' \"b\""; echo x > "$(printf 'bad\376\nname')"; : > nothing
    seq 200000 > "$long/deep/$long"; echo x > locked/run; chmod 751 locked/run; chmod 500 locked
    ln -s /etc/passwd absolute; ln -s .././/up/ untidy; ln -s "$long/deep" long
    find . -exec touch -h -d @1000000000 {} +; touch -d @1200000000 nothing empty"#;

fn local(script: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    sh(folder.path(), script);
    folder
}

fn sh(folder: &Path, script: &str) {
    assert!(
        Command::new("sh").args(["-ec", script]).current_dir(folder).status().unwrap().success()
    );
}

/// All that a transfer has to keep.
fn describe(root: &Path) -> Vec<String> {
    let describe = |entry: walkdir::DirEntry| {
        let (path, own) = (entry.path(), entry.metadata().unwrap());
        let content = own.is_file().then(|| fs::read_to_string(path).unwrap());
        let (name, link) = (path.strip_prefix(root).unwrap(), fs::read_link(path).ok());
        format!("{name:?} {:o} {} {link:?} {content:?}", own.mode(), own.mtime())
    };
    WalkDir::new(root).sort_by_file_name().into_iter().map(Result::unwrap).map(describe).collect()
}

/// Sends the first half of `new!`, and waits until the agent is writing it.
fn begin_upload(guest: &mut Guest, agent: &Agent, path: &str) -> TcpStream {
    let mut connection = TcpStream::connect(&agent.address).unwrap();
    connection.set_read_timeout(Some(DEADLINE)).unwrap();
    let token = token(&key(), AUDIENCE, &[FILES]);
    let head = format!("authorization: Bearer {}\r\nconnection: close", token.expose_secret());
    let line = format!("PUT {}?path={path} HTTP/1.1", routes::RAW);
    write!(connection, "{line}\r\n{head}\r\ncontent-length: 4\r\n\r\nne").unwrap();
    guest.wait_until("find /workspace -name '*.part' -size 2c | grep -q .");
    connection
}

#[tokio::test]
async fn a_folder_comes_back_as_it_left() {
    let (mut guest, agent) = running();
    let (user, here) = (agent.user_with(&[FILES]), local(AWKWARD_TREE));
    let (tree, back) = (here.path().join("tree"), here.path().join("back"));
    let (report, reports) = mpsc::channel();
    let progress = move |progress| report.send(progress).unwrap();
    let sent = user.upload(&tree, Path::new("/workspace"), progress).await.unwrap();
    assert_eq!(sent.files, 5);
    assert_eq!(reports.iter().last(), Some(Progress { done: sent.bytes, total: sent.bytes }));
    assert!(describe(&guest.path("/workspace/tree")) == describe(&tree));

    assert_eq!(user.download(Path::new("tree"), &back, drop).await.unwrap(), sent);
    assert!(describe(&back) == describe(&tree));

    // GNU tar reads our archives, and we read those it writes.
    let get = call(&agent, &[FILES], (Method::GET, routes::ARCHIVE, b""), "/workspace/tree").await;
    fs::write(here.path().join("ours.tar"), get.bytes().await.unwrap()).unwrap();
    sh(
        here.path(),
        "mkdir gnu; tar -xpf ours.tar -C gnu; tar -cf theirs.tar --format=pax -C gnu .",
    );
    let theirs = fs::read(here.path().join("theirs.tar")).unwrap();
    let put =
        call(&agent, &[FILES], (Method::PUT, routes::ARCHIVE, &theirs), "/workspace/gnu").await;
    assert_eq!(put.json::<Tally>().await.unwrap(), sent);
    assert!(describe(&guest.path("/workspace/gnu")) == describe(&tree));

    sh(here.path(), "chmod -R u+w .");
    guest.sh("chmod -R u+w /workspace");
}

#[tokio::test]
async fn destinations_are_chosen_as_cp_chooses_them() {
    let (mut guest, agent) = running();
    let user = agent.user_with(&[FILES]);
    let here = local("mkdir d back; echo 1 > d/a; echo 2 > f; chmod 640 f; ln -s f link");
    let odd = Path::new(OsStr::from_bytes(b"\xff x"));
    guest.sh("mkdir -m 700 /workspace/into; echo 0 > /workspace/into/kept");
    let copies = [("f", "into"), ("link", "g"), ("d", "e"), ("d", "e"), ("d/.", "into")];
    for (from, to) in copies.map(|(from, to)| (from, Path::new(to))).into_iter().chain([("f", odd)])
    {
        user.upload(&here.path().join(from), to, drop).await.unwrap();
    }
    let found = guest.sh("cd /workspace; find e g into -type f | sort | xargs; stat -c %a into g");
    assert_eq!(found, "e/a e/d/a g into/a into/f into/kept\n700\n640");

    let back = here.path().join("back");
    for from in [odd, Path::new("e/d"), Path::new("into/.")] {
        user.download(from, &back, drop).await.unwrap();
    }
    assert_eq!(describe(&back.join(odd)), describe(&here.path().join("f")));
    assert!(back.join("d/a").is_file() && back.join("kept").is_file());

    let error = user.upload(&here.path().join("f"), Path::new("absent/"), drop).await.unwrap_err();
    assert_eq!(error.to_string(), r#""absent/": no such folder"#);
    assert_fails(user.upload(&here.path().join("d"), Path::new("g"), drop).await, 422, "is a file");
    assert_fails(user.download(Path::new("absent"), &back, drop).await, 422, "No such file");
}

#[tokio::test]
async fn what_cannot_be_copied_is_counted_or_named() {
    let (mut guest, agent) = running();
    let (user, here) = (agent.user_with(&[FILES]), local(""));
    guest.sh("cd /workspace; mkdir d; mkfifo d/pipe; echo x > d/file");
    let tally = user.download(Path::new("d"), here.path(), drop).await.unwrap();
    assert_eq!(tally, Tally { files: 1, bytes: 2, skipped: 1 });

    guest.sh("chmod 0 /workspace/d/file; chmod 500 /workspace");
    let download = user.download(Path::new("d"), here.path(), drop).await;
    assert_fails(download, 422, r#""file": Permission denied"#);
    // The reason arrives although the client is still sending.
    let large = here.path().join("large");
    File::create(&large).unwrap().set_len(1 << 30).unwrap();
    assert_fails(user.upload(&large, Path::new("large"), drop).await, 422, "Permission denied");
    guest.sh("chmod 700 /workspace");
}

#[tokio::test]
async fn a_large_file_takes_little_memory() {
    const SIZE: u64 = 256 << 20;
    let (mut guest, agent) = running();
    let (user, here) =
        (agent.user_with(&[FILES]), local(&format!("mkdir d; truncate -s {SIZE} d/f")));
    for name in ["d", "d/f"] {
        let path = here.path().join(name);
        assert_eq!(user.upload(&path, Path::new(name), drop).await.unwrap().bytes, SIZE);
        assert_eq!(user.download(Path::new(name), here.path(), drop).await.unwrap().bytes, SIZE);
    }
    guest.assert_agent_memory_below(32);
}

#[tokio::test]
async fn an_interrupted_upload_leaves_the_old_file_and_nothing_else() {
    let (mut guest, agent) = running();
    guest.write("/workspace/a", "old");
    let connection = begin_upload(&mut guest, &agent, "/workspace/a");
    assert_eq!((guest.read("/workspace/a"), agent.is_held().await), ("old".into(), true));
    drop(connection);
    guest.wait_until("test $(ls -A /workspace | wc -l) = 1");

    let too_short = format!("{}?size=4", routes::RAW);
    let answer = call(&agent, &[FILES], (Method::PUT, &too_short, b"ne"), "/workspace/a").await;
    assert_eq!(answer.status(), 422);
    assert_eq!(guest.sh("ls -A /workspace; cat /workspace/a"), "a\nold");
    eventually("idle", async || !agent.is_held().await).await;
}

#[tokio::test]
async fn a_link_that_is_swapped_in_during_an_upload_is_refused() {
    let (mut guest, agent) = running();
    for swap in ["ln -s /tmp/out/a d/a", "mv d moved; ln -s /tmp/out d"] {
        guest.sh("rm -rf /workspace/*; mkdir -p /workspace/d /tmp/out");
        let mut connection = begin_upload(&mut guest, &agent, "/workspace/d/a");
        guest.sh(&format!("cd /workspace; {swap}"));
        connection.write_all(b"w!").unwrap();
        let answer = std::io::read_to_string(connection).unwrap();
        assert!(answer.starts_with("HTTP/1.1 422") && answer.contains("link"), "{answer}");
        assert_eq!(guest.sh("find /tmp/out /workspace -type f"), "");
    }
}

#[tokio::test]
async fn a_cut_download_is_an_error_and_leaves_the_old_file() {
    let (guest, agent) = running();
    let (user, here) = (agent.user_with(&[FILES]), local("mkdir d; echo old > d/f"));
    guest.write("/workspace/d/f", "");
    for name in ["d", "d/f"] {
        let source = File::create(guest.path("/workspace/d/f")).unwrap();
        source.set_len(1 << 30).unwrap();
        let shrink = move |_| source.set_len(0).unwrap();
        let target = here.path().join(name).parent().unwrap().to_owned();
        let error = user.download(Path::new(name), &target, shrink).await.unwrap_err();
        assert!(error.to_string().contains("cut short"), "{error}");
        sh(here.path(), r#"test "$(ls -A d) $(cat d/f)" = "f old""#);
    }
}
