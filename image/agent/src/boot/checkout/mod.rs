//! A VM's first checkout. Every part of it can be cut short and run again.

mod credentials;
mod git;
mod head;
mod target;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sandyard_protocol::boot::{Checkout, Config};
use sandyard_protocol::launch::WORKSPACE_DIR;
use walkdir::WalkDir;

use self::git::Git;
pub use self::head::commit;
use self::target::{Resolved, Target};
use super::log;
use super::shell::Shell;
use crate::state::{self, unless_absent};

const EVERY_BRANCH: &str = "+refs/heads/*:refs/remotes/origin/*";

/// Once a VM is past this, its working tree is the user's, whatever later configs say.
pub fn once(shell: &Shell, config: &Config) -> Result<()> {
    if state::CHECKED_OUT.read()?.as_ref() == Some(&config.vm) {
        log::write("checkout: not the first boot, leaving the folder alone");
        return Ok(());
    }
    if let Some(wanted) = &config.checkout {
        let has_begun = state::CHECKING_OUT.read()?.as_ref() == Some(&config.vm);
        if wanted.only_if_empty && !has_begun {
            if has_files().with_context(|| format!("cannot list {WORKSPACE_DIR}"))? {
                log::write("checkout: the folder may hold someone's work, leaving it alone");
                return state::CHECKED_OUT.replace_durably(&config.vm);
            }
            state::CHECKING_OUT.replace(&config.vm)?;
        }
        check_out(&Git::new(shell, wanted)?, wanted)?;
        // The marker must not reach the disk before the files.
        rustix::fs::syncfs(File::open(WORKSPACE_DIR)?).context("cannot flush the checkout")?;
    }
    state::CHECKED_OUT.replace_durably(&config.vm)
}

fn has_files() -> io::Result<bool> {
    let entries: Vec<_> = fs::read_dir(WORKSPACE_DIR)?.collect::<io::Result<_>>()?;
    // A volume of its own is born with that one.
    Ok(entries.iter().any(|entry| entry.file_name() != "lost+found"))
}

fn check_out(git: &Git, wanted: &Checkout) -> Result<()> {
    // Asking first means that a wrong URL, ref or password changes nothing on the disk.
    let Resolved { target, default_branch } = target::resolve(git, wanted)?;
    make_room(git, &wanted.url).with_context(|| format!("cannot prepare {WORKSPACE_DIR}"))?;

    // `git clone` would refuse a folder that has files.
    git.run("init", &["--quiet"])?;
    git.run("config", &["--replace-all", "remote.origin.fetch", EVERY_BRANCH])?;
    git.run("config", &["--replace-all", "--", "remote.origin.url", &wanted.url])?;
    let fetch = |refspec: &str| {
        git.run("fetch", &["--progress", "--prune", "--no-recurse-submodules", "origin", refspec])
    };
    let switch = |to: &[&str]| git.run("checkout", &[&["--progress", "--force"], to].concat());

    fetch(EVERY_BRANCH)?;
    if let Some(name) = default_branch {
        git.run("symbolic-ref", &[&tracking("HEAD"), &tracking(&name)])?;
    }
    match target {
        Target::Branch(name) => switch(&["-B", &name, "--track", &tracking(&name)])?,
        Target::Ref(name) => {
            fetch(&format!("+{name}:{name}"))?;
            switch(&["--detach", &name])?
        }
        Target::Commit(id) => {
            // Not every server hands out a commit by its id, so that is the last resort.
            if git.run("cat-file", &["-e", &id]).is_err() {
                fetch(&id)?;
            }
            switch(&["--detach", &id])?
        }
    };
    Ok(())
}

fn tracking(branch: &str) -> String {
    format!("refs/remotes/origin/{branch}")
}

/// Decides what becomes of the files that the image or the golden brought.
fn make_room(git: &Git, url: &str) -> io::Result<()> {
    let origin = git.run("config", &["--file", ".git/config", "--get", "remote.origin.url"]);
    match origin {
        Ok(origin) if repository(&origin) == repository(url) => {
            log::write("checkout: same origin, fetching");
            remove_stale_locks()
        }
        Ok(_) => {
            log::write("checkout: another origin, cloning afresh");
            // The repository goes last, so that a second try comes to the same decision.
            for entry in fs::read_dir(WORKSPACE_DIR)? {
                let path = entry?.path();
                if path != git_dir() {
                    remove(&path)?;
                }
            }
            remove(&git_dir().join("config"))?;
            remove(&git_dir())
        }
        Err(_) => {
            log::write("checkout: no origin, cloning among the files that are there");
            remove(&git_dir())
        }
    }
}

/// Hosts serve one repository with and without these endings.
fn bare_url(url: &str) -> &str {
    let url = url.trim().trim_end_matches('/');
    url.strip_suffix(".git").unwrap_or(url)
}

/// The host and path, which are the same over HTTPS and SSH.
fn repository(url: &str) -> String {
    let url = bare_url(url);
    let place =
        url.split_once("://").map_or_else(|| url.replacen(':', "/", 1), |it| it.1.to_owned());
    place
        .split_once('@')
        .filter(|(user, _)| !user.contains('/'))
        .map_or(&*place, |it| it.1)
        .to_owned()
}

fn git_dir() -> PathBuf {
    Path::new(WORKSPACE_DIR).join(".git")
}

/// A git that was killed leaves these, and the next one would refuse to work.
fn remove_stale_locks() -> io::Result<()> {
    for entry in WalkDir::new(git_dir()) {
        let entry = entry?;
        if entry.file_type().is_file() && entry.path().extension() == Some("lock".as_ref()) {
            remove(entry.path())?;
        }
    }
    Ok(())
}

fn remove(path: &Path) -> io::Result<()> {
    match unless_absent(fs::symlink_metadata(path))? {
        Some(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::repository;

    #[test]
    fn a_repository_is_the_same_by_any_protocol() {
        for url in ["https://me@host/team/app/", "git@host:team/app.git", "ssh://git@host/team/app"]
        {
            assert_eq!(repository(url), "host/team/app");
        }
        assert_eq!(repository("https://other/x@host/team/app"), "other/x@host/team/app");
    }
}
