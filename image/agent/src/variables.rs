//! The environment of the processes that the agent starts.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rustix::fs::Access;
use sandyard_protocol::boot::Variable;
use sandyard_protocol::launch::WORKSPACE_DIR;
use secrecy::ExposeSecret;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The kernel's limit on one `NAME=value`, its closing NUL included.
const MAX_VARIABLE_PAGES: usize = 32;

/// The agent's own variables, which hold the image's and the vendor's, overlaid with the config's.
pub struct Variables(BTreeMap<OsString, OsString>);

impl Variables {
    pub fn new(configured: &[Variable]) -> Result<Self> {
        let mut all: BTreeMap<_, _> = env::vars_os().collect();
        all.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
        all.entry("HOME".into()).or_insert_with(|| default_home().into());
        for Variable { name, value, .. } in configured {
            let value = value.expose_secret();
            check(name, value).with_context(|| format!("the variable {name:?} cannot be set"))?;
            all.insert(name.into(), value.into());
        }
        Ok(Self(all))
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Also looks in the usual places, so that a config with a narrow `PATH` still gets a shell.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let lists = self.get("PATH").into_iter().chain([OsStr::new(DEFAULT_PATH)]);
        lists.flat_map(env::split_paths).map(|folder| folder.join(name)).find(|path| {
            path.is_absolute()
                && path.is_file()
                && rustix::fs::access(path, Access::EXEC_OK).is_ok()
        })
    }

    /// A command in the workspace folder, with these variables and nothing to read.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.0).current_dir(WORKSPACE_DIR).stdin(Stdio::null());
        command
    }

    /// A command that runs a script, and stops at the first part of it that fails.
    pub fn shell(&self, script: &str) -> Result<Command> {
        let (shell, flags) = match self.find_program("bash") {
            Some(bash) => (bash, &["-e", "-o", "pipefail"][..]),
            None => (self.find_program("sh").context("the image has no shell")?, &["-e"][..]),
        };
        let mut command = self.command(&shell);
        command.args(flags).args(["-c", "--", script]);
        Ok(command)
    }
}

fn check(name: &str, value: &str) -> Result<()> {
    ensure!(!name.is_empty() && !name.contains(['=', '\0']), "its name is not valid");
    ensure!(!value.contains('\0'), "its value holds a NUL byte");
    let room = (MAX_VARIABLE_PAGES * rustix::param::page_size()).saturating_sub(name.len() + 2);
    ensure!(value.len() <= room, "its value is longer than the {room} bytes that Linux allows");
    Ok(())
}

fn default_home() -> String {
    let uid = rustix::process::geteuid();
    let passwd = fs::read_to_string("/etc/passwd").unwrap_or_default();
    let fallback = if uid.is_root() { "/root" } else { "/tmp" };
    home_in(&passwd, uid.as_raw()).unwrap_or(fallback).to_owned()
}

fn home_in(passwd: &str, uid: u32) -> Option<&str> {
    passwd.lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
        [_, _, id, _, _, home, ..] if id.parse() == Ok(uid) && !home.is_empty() => Some(home),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_comes_from_the_line_with_that_uid() {
        let passwd = "root:x:0:1000::/root:/bin/sh\nbroken\ndev:x:1000:100:Dev:/home/dev:/bin/sh\n";
        assert_eq!(home_in(passwd, 1000), Some("/home/dev"));
        assert_eq!(home_in(passwd, 100), None);
    }
}
