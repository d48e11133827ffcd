//! The agent's end of a pipe or a terminal.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use sandyard_protocol::socket::CHUNK_BYTES;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// No pipe holds more, so anything beyond comes from a child in the background.
const MAX_PENDING_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Port(Arc<AsyncFd<OwnedFd>>);

impl Port {
    pub fn new(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        let fd = fd.into();
        rustix::io::ioctl_fionbio(&fd, true)?;
        // SAFETY: an `OwnedFd` stays open until it is dropped, and nothing here replaces it.
        #[expect(unsafe_code, reason = "Tokio has no safe way to wait on a terminal")]
        let fd = unsafe { AsyncFd::register(fd) }?;
        Ok(Self(Arc::new(fd)))
    }

    /// `None` at the end, which a terminal reports as an error. Safe to cancel.
    pub async fn read(&self) -> Option<Vec<u8>> {
        let read = self.0.async_io(Interest::READABLE, read_chunk).await;
        read.ok().filter(|chunk| !chunk.is_empty())
    }

    /// What is there now. The end may never come, since background children hold it off.
    pub fn take_pending(&self) -> Vec<Vec<u8>> {
        let mut total = 0;
        let more = |chunk: &Vec<u8>| {
            total += chunk.len();
            !chunk.is_empty() && total <= MAX_PENDING_BYTES
        };
        std::iter::from_fn(|| read_chunk(self.0.get_ref()).ok()).take_while(more).collect()
    }

    /// A background child would get SIGPIPE from a closed pipe, and block on a full one.
    pub fn discard_rest(self) {
        tokio::spawn(async move { while self.read().await.is_some() {} });
    }

    pub async fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let mut ready = self.0.writable().await?;
            // A terminal that nobody has open stays both ready and full.
            if ready.ready().is_write_closed() {
                return Err(ErrorKind::BrokenPipe.into());
            }
            if let Ok(count) = ready.try_io(|fd| Ok(rustix::io::write(fd, bytes)?)) {
                bytes = &bytes[count?..];
            }
        }
        Ok(())
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn read_chunk(fd: &OwnedFd) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    rustix::io::read(fd, spare_capacity(&mut chunk))?;
    Ok(chunk)
}
