//! Joins a thread that works on the disk to a stream on the network, through a short queue: both
//! stay busy, and memory does not grow with the size of a transfer.

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, Write};
use std::mem;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use rustix::buffer::spare_capacity;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{Meter, refusal};

pub(super) const CHUNK_BYTES: usize = 256 << 10;
const QUEUED_CHUNKS: usize = 4;

/// A peer that neither sends nor takes anything for so long is taken for dead.
const PATIENCE: Duration = Duration::from_secs(120);

/// The end is a message of its own, so a sender that is merely dropped cannot pass for finished.
type Message = io::Result<Option<Bytes>>;

/// Hands the stream to `work` on a thread of its own. If the stream fails or this future is
/// dropped, `work` reads an error, never an end.
pub async fn consume<T: Send + 'static, E>(
    mut source: impl Stream<Item = Result<Bytes, E>> + Unpin,
    work: impl FnOnce(&mut dyn BufRead) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (queue, queued) = mpsc::channel(QUEUED_CHUNKS);
    let mut reader = SyncIoBridge::new(StreamReader::new(until_the_end(queued)));
    let worker = spawn_blocking(move || work(&mut reader));
    loop {
        let next = tokio::select! {
            next = timeout(PATIENCE, source.next()) => next,
            () = queue.closed() => break,
        };
        let message = next.map_or(Err(stalled()), |next| next.transpose().map_err(|_| cut()));
        let is_last = !matches!(message, Ok(Some(_)));
        if queue.send(message).await.is_err() || is_last {
            break;
        }
    }
    drop(queue);
    worker.await?
}

/// Streams what `work` writes on a thread of its own, and ends in an error if `work` does.
pub fn produce(
    work: impl FnOnce(&mut Sink) -> io::Result<()> + Send + 'static,
) -> impl Stream<Item = io::Result<Bytes>> + Send + 'static {
    let (queue, queued) = mpsc::channel(QUEUED_CHUNKS);
    spawn_blocking(move || {
        let mut sink = Sink { queue, chunk: Vec::with_capacity(CHUNK_BYTES) };
        let outcome = work(&mut sink).and_then(|()| sink.flush());
        sink.send(outcome.map(|()| None)).ok();
    });
    until_the_end(queued)
}

fn until_the_end(mut queued: mpsc::Receiver<Message>) -> impl Stream<Item = io::Result<Bytes>> {
    let messages = stream::poll_fn(move |context| {
        queued.poll_recv(context).map(|message| message.unwrap_or_else(|| Err(cut())).transpose())
    });
    messages.fuse()
}

pub struct Sink {
    queue: mpsc::Sender<Message>,
    /// Never full between calls.
    chunk: Vec<u8>,
}

impl Sink {
    /// Passes on exactly `size` bytes, read straight into the chunks that go out.
    pub fn copy(&mut self, file: &File, size: u64, meter: Meter<'_>) -> io::Result<()> {
        let mut left = size;
        while left > 0 {
            let before = self.chunk.len();
            let count = left.min(rustix::io::read(file, spare_capacity(&mut self.chunk))? as u64);
            if count == 0 {
                return Err(refusal("shrank while it was being read"));
            }
            self.chunk.truncate(before + count as usize);
            left -= count;
            meter(count);
            self.flush_if_full()?;
        }
        Ok(())
    }

    fn flush_if_full(&mut self) -> io::Result<()> {
        if self.chunk.len() < CHUNK_BYTES { Ok(()) } else { self.flush() }
    }

    fn send(&self, message: Message) -> io::Result<()> {
        let sent = Handle::current().block_on(timeout(PATIENCE, self.queue.send(message)));
        sent.map_err(|_| stalled())?.map_err(|_| cut())
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..count]);
        self.flush_if_full().map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        let chunk = mem::replace(&mut self.chunk, Vec::with_capacity(CHUNK_BYTES));
        self.send(Ok(Some(chunk.into())))
    }
}

fn cut() -> io::Error {
    io::Error::new(ErrorKind::ConnectionAborted, "the transfer was cut short")
}

fn stalled() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the transfer stalled")
}
