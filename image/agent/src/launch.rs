//! `start` and `prepare`, which the operator runs through a vendor's own channel.

use std::net::SocketAddr;
use std::os::unix::fs::chown;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::str::FromStr;
use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use rustix::process::{getegid, geteuid};
use sandyard_protocol::launch::{
    EXIT_NEEDS_PREPARING, PATH_PREFIX, ROOTLESS_STATE_DIR, STATE_DIR, WORKSPACE_DIR,
};
use sandyard_protocol::token::Trust;

use crate::{server, state};

#[derive(Clone, Copy)]
pub struct Owner {
    uid: u32,
    gid: u32,
}

impl FromStr for Owner {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (uid, gid) = text.trim().split_once(':').context("expected UID:GID")?;
        Ok(Self { uid: uid.parse()?, gid: gid.parse()? })
    }
}

pub fn start(trust: &Trust, listen: SocketAddr) -> Result<ExitCode> {
    if !(state::is_usable(state::folder()) && state::is_usable(WORKSPACE_DIR)) {
        // Nothing else is printed, because some vendors merge the two streams.
        println!("{}:{}", geteuid().as_raw(), getegid().as_raw());
        return Ok(ExitCode::from(u8::try_from(EXIT_NEEDS_PREPARING)?));
    }
    let _turn = state::START_LOCK.lock()?;
    // A running server reads this file for each request, so it needs no telling.
    state::TRUST.replace(serde_json::to_vec(trust)?)?;
    let server_runs = state::SERVER_LOCK.try_lock()?.is_none();
    if !server_runs {
        let program = env::current_exe().context("cannot find the agent's own binary")?;
        print!("{}", spawn_server(&program, listen)?);
        remove_other_builds(&program);
    }
    Ok(ExitCode::SUCCESS)
}

/// Only the folders change hands. What an image has put in them stays as it is.
pub fn prepare(owner: Owner) -> Result<()> {
    let hand_over = |folder| {
        fs::create_dir_all(folder)
            .and_then(|()| chown(folder, Some(owner.uid), Some(owner.gid)))
            .with_context(|| format!("cannot prepare {folder}"))
    };
    let usual = [STATE_DIR, WORKSPACE_DIR].into_iter().try_for_each(hand_over);
    match usual {
        // The vendor gives no root.
        Err(_) if geteuid().as_raw() == owner.uid && state::is_usable(WORKSPACE_DIR) => {
            hand_over(ROOTLESS_STATE_DIR)
        }
        outcome => outcome,
    }
}

/// Returns the server's greeting. It closes its output once it listens, or else by exiting.
fn spawn_server(program: &Path, listen: SocketAddr) -> Result<String> {
    let (reader, writer) = io::pipe()?;
    let mut server = Command::new(program)
        .args(["serve", &format!("--listen={listen}")])
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .context("cannot start the server")?;
    let said = io::read_to_string(reader)?;
    if !said.contains(server::GREETING) {
        bail!("the server did not start ({}): {}", server.wait()?, said.trim());
    }
    Ok(said)
}

/// Each build is uploaded under a name of its own, so old ones would pile up. This only frees
/// space, and so is allowed to fail.
fn remove_other_builds(own: &Path) {
    let Some((folder, prefix)) = PATH_PREFIX.rsplit_once('/') else { return };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.to_string_lossy().starts_with(prefix) && own.file_name() != Some(&name) {
            fs::remove_file(entry.path()).ok();
        }
    }
}
