//! Archives made to do harm, sent to the agent and, by a stand-in for a guest, to the client.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use axum::routing::get;
use axum::{Json, Router};
use reqwest::Method;
use sandyard_protocol::files::{FileKind, Stat, TALLY_HEADER, Tally, routes};
use sandyard_protocol::scope::FILES;
use sandyard_protocol::user::UserClient;
use tar::{EntryType, Header};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::agent::{install_tls_provider, running};
use crate::files::call;

const END: [u8; 1024] = [0; 1024];

/// Bypasses the checks that a well-meaning writer makes.
fn entry(kind: EntryType, name: &str, leads_to: &str, content: &[u8]) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_link_name_literal(leads_to).unwrap();
    header.set_entry_type(kind);
    header.set_mode(0o6777);
    header.set_size(content.len() as u64);
    header.set_cksum();
    let mut entry = [header.as_bytes(), content].concat();
    entry.resize(entry.len().next_multiple_of(512), 0);
    entry
}

fn file(name: &str) -> Vec<u8> {
    entry(EntryType::Regular, name, "", b"new")
}

/// Each aims at the file `victim` in `outside`, a sibling of the target, and comes with the words of
/// its refusal.
fn hostile(outside: &str) -> Vec<(&'static str, Vec<u8>)> {
    let victim = format!("{outside}/victim");
    let link = |name, leads_to| entry(EntryType::Symlink, name, leads_to, b"");
    let long_name = |name: &[u8]| entry(EntryType::GNULongName, "long", "", name);
    let pax = entry(EntryType::XHeader, "pax", "", b"26 path=../outside/victim\n");
    let whole = [
        ("leads out", vec![file("../outside/victim")]),
        ("leads out", vec![file("a/../../outside/victim")]),
        ("leads out", vec![file(&victim)]),
        ("leads out", vec![long_name(victim.as_bytes()), file("a")]),
        ("leads out", vec![pax, file("a")]),
        ("symbolic link", vec![link("b", outside), file("b/victim")]),
        ("symbolic link", vec![link("c", &victim), file("c")]),
        ("symbolic link", vec![link("d", outside), entry(EntryType::Directory, "d", "", b"")]),
        ("directory", vec![file("e/a"), link("e", outside), file("e/victim")]),
        ("the folder itself", vec![link(".", outside), file("victim")]),
        ("is not a file", vec![entry(EntryType::Link, "f", &victim, b"")]),
        ("is not a file", vec![entry(EntryType::Fifo, "g", "", b"")]),
        ("oversized header", vec![long_name(&[b'a'; 1 << 20]), file("a")]),
        ("folders deep", vec![long_name("a/".repeat(2000).as_bytes()), file("a")]),
        ("not a valid tar", vec![b"\x1b[2J".repeat(128)]),
    ];
    let whole = whole.map(|(words, entries)| (words, [entries.concat(), END.into()].concat()));
    let cut = [file("h"), file("i")[..513].into(), Vec::new()].map(|part| ("ends too soon", part));
    whole.into_iter().chain(cut).collect()
}

#[track_caller]
fn assert_unharmed(outside: &Path, target: &Path) {
    assert_eq!(fs::read_to_string(outside.join("victim")).unwrap(), "old");
    assert_eq!(fs::read_dir(outside).unwrap().count(), 1);
    assert_ne!(outside.metadata().unwrap().mode() & 0o777, 0o777);
    let mut left: Vec<_> =
        fs::read_dir(target).unwrap().map(|it| it.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["b", "c", "d", "e", "h"]);
    assert_eq!(target.join("h").metadata().unwrap().mode() & 0o7777, 0o777, "set-user-id");
}

#[tokio::test]
async fn none_writes_outside_its_target_in_the_guest() {
    let (guest, agent) = running();
    guest.write("/workspace/outside/victim", "old");
    for (words, archive) in hostile("/workspace/outside") {
        let upload = (Method::PUT, routes::ARCHIVE, &archive[..]);
        let answer = call(&agent, &[FILES], upload, "/workspace/target").await;
        assert_eq!(answer.status(), 422, "{words}");
        let reason = answer.text().await.unwrap();
        assert!(reason.contains(words), "{words}: {reason}");
    }
    assert_unharmed(&guest.path("/workspace/outside"), &guest.path("/workspace/target"));
}

#[tokio::test]
async fn none_writes_outside_its_target_on_the_users_machine() {
    let here = TempDir::new().unwrap();
    let (outside, target) = (here.path().join("outside"), here.path().join("target"));
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("victim"), "old").unwrap();
    for (words, archive) in hostile(outside.to_str().unwrap()) {
        let user = impostor(FileKind::Directory, archive).await;
        let error = user.download(Path::new("target"), here.path(), drop).await.unwrap_err();
        assert!(error.to_string().contains(words), "{words}: {error}");
    }

    // Nor does a later download follow the link that an earlier one left.
    let user = impostor(FileKind::File, b"new".into()).await;
    let error = user.download(Path::new("c"), &target, drop).await.unwrap_err();
    assert!(error.to_string().contains("symbolic link"), "{error}");
    // A proxy can make a cut body look whole.
    let user = impostor(FileKind::File, b"ne".into()).await;
    let error = user.download(Path::new("short"), &target, drop).await.unwrap_err();
    assert!(error.to_string().contains("2 bytes arrived instead of 3"), "{error}");
    assert_unharmed(&outside, &target);
}

/// A client of a guest that announces three bytes and answers every download with `body`.
async fn impostor(kind: FileKind, body: Vec<u8>) -> UserClient {
    install_tls_provider();
    let tally = serde_json::to_string(&Tally::of_file(3)).unwrap();
    let router = Router::new()
        .route(routes::STAT, get(Json(Stat { kind, size: 3, mode: 0o644, mtime: 0 })))
        .fallback(([(TALLY_HEADER, tally)], body));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    UserClient::new(&url, "token".into()).unwrap()
}
