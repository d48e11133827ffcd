//! Small servers to put in the operator's way.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// Ends with its handle.
pub struct Server {
    pub port: u16,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn tcp<F>(handle: impl Fn(TcpStream) -> F + Send + 'static) -> Result<Self>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self::start(|listener| async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(handle(stream));
            }
        })
        .await
    }

    pub async fn http(routes: axum::Router) -> Result<Self> {
        Self::start(|listener| async { axum::serve(listener, routes).await.unwrap() }).await
    }

    async fn start<F>(serve: impl FnOnce(TcpListener) -> F) -> Result<Self>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = TcpListener::bind(address(0)).await?;
        let port = listener.local_addr()?.port();
        Ok(Self { port, _task: AbortOnDropHandle::new(tokio::spawn(serve(listener))) })
    }
}

/// Joins a connection to a port of this host, until either end closes.
pub async fn relay(from: &mut (impl AsyncRead + AsyncWrite + Unpin), port: u16) -> Result<()> {
    copy_bidirectional(from, &mut TcpStream::connect(address(port)).await?).await?;
    Ok(())
}

fn address(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}
