//! The SFTP subsystem, which `scp` uses too. Like a shell, it reaches whatever the user may.

mod attributes;
mod files;

use std::thread;

use anyhow::Result;
use sandyard_protocol::boot::Config;
use sandyard_protocol::socket::CHUNK_BYTES;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::oneshot;

use self::files::Files;
use crate::variables::Variables;

pub const NAME: &str = "sftp";

/// The files are served by a thread of their own, since disks block.
pub async fn serve(
    mut requests: impl AsyncRead + Unpin,
    mut answers: impl AsyncWrite + Unpin,
    config: &Config,
) -> Result<()> {
    let (alive, ended) = oneshot::channel();
    let files = Files::new(Variables::new(&config.env)?.home(), alive);
    let (near, far) = tokio::io::duplex(4 * CHUNK_BYTES);
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    thread::Builder::new().spawn(move || {
        runtime.block_on(async {
            // This only spawns the server, which drops its handler when it is done.
            russh_sftp::server::run(far, files).await;
            ended.await.ok();
        });
    })?;
    let (mut from_server, mut to_server) = tokio::io::split(near);
    let asking = async {
        tokio::io::copy(&mut requests, &mut to_server).await?;
        to_server.shutdown().await?;
        std::future::pending().await
    };
    tokio::select! {
        asked = asking => asked,
        answered = tokio::io::copy(&mut from_server, &mut answers) => Ok(answered.map(drop)?),
    }
}
