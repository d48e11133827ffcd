//! The vendor's firewall, through which a guest's HTTPS leaves. It goes by the name in the TLS
//! greeting, and opens up only the connections to whose requests it may have to add a header.
//!
//! It looks up no name, and dials nothing but the loopback port of the [`Internet`].

mod rules;

use std::io::Cursor;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::server::Acceptor;
use sandyard_sim::{Internet, tls};
use tokio::io::{self, AsyncReadExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::cloud::{Cloud, Firewall};

/// One session's way out.
pub struct Gateway {
    cloud: &'static Cloud,
    session: String,
    internet: Internet,
    authority: CertifiedIssuer<'static, KeyPair>,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl Gateway {
    /// `None` while there is nothing out there.
    pub fn new(cloud: &'static Cloud, session: String) -> Result<Option<Self>> {
        let Some(internet) = cloud.switches().internet.clone() else { return Ok(None) };
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, format!("Firewall of {session}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;

        let (mut params, key) = (CertificateParams::new(&*internet.names)?, KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, "Behind the firewall");
        let acceptor = tls::acceptor(&params.signed_by(&key, &authority)?, &key)?;
        let connector = tls::connector(&internet.certificate)?;
        Ok(Some(Self { cloud, session, internet, authority, acceptor, connector }))
    }

    pub fn names(&self) -> &[String] {
        &self.internet.names
    }

    /// What the guest has to trust, as PEM.
    pub fn roots(&self) -> String {
        format!("{}\n{}", self.authority.pem(), self.internet.certificate)
    }

    /// A connection that may not pass is closed.
    pub async fn carry(self: Arc<Self>, mut guest: UnixStream) -> Result<()> {
        let (name, greeting) = read_greeting(&mut guest).await?;
        let (rest, replies) = guest.into_split();
        let mut guest = io::join(Cursor::new(greeting).chain(rest), replies);
        if self.rules_for(&name)?.injections_for(&name).next().is_none() {
            io::copy_bidirectional(&mut guest, &mut self.dial().await?).await?;
            return Ok(());
        }
        let guest = TokioIo::new(self.acceptor.accept(guest).await?);
        let service = service_fn(move |request| self.clone().forward(name.clone(), request));
        Ok(hyper::server::conn::http1::Builder::new().serve_connection(guest, service).await?)
    }

    async fn forward(
        self: Arc<Self>,
        name: String,
        mut request: Request<Incoming>,
    ) -> Result<Response<Incoming>> {
        self.rules_for(&name)?.inject(&name, request.headers_mut())?;
        let server = self.connector.connect(name.try_into()?, self.dial().await?).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(server)).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await?)
    }

    /// The rules as they are now. Fails if they block the name.
    fn rules_for(&self, name: &str) -> Result<Firewall> {
        let fleet = self.cloud.lock();
        let session = fleet.vms().map(|vm| vm.session()).find(|it| it.id == self.session);
        let rules = &session.context("the session is over")?.firewall;
        ensure!(self.names().iter().any(|known| known == name), "{name} does not exist");
        ensure!(rules.lets_out(name), "{name} is blocked");
        Ok(rules.clone())
    }

    async fn dial(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.internet.port)).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

/// The name that a client asks for, and the bytes that it took to learn it.
async fn read_greeting(guest: &mut UnixStream) -> Result<(String, Vec<u8>)> {
    let (mut acceptor, mut bytes) = (Acceptor::default(), Vec::new());
    loop {
        let known = bytes.len();
        ensure!(guest.read_buf(&mut bytes).await? > 0, "the guest hung up");
        let mut news = &bytes[known..];
        while !news.is_empty() {
            acceptor.read_tls(&mut news)?;
        }
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| anyhow!(error))? {
            let name = accepted.client_hello().server_name().map(str::to_owned);
            return Ok((name.context("the greeting names no server")?, bytes));
        }
    }
}
