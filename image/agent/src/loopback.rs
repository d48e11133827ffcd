//! Reaching what listens inside the guest.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

/// Loopback answers at once, unless the server has stopped accepting.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A server told to listen on `localhost` may have picked either family.
pub async fn connect(port: u16) -> io::Result<TcpStream> {
    let attempt = async |address: IpAddr| {
        let connection = timeout(CONNECT_TIMEOUT, TcpStream::connect((address, port))).await??;
        connection.set_nodelay(true).map(|()| connection)
    };
    match attempt(Ipv4Addr::LOCALHOST.into()).await {
        // The first error says more, since a guest may have no IPv6 at all.
        Err(error) => attempt(Ipv6Addr::LOCALHOST.into()).await.map_err(|_| error),
        connected => connected,
    }
}
