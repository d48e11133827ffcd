//! The agent's WebSockets, the same at both ends: binary messages carry bytes, text messages carry
//! JSON, and pings find a peer that has vanished.

mod stream;

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
pub use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};

pub use self::stream::ByteStream;

/// A larger message ends the socket.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// How much a sender puts in one message.
pub const CHUNK_BYTES: usize = 64 << 10;

/// Both ends ping, so that one which is too busy to read is still heard from.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// The messages that may wait in each direction. Beyond them, the sender waits.
const QUEUE: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    Binary(Bytes),
    Text(String),
}

impl Frame {
    pub fn json(value: &impl Serialize) -> Self {
        Self::Text(serde_json::to_string(value).expect("messages are plain data"))
    }
}

/// Once both halves are dropped, it sends what is queued and closes.
pub struct Socket {
    pub sender: Sender,
    pub receiver: Receiver,
}

impl Socket {
    /// Takes over a connection whose handshake is done.
    pub fn new(io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, role: Role) -> Self {
        let (sender, outgoing) = mpsc::channel(QUEUE);
        let (incoming, frames) = mpsc::channel(QUEUE);
        let config = WebSocketConfig::default()
            .read_buffer_size(CHUNK_BYTES)
            .max_frame_size(Some(MAX_MESSAGE_BYTES))
            .max_message_size(Some(MAX_MESSAGE_BYTES));
        let (in_use, mut dropped) = mpsc::channel::<Infallible>(1);
        tokio::spawn(async move {
            let socket = WebSocketStream::from_raw_socket(io, role, Some(config)).await;
            let (sink, stream) = socket.split();
            // Reading has the last word: what the peer sent counts even if it no longer listens.
            let writing = async {
                write(outgoing, sink).await.ok();
                pending().await
            };
            // The agent cannot read a close that waits behind input which a process never takes.
            let abandoned = async {
                dropped.recv().await;
                tokio::time::sleep(MAX_SILENCE).await;
            };
            tokio::select! {
                () = read(stream, incoming) => {}
                () = abandoned, if role == Role::Client => {}
                () = writing => {}
            }
        });
        let sender = Sender { frames: sender, _in_use: in_use };
        Self { receiver: Receiver { frames, _keeps_open: sender.clone() }, sender }
    }

    /// Discards what the peer sends, until it is gone.
    pub async fn closed(mut self) {
        while self.receiver.recv().await.is_some() {}
    }
}

#[derive(Clone)]
pub struct Sender {
    frames: mpsc::Sender<Frame>,
    _in_use: mpsc::Sender<Infallible>,
}

impl Sender {
    /// Waits while the peer is behind, and fails once it is gone.
    pub async fn send(&self, frame: Frame) -> io::Result<()> {
        self.frames.send(frame).await.map_err(|_| lost())
    }

    /// Notices that the peer is gone even while nothing reads what it sent.
    pub async fn closed(&self) {
        self.frames.closed().await;
    }
}

pub struct Receiver {
    frames: mpsc::Receiver<Frame>,
    _keeps_open: Sender,
}

impl Receiver {
    /// `None` once the peer has closed, broken the protocol or fallen silent. Safe to cancel.
    pub async fn recv(&mut self) -> Option<Frame> {
        self.frames.recv().await
    }
}

pub(crate) fn lost() -> io::Error {
    io::Error::new(ErrorKind::ConnectionReset, "the connection was lost")
}

async fn read<T: AsyncRead + AsyncWrite + Unpin>(
    mut stream: SplitStream<WebSocketStream<T>>,
    incoming: mpsc::Sender<Frame>,
) {
    while let Ok(Some(Ok(message))) = timeout(MAX_SILENCE, stream.next()).await {
        let frame = match message {
            Message::Binary(bytes) => Frame::Binary(bytes),
            Message::Text(text) => Frame::Text(text.as_str().to_owned()),
            _ => continue,
        };
        // Goes on without a receiver: closing with unread input would discard unsent output.
        incoming.send(frame).await.ok();
    }
}

async fn write<T: AsyncRead + AsyncWrite + Unpin>(
    mut outgoing: mpsc::Receiver<Frame>,
    mut sink: SplitSink<WebSocketStream<T>, Message>,
) -> tungstenite::Result<()> {
    // Also while data flows, since a browser that only listens says nothing unless it is pinged.
    let mut pings = tokio::time::interval(PING_INTERVAL);
    pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    pings.reset();
    loop {
        let message = tokio::select! {
            frame = outgoing.recv() => match frame {
                Some(Frame::Binary(bytes)) => Message::Binary(bytes),
                Some(Frame::Text(text)) => Message::text(text),
                None => return sink.close().await,
            },
            _ = pings.tick() => Message::Ping(Bytes::new()),
        };
        sink.feed(message).await?;
        if outgoing.is_empty() {
            sink.flush().await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
    use tokio::time::{Instant, sleep};

    use super::*;

    fn pair() -> (ByteStream, ByteStream) {
        let (near, far) = duplex(4096);
        (Socket::new(near, Role::Client).into(), Socket::new(far, Role::Server).into())
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_peer_is_given_up() {
        let (near, _far) = duplex(4096);
        let began = Instant::now();
        Socket::new(near, Role::Server).closed().await;
        assert_eq!(began.elapsed(), MAX_SILENCE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_is_idle_or_slow_to_read_is_kept() {
        let (mut near, mut far) = pair();
        sleep(3 * MAX_SILENCE).await;
        let sent = vec![7; 2 * MAX_MESSAGE_BYTES];
        let mut received = Vec::new();
        let sending = async {
            near.write_all(&sent).await.unwrap();
            near.shutdown().await.unwrap();
        };
        let receiving = async {
            sleep(3 * MAX_SILENCE).await;
            far.read_to_end(&mut received).await.unwrap();
        };
        tokio::join!(sending, receiving);
        assert!(received == sent);
    }

    #[tokio::test(start_paused = true)]
    async fn a_dropped_client_is_noticed_by_a_server_that_does_not_read() {
        let (near, far) = duplex(4096);
        let (client, server) = (Socket::new(near, Role::Client), Socket::new(far, Role::Server));
        for _ in 0..2 * QUEUE {
            client.sender.send(Frame::Binary("unread".into())).await.unwrap();
        }
        drop(client);
        timeout(2 * MAX_SILENCE, server.sender.closed()).await.unwrap();
    }

    #[tokio::test]
    async fn each_direction_ends_by_itself_and_a_cut_is_an_error() {
        let (mut near, mut far) = pair();
        near.shutdown().await.unwrap();
        assert_eq!(far.read(&mut [0]).await.unwrap(), 0);
        far.write_all(b"late").await.unwrap();
        drop(far);
        let mut received = Vec::new();
        let error = near.read_to_end(&mut received).await.unwrap_err();
        assert_eq!((&received[..], error.kind()), (&b"late"[..], ErrorKind::ConnectionReset));
    }
}
