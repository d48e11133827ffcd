//! The file calls, and the path rules that transfers share with them.

use std::fmt::Debug;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::{Method, Response, StatusCode};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use sandyard_protocol::files::{FileKind, MAX_BINARY_BYTES, MAX_ENTRIES, MAX_TEXT_BYTES, routes};
use sandyard_protocol::scope::{ADMIN, EXEC, FILES, TERMINAL, TUNNEL};
use sandyard_protocol::user::Error;
use secrecy::ExposeSecret;

use crate::agent::{AUDIENCE, Agent, key, running, token};

/// Every route, with a body that it would take.
const CALLS: [(Method, &str, &[u8]); 11] = [
    (Method::GET, routes::STAT, b""),
    (Method::GET, routes::LIST, b""),
    (Method::GET, routes::TEXT, b""),
    (Method::GET, routes::BINARY, b""),
    (Method::GET, routes::RAW, b""),
    (Method::GET, routes::ARCHIVE, b""),
    (Method::POST, routes::MKDIR, b""),
    (Method::PUT, routes::TEXT, br#"{"text":"new"}"#),
    (Method::PUT, routes::BINARY, br#"{"base64":"bmV3"}"#),
    (Method::PUT, routes::RAW, b"new"),
    (Method::PUT, routes::ARCHIVE, &[0; 1024]),
];

pub async fn call(
    agent: &Agent,
    scopes: &[&str],
    (method, route, body): (Method, &str, &[u8]),
    path: &str,
) -> Response {
    let request = agent.request(method, route).query(&[("path", path)]).body(body.to_vec());
    request.bearer_auth(token(&key(), AUDIENCE, scopes).expose_secret()).send().await.unwrap()
}

#[track_caller]
pub fn assert_fails<T: Debug>(outcome: Result<T, Error>, code: u16, words: &str) {
    match outcome {
        Err(Error::Status { status, message }) if status == code && message.contains(words) => {}
        other => panic!("expected {code} with {words:?}, got {other:?}"),
    }
}

#[tokio::test]
async fn only_the_files_scope_opens_them() {
    let (guest, agent) = running();
    for request in CALLS {
        let others = [ADMIN, EXEC, TERMINAL, TUNNEL, "preview:web"];
        let answer = call(&agent, &others, request.clone(), "/workspace/a").await;
        assert_eq!(answer.status(), StatusCode::UNAUTHORIZED, "{}", request.1);
    }
    assert!(!guest.has("/workspace/a"));
}

#[tokio::test]
async fn content_and_names_pass_unchanged() {
    let (mut guest, agent) = running();
    let user = agent.user_with(&[FILES]);
    let (name, text) = (r#"caf é "a+b" 'c' &%20.txt"#, "one\r\ntwo\0 ✓");
    assert_eq!(user.write_text(name, text).await.unwrap().path, format!("/workspace/{name}"));
    assert_eq!(guest.read(&format!("/workspace/{name}")), text);
    assert_eq!(user.read_text(name).await.unwrap().text, text);

    let bytes: Vec<u8> = (0..=255).collect();
    user.write_binary("bytes", &bytes).await.unwrap();
    assert_eq!(user.read_binary("bytes").await.unwrap(), bytes);
    assert_fails(user.read_text("bytes").await, 422, "not UTF-8");
    assert_eq!(guest.sh("ls -A /workspace | wc -l"), "2");
}

#[tokio::test]
async fn what_is_new_is_private_and_what_is_replaced_keeps_its_mode() {
    let (mut guest, agent) = running();
    let user = agent.user_with(&[FILES]);
    assert_fails(user.write_text("a/b/new", "").await, 422, "No such file");
    for _ in 0..2 {
        assert_eq!(user.mkdir("/workspace//a/./b/").await.unwrap().path, "/workspace/a/b");
    }
    guest.sh("cd /workspace; echo old > run; chmod 751 run; ln run same-inode");
    user.write_text("a/b/new", "").await.unwrap();
    user.write_text("run", "new").await.unwrap();

    let mode = |path| guest.path("/workspace").join(path).metadata().unwrap().mode() & 0o7777;
    assert_eq!(["a", "a/b", "a/b/new", "run"].map(mode), [0o700, 0o700, 0o600, 0o751]);
    assert_eq!(guest.read("/workspace/same-inode"), "old\n", "it was written in place");
    assert_fails(user.mkdir("run").await, 422, "is a file");
    assert_fails(user.write_text("a", "").await, 422, "is a folder");
}

#[tokio::test]
async fn a_listing_has_folders_first_and_is_never_cut() {
    let (mut guest, agent) = running();
    let user = agent.user_with(&[FILES]);
    guest.sh("cd /workspace; mkdir z; printf abc > b; ln -s z a; mkfifo c");
    let entries = user.list("/workspace").await.unwrap().entries;
    let seen: Vec<_> = entries.iter().map(|entry| (&*entry.name, entry.kind)).collect();
    let rest = [("a", FileKind::Symlink), ("b", FileKind::File), ("c", FileKind::Special)];
    assert_eq!((seen[0], &seen[1..]), (("z", FileKind::Directory), &rest[..]));
    assert_eq!((&*entries[2].path, entries[2].size), ("/workspace/b", 3));

    guest.sh(&format!("cd /workspace/z; seq {MAX_ENTRIES} | xargs touch"));
    assert_eq!(user.list("z").await.unwrap().entries.len(), MAX_ENTRIES);
    guest.write("/workspace/z/one-more", "");
    assert_fails(user.list("z").await, 422, "more than 1000");
}

#[tokio::test]
async fn sizes_are_bounded_exactly() {
    let (guest, agent) = running();
    let user = agent.user_with(&[FILES]);
    let longest = "\0".repeat(MAX_TEXT_BYTES);
    user.write_text("text", &longest).await.unwrap();
    assert_fails(user.write_text("text", &format!("{longest}x")).await, 413, "larger than");
    assert!(user.read_text("text").await.unwrap().text == longest);

    user.write_binary("large", &vec![0xff; MAX_BINARY_BYTES]).await.unwrap();
    assert_fails(user.write_binary("large", &vec![0; MAX_BINARY_BYTES + 1]).await, 413, "larger");
    assert_eq!(user.read_binary("large").await.unwrap().len(), MAX_BINARY_BYTES);
    assert_fails(user.read_text("large").await, 422, "larger than");

    fs::File::create(guest.path("/workspace/huge")).unwrap().set_len(1 << 36).unwrap();
    assert_fails(user.read_binary("huge").await, 422, "larger than");
    // Refused by its length alone, before it is parsed.
    let flood = vec![b' '; 6 * MAX_TEXT_BYTES + 2048];
    let answer = call(&agent, &[FILES], (Method::PUT, routes::TEXT, &flood), "/workspace/a").await;
    assert_eq!(answer.status(), StatusCode::PAYLOAD_TOO_LARGE);
}

#[tokio::test]
async fn no_path_leads_out_of_the_workspace_or_through_a_link() {
    let (mut guest, agent) = running();
    guest.sh(
        "mkdir /tmp/out /workspace2; echo old > /tmp/out/a; cd /workspace; mkdir in; touch in/a
        ln -s /tmp/out out; ln -s in inside; ln -s /tmp/out/a link; ln -s /tmp/out/b dangling
        mkfifo pipe",
    );
    let too_long = format!("/workspace/{}", "a/".repeat(1020));
    let malformed = ["", "in/a", "/", "/tmp/out/a", "/workspace2/a", "/workspace/a\0", &too_long];
    let escapes = ["../tmp/out/a", "in/../in/a", "out/a", "inside/a"];
    let not_files = ["out", "out/.", "link", "dangling", "pipe"];
    let below = |name| format!("/workspace/{name}");
    for request in CALLS {
        // Describing a link is allowed.
        let not_files = not_files.iter().filter(|_| request.1 != routes::STAT);
        let paths = escapes.iter().chain(not_files).map(below).chain(malformed.map(String::from));
        for path in paths {
            let status = call(&agent, &[FILES], request.clone(), &path).await.status();
            assert_eq!(status, 422, "{} {} {path:?}", request.0, request.1);
        }
    }
    assert_eq!(guest.sh("ls -A /tmp/out; cat /tmp/out/a; ls -A /workspace2"), "a\nold");
    assert_fails(agent.user_with(&[FILES]).read_text("out/a").await, 422, "symbolic link");
}

#[tokio::test]
async fn a_link_that_keeps_changing_places_with_a_folder_or_file_is_never_followed() {
    let (mut guest, agent) = running();
    guest.sh("mkdir /tmp/out; echo outside > /tmp/out/a; cd /workspace; mkdir d; echo in > d/a
        echo in > f; ln -s /tmp/out d-link; ln -s /tmp/out/a f-link");
    let (user, workspace) = (agent.user_with(&[FILES]), guest.path("/workspace"));
    let requests = tokio::spawn(async move {
        let (mut served, mut refused) = (0, 0);
        while served < 100 || refused < 100 {
            user.write_text("d/b", "").await.ok();
            for path in ["d/a", "f"] {
                match user.read_text(path).await {
                    Ok(file) if file.text == "in\n" => served += 1,
                    Err(Error::Status { .. }) => refused += 1,
                    other => panic!("{path}: {other:?}"),
                }
            }
        }
    });
    static DONE: AtomicBool = AtomicBool::new(false);
    let swapper = std::thread::spawn(move || {
        while !DONE.load(Ordering::Relaxed) {
            for (name, link) in [("d", "d-link"), ("f", "f-link")] {
                let (name, link) = (workspace.join(name), workspace.join(link));
                renameat_with(CWD, name, CWD, link, RenameFlags::EXCHANGE).unwrap();
            }
        }
    });
    let outcome = requests.await;
    DONE.store(true, Ordering::Relaxed);
    swapper.join().unwrap();
    outcome.unwrap();
    assert_eq!(guest.sh("ls -A /tmp/out"), "a");
}
