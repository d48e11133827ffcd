//! TCP tunnels. Guests share the host's loopback, so the servers are the tests' own.

use sandyard_protocol::scope::{ADMIN, EXEC, FILES, TERMINAL, TUNNEL};
use sandyard_protocol::user::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::agent::running;
use crate::files::assert_fails;
use crate::user::eventually;

/// A port that is ours on both loopbacks. Each refuses connections until it is told to listen.
pub fn reserve_port() -> (u16, [TcpSocket; 2]) {
    loop {
        let (v4, v6) = (TcpSocket::new_v4().unwrap(), TcpSocket::new_v6().unwrap());
        v4.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let port = v4.local_addr().unwrap().port();
        match v6.bind(format!("[::1]:{port}").parse().unwrap()) {
            Ok(()) => return (port, [v4, v6]),
            Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::AddrInUse, "no IPv6"),
        }
    }
}

/// Answers only once the client has ended its half.
async fn reverse(listener: TcpListener) {
    let (mut connection, _) = listener.accept().await.unwrap();
    let mut bytes = Vec::new();
    connection.read_to_end(&mut bytes).await.unwrap();
    bytes.reverse();
    connection.write_all(&bytes).await.unwrap();
}

#[tokio::test]
async fn bytes_pass_both_ways_on_either_loopback_and_each_half_ends_by_itself() {
    let (_guest, agent) = running();
    for family in 0..2 {
        let (port, sockets) = reserve_port();
        let mut sockets = Vec::from(sockets);
        tokio::spawn(reverse(sockets.remove(family).listen(1).unwrap()));
        let mut tunnel = agent.user_with(&[TUNNEL]).tunnel(port).await.unwrap();
        assert!(agent.is_held().await);

        let sent: Vec<u8> = (0..=250).cycle().take(4 << 20).collect();
        tunnel.write_all(&sent).await.unwrap();
        tunnel.shutdown().await.unwrap();
        let mut received = Vec::new();
        tunnel.read_to_end(&mut received).await.unwrap();
        assert!(received.iter().eq(sent.iter().rev()));
    }
}

#[tokio::test]
async fn a_client_that_leaves_lets_go_of_the_server_and_the_vm() {
    let (_guest, agent) = running();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    drop(agent.user_with(&[TUNNEL]).tunnel(port).await.unwrap());
    let (mut connection, _) = listener.accept().await.unwrap();
    assert_eq!(connection.read(&mut [0]).await.unwrap(), 0);
    eventually("idle", async || !agent.is_held().await).await;
}

#[tokio::test]
async fn it_takes_the_scope_and_a_port_that_listens() {
    let (_guest, agent) = running();
    let (port, _reserved) = reserve_port();
    let refused = agent.user_with(&[ADMIN, EXEC, FILES, TERMINAL]).tunnel(port).await;
    assert!(matches!(refused, Err(Error::Unauthorized)));
    let user = agent.user_with(&[TUNNEL]);
    assert_fails(
        user.tunnel(port).await.map(drop),
        422,
        &format!("nothing answers on port {port}"),
    );
    assert_fails(user.tunnel(0).await.map(drop), 400, "");
}
