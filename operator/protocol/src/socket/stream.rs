//! A WebSocket in the place of a TCP connection.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::PollSender;

use super::{CHUNK_BYTES, Frame, Receiver, Socket, lost};

/// Ends one direction. A WebSocket's own close would end both.
const EOF: &str = r#"{"type":"eof"}"#;

/// Binary messages as a stream of bytes. `shutdown` ends the sending half only, and a socket that
/// closes without it reads as an error, as a reset connection does.
pub struct ByteStream {
    sender: PollSender<Frame>,
    receiver: Receiver,
    unread: Bytes,
    read_ended: bool,
    write_ended: bool,
}

impl From<Socket> for ByteStream {
    fn from(Socket { sender, receiver }: Socket) -> Self {
        let sender = PollSender::new(sender.frames);
        Self { sender, receiver, unread: Bytes::new(), read_ended: false, write_ended: false }
    }
}

impl ByteStream {
    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        frame: impl FnOnce() -> Frame,
    ) -> Poll<io::Result<()>> {
        ready!(self.sender.poll_reserve(cx)).map_err(|_| lost())?;
        Poll::Ready(self.sender.send_item(frame()).map_err(|_| lost()))
    }
}

impl AsyncRead for ByteStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.unread.is_empty() && !self.read_ended {
            match ready!(self.receiver.frames.poll_recv(cx)).ok_or_else(lost)? {
                Frame::Binary(bytes) => self.unread = bytes,
                // There is no other text message, so its spelling need not be checked.
                Frame::Text(_) => self.read_ended = true,
            }
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ByteStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.write_ended {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.poll_send(cx, || Frame::Binary(Bytes::copy_from_slice(chunk))).map_ok(|()| chunk.len())
    }

    /// What is queued goes out unasked.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.write_ended {
            // A peer that is gone needs no telling, and its last bytes may still be unread.
            ready!(self.poll_send(cx, || Frame::Text(EOF.to_owned()))).ok();
            self.write_ended = true;
        }
        Poll::Ready(Ok(()))
    }
}
