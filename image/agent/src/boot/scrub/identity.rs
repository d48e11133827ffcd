//! What marks a disk as one machine's and one person's, outside the home folders.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sandyard_protocol::launch::{STATE_DIR, WORKSPACE_DIR};
use walkdir::{DirEntry, WalkDir};

use super::eraser::Eraser;
use super::{entries, git_config, is_real_folder};
use crate::state;

const FILES: [&str; 4] = [
    "/var/lib/dbus/machine-id",
    "/var/lib/systemd/credential.secret",
    "/var/lib/systemd/random-seed",
    "/var/lib/tailscale",
];

const EMPTIED: [&str; 4] = [STATE_DIR, "/var/mail", "/tmp", "/var/tmp"];

const LOGS: &str = "/var/log";

pub fn add_to(eraser: &mut Eraser) -> Result<()> {
    let workspace = Path::new(WORKSPACE_DIR);
    eraser.remove_if_on_disk(&workspace.join(".env"))?;
    for config in git_configs(workspace) {
        eraser.rewrite(&config, git_config::without_its_user)?;
    }
    // systemd makes a new id only if it finds the file empty.
    eraser.rewrite("/etc/machine-id".as_ref(), |_| String::new())?;

    let mut paths = Vec::from(FILES.map(PathBuf::from));
    let is_host_key = |path: &PathBuf| path.to_string_lossy().starts_with("/etc/ssh/ssh_host_");
    paths.extend(entries("/etc/ssh".as_ref())?.into_iter().filter(is_host_key));
    let agent = env::current_exe().context("cannot find the agent's own binary")?;
    for folder in EMPTIED {
        let is_spared =
            |path: &PathBuf| state::is_in_use(path) || path.file_name() == agent.file_name();
        paths.extend(entries(folder.as_ref())?.into_iter().filter(|path| !is_spared(path)));
    }
    paths.extend(log_files()?);
    paths.iter().try_for_each(|path| eraser.remove_if_on_disk(path))
}

/// Of every clone and submodule under a folder.
fn git_configs(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).same_file_system(true).sort_by_file_name();
    entries.into_iter().flatten().map(DirEntry::into_path).filter(|path| {
        path.ends_with("config")
            && path.iter().any(|part| part == ".git")
            && (path.ends_with(".git/config") || path.with_file_name("objects").is_dir())
    })
}

/// Daemons need their folders, and images link some logs to the standard output.
fn log_files() -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if is_real_folder(LOGS.as_ref()) {
        for entry in WalkDir::new(LOGS).sort_by_file_name() {
            let entry = entry.context("cannot list the logs")?;
            files.extend(entry.file_type().is_file().then(|| entry.into_path()));
        }
    }
    Ok(files)
}
