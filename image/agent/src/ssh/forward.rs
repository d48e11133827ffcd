//! `ssh -L` and `ssh -D`, to the VM's loopback only.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use russh::server::{ChannelOpenHandle, Msg};
use russh::{Channel, ChannelOpenFailure};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

/// How long what a client sent before it closed the channel may take to be delivered.
const LINGER: Duration = Duration::from_secs(30);

pub async fn serve(
    channel: Channel<Msg>,
    reply: ChannelOpenHandle,
    host: &str,
    port: u32,
    closed: &CancellationToken,
) {
    let Some(addresses) = loopback(host, port) else {
        return reply.reject(ChannelOpenFailure::AdministrativelyProhibited).await;
    };
    let Ok(mut target) = TcpStream::connect(&addresses[..]).await else {
        return reply.reject(ChannelOpenFailure::ConnectFailed).await;
    };
    target.set_nodelay(true).ok();
    reply.accept().await;
    let mut channel = channel.into_stream();
    let given_up = async {
        closed.cancelled().await;
        tokio::time::sleep(LINGER).await;
    };
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut channel, &mut target) => {}
        () = given_up => {}
    }
}

fn loopback(host: &str, port: u32) -> Option<Vec<SocketAddr>> {
    let port = u16::try_from(port).ok()?;
    let addresses = match host {
        "localhost" => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        _ => vec![host.parse().ok().filter(IpAddr::is_loopback)?],
    };
    Some(addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_a_destination() {
        for (host, count) in [("localhost", 2), ("127.0.0.2", 1), ("::1", 1)] {
            assert_eq!(loopback(host, 80).unwrap().len(), count);
        }
        for (host, port) in [("192.0.2.1", 80), ("a.test", 80), ("", 80), ("localhost", 65_616)] {
            assert_eq!(loopback(host, port), None, "{host}:{port}");
        }
    }
}
