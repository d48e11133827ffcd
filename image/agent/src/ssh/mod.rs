//! An SSH server, so that an image needs no sshd. The gate has checked a token before a connection
//! gets here, so the server asks for nothing.

mod forward;
mod session;
mod sftp;

use std::collections::HashMap;
use std::sync::Arc;

use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session};
use russh::{Channel, ChannelId, Pty};
use sandyard_protocol::socket::ByteStream;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::boot::Boot;
use crate::commands::Launcher;

#[derive(Clone)]
pub struct Server(Arc<Config>);

impl Server {
    /// The host key is never stored: a fork would inherit it, and TLS has named the host already.
    pub fn new() -> anyhow::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        let mut config = Config::default();
        config.keys.push(Ed25519Keypair::from_seed(&seed).into());
        // The WebSocket's pings notice a dead peer.
        config.inactivity_timeout = None;
        Ok(Self(Arc::new(config)))
    }

    pub async fn serve(self, stream: ByteStream, launcher: Launcher, boot: Arc<Boot>) {
        let connection = Connection { launcher, boot, channels: HashMap::new() };
        if let Ok(running) = russh::server::run_stream(self.0, stream, connection).await {
            running.await.ok();
        }
    }
}

/// Answers requests. Acting on them is left to each channel's task, which sees them too.
struct Connection {
    launcher: Launcher,
    /// An editor keeps its connection for days, and each new process gets the variables of the moment.
    boot: Arc<Boot>,
    /// A task that waits for its process or its window would not see its channel close.
    channels: HashMap<ChannelId, DropGuard>,
}

impl Connection {
    /// The token is cancelled when the channel or the connection closes. The task cancels it too.
    fn watch(&mut self, channel: ChannelId) -> CancellationToken {
        self.channels.retain(|_, guard| !guard.token().is_cancelled());
        let closed = CancellationToken::new();
        self.channels.insert(channel, closed.clone().drop_guard());
        closed
    }
}

type Answer = Result<(), russh::Error>;

impl Handler for Connection {
    type Error = russh::Error;

    async fn auth_none(&mut self, _user: &str) -> Result<Auth, Self::Error> {
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Answer {
        reply.accept().await;
        let (closed, mut launcher) = (self.watch(channel.id()), self.launcher.clone());
        launcher.config = self.boot.config().unwrap_or(launcher.config);
        tokio::spawn(async move {
            closed.run_until_cancelled(session::serve(channel, launcher)).await;
            closed.cancel();
        });
        Ok(())
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        channel: Channel<Msg>,
        host: &str,
        port: u32,
        _origin_host: &str,
        _origin_port: u32,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Answer {
        let (closed, host) = (self.watch(channel.id()), host.to_owned());
        tokio::spawn(async move {
            forward::serve(channel, reply, &host, port, &closed).await;
            closed.cancel();
        });
        Ok(())
    }

    async fn channel_close(&mut self, id: ChannelId, _: &mut Session) -> Answer {
        self.channels.remove(&id);
        Ok(())
    }

    async fn pty_request(
        &mut self,
        id: ChannelId,
        _term: &str,
        _cols: u32,
        _rows: u32,
        _width: u32,
        _height: u32,
        _modes: &[(Pty, u32)],
        ssh: &mut Session,
    ) -> Answer {
        ssh.channel_success(id)
    }

    async fn env_request(&mut self, id: ChannelId, _: &str, _: &str, ssh: &mut Session) -> Answer {
        ssh.channel_success(id)
    }

    async fn shell_request(&mut self, id: ChannelId, ssh: &mut Session) -> Answer {
        ssh.channel_success(id)
    }

    async fn exec_request(&mut self, id: ChannelId, _: &[u8], ssh: &mut Session) -> Answer {
        ssh.channel_success(id)
    }

    async fn subsystem_request(&mut self, id: ChannelId, name: &str, ssh: &mut Session) -> Answer {
        if name == sftp::NAME { ssh.channel_success(id) } else { ssh.channel_failure(id) }
    }

    async fn x11_request(
        &mut self,
        id: ChannelId,
        _single: bool,
        _protocol: &str,
        _cookie: &str,
        _screen: u32,
        ssh: &mut Session,
    ) -> Answer {
        ssh.channel_failure(id)
    }
}
