//! The environment of the processes that the agent starts.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rustix::fs::Access;
use rustix::process::geteuid;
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
        lists
            .flat_map(env::split_paths)
            .map(|folder| folder.join(name))
            .find(|path| is_program(path))
    }

    /// A command in the workspace folder, with these variables and nothing to read.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.0).current_dir(WORKSPACE_DIR).stdin(Stdio::null());
        command
    }

    /// A command that runs a script, and stops at the first part of it that fails.
    pub fn shell(&self, script: &str) -> Result<Command> {
        let shell = self.default_shell()?;
        let flags = if shell.ends_with("bash") { &["-e", "-o", "pipefail"][..] } else { &["-e"] };
        let mut command = self.command(&shell);
        command.args(flags).args(["-c", "--", script]);
        Ok(command)
    }

    /// A command that runs a script as it is written, with no profile.
    pub fn plain_shell(&self, script: &str) -> Result<Command> {
        let mut command = self.command(&self.default_shell()?);
        command.args(["-c", "--", script]);
        Ok(command)
    }

    /// The shell that `SHELL` or the user's account names, with the variables that `login` sets.
    pub fn user_shell(&self, login: bool) -> Result<Command> {
        let account = Account::own();
        let named = [self.get("SHELL"), account.as_ref().map(|account| account.shell.as_ref())];
        let usable = |shell: &PathBuf| {
            is_program(shell) && !shell.ends_with("nologin") && !shell.ends_with("false")
        };
        let shell = named.into_iter().flatten().map(PathBuf::from).find(usable);
        let shell = shell.map_or_else(|| self.default_shell(), Ok)?;
        let mut command = self.command(&shell);
        command.env("SHELL", &shell);
        if let Some(Account { name, .. }) = &account {
            let unset = ["USER", "LOGNAME"].into_iter().filter(|key| self.get(key).is_none());
            command.envs(unset.map(|key| (key, name)));
        }
        if login {
            command.arg0(format!("-{}", shell.file_name().unwrap_or_default().display()));
        }
        Ok(command)
    }

    /// The workspace folder, if the image has not made the user a home.
    pub fn home(&self) -> PathBuf {
        let home = self.get("HOME").map(PathBuf::from);
        home.filter(|home| home.is_dir()).unwrap_or_else(|| WORKSPACE_DIR.into())
    }

    fn default_shell(&self) -> Result<PathBuf> {
        let shell = self.find_program("bash").or_else(|| self.find_program("sh"));
        shell.context("the image has no shell")
    }
}

fn is_program(path: &Path) -> bool {
    path.is_absolute() && path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

pub fn check(name: &str, value: &str) -> Result<()> {
    ensure!(!name.is_empty() && !name.contains(['=', '\0']), "its name is not valid");
    ensure!(!value.contains('\0'), "its value holds a NUL byte");
    let room = (MAX_VARIABLE_PAGES * rustix::param::page_size()).saturating_sub(name.len() + 2);
    ensure!(value.len() <= room, "its value is longer than the {room} bytes that Linux allows");
    Ok(())
}

fn default_home() -> String {
    let fallback = if geteuid().is_root() { "/root" } else { "/tmp" };
    let home = Account::own().map(|account| account.home);
    home.filter(|home| !home.is_empty()).unwrap_or_else(|| fallback.to_owned())
}

#[derive(Debug, PartialEq, Eq)]
pub struct Account {
    name: String,
    pub uid: u32,
    pub home: String,
    shell: String,
}

impl Account {
    pub fn all() -> Vec<Self> {
        Self::parse(&String::from_utf8_lossy(&fs::read("/etc/passwd").unwrap_or_default()))
    }

    fn own() -> Option<Self> {
        Self::all().into_iter().find(|account| account.uid == geteuid().as_raw())
    }

    fn parse(passwd: &str) -> Vec<Self> {
        let account = |line: &str| match line.split(':').collect::<Vec<_>>()[..] {
            [name, _, uid, _, _, home, shell] => {
                let [name, home, shell] = [name, home, shell].map(str::to_owned);
                Some(Self { name, uid: uid.parse().ok()?, home, shell })
            }
            _ => None,
        };
        passwd.lines().filter_map(account).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_comes_from_the_line_with_that_uid() {
        let passwd = "root:x:0:1000::/root:/bin/sh\nbroken\ndev:x:1000:100:Dev:/home/dev:/bin/sh\n";
        let homes: Vec<_> =
            Account::parse(passwd).into_iter().map(|it| (it.uid, it.home)).collect();
        assert_eq!(homes, [(0, "/root".into()), (1000, "/home/dev".into())]);
    }
}
