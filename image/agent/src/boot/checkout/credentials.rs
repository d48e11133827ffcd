//! Hands credentials to git without putting them in an argument or on a disk.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use sandyard_protocol::boot::{Checkout, GitCredentials};
use secrecy::ExposeSecret;

use super::bare_url;
use super::git::memory_file;
use crate::state;
use crate::variables::Variables;

/// Unlike an extra header, a helper's answer does not follow a redirect to another server.
const HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$SANDYARD_GIT_USERNAME" "$SANDYARD_GIT_PASSWORD"; }; f"#;

/// The key is git's standard input. ssh closes the files that it inherits, and the agent's own are
/// closed to other processes, so ssh opens it by way of git's entry in `/proc`.
const NAME_THE_KEY: &str = r#"export SANDYARD_GIT_KEY=/proc/$$/fd/0; exec "$0" "$@""#;

const SSH: &str = "ssh -i \"$SANDYARD_GIT_KEY\" -o IdentitiesOnly=yes -o IdentityAgent=none \
                   -o BatchMode=yes -o ControlPath=none -o StrictHostKeyChecking=yes \
                   -o GlobalKnownHostsFile=/dev/null";

/// A git command, so far without a verb, that can get into the repository.
pub fn git(variables: &Variables, program: &Path, checkout: &Checkout) -> Result<Command> {
    match &checkout.credentials {
        None => Ok(variables.command(program)),
        Some(GitCredentials::Basic { username, password }) => {
            let mut git = variables.command(program);
            git.env("SANDYARD_GIT_USERNAME", username.trim());
            git.env("SANDYARD_GIT_PASSWORD", password.expose_secret().trim());
            // The empty value turns off the image's own helpers, which would store the password.
            git.args(["-c", "credential.helper="]);
            let url = bare_url(&checkout.url);
            for ending in ["", ".git"] {
                git.args(["-c", &format!("credential.{url}{ending}.helper={HELPER}")]);
            }
            Ok(git)
        }
        Some(GitCredentials::Ssh { identity, known_hosts }) => {
            state::KNOWN_HOSTS.replace(known_hosts)?;
            let known_hosts = state::KNOWN_HOSTS.path();
            let mut key = memory_file()?;
            // OpenSSH rejects a key with CRLF, or without a newline at its end.
            identity.expose_secret().trim().lines().try_for_each(|line| writeln!(key, "{line}"))?;
            let ssh = format!("{SSH} -o UserKnownHostsFile={}", known_hosts.display());
            let mut git = variables.command(Path::new("/bin/sh"));
            git.args(["-c", NAME_THE_KEY]).arg(program).stdin(key).env("GIT_SSH_COMMAND", ssh);
            Ok(git)
        }
    }
}

/// The URL goes into arguments and into `.git/config`.
pub fn refuse_password_in(url: &str) -> Result<()> {
    let authority = url.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let user = authority.and_then(|authority| authority.rsplit_once('@'));
    ensure!(
        !user.is_some_and(|(user, _)| user.contains(':')),
        "the repository's URL holds a password, which belongs in a Secret"
    );
    Ok(())
}
