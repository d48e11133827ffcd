//! `ssh -L` and `ssh -D`, to the VM's loopback only.

use std::time::Duration;

use russh::server::{ChannelOpenHandle, Msg};
use russh::{Channel, ChannelOpenFailure};
use tokio_util::sync::CancellationToken;

use crate::loopback;

/// How long what a client sent before it closed the channel may take to be delivered.
const LINGER: Duration = Duration::from_secs(30);

pub async fn serve(
    channel: Channel<Msg>,
    reply: ChannelOpenHandle,
    host: &str,
    port: u32,
    closed: &CancellationToken,
) {
    let Some(port) = loopback_port(host, port) else {
        return reply.reject(ChannelOpenFailure::AdministrativelyProhibited).await;
    };
    let Ok(mut target) = loopback::connect(port).await else {
        return reply.reject(ChannelOpenFailure::ConnectFailed).await;
    };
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

fn loopback_port(host: &str, port: u32) -> Option<u16> {
    port.try_into().ok().filter(|_| matches!(host, "localhost" | "127.0.0.1" | "::1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_a_destination() {
        for host in ["localhost", "127.0.0.1", "::1"] {
            assert_eq!(loopback_port(host, 80), Some(80));
        }
        for (host, port) in [("192.0.2.1", 80), ("a.test", 80), ("", 80), ("localhost", 65_616)] {
            assert_eq!(loopback_port(host, port), None, "{host}:{port}");
        }
    }
}
