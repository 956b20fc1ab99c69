//! Opens a connection: TCP, then attestation, then the session's login, protocol and database.

use std::io;
use std::time::Duration;

use sealkv_resp::{ReplyReader, write_request};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use zeroize::Zeroizing;

use crate::session::Session;
use crate::tls::{Attester, Handshake};
use crate::{Error, ErrorKind, Reply, Result, Verified};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Connection {
    pub stream: Box<dyn Stream>,
    pub replies: ReplyReader,
    pub attestation: Option<Verified>,
}

pub struct Connector {
    pub host: String,
    pub port: u16,
    /// `None` for plain RESP.
    pub attester: Option<Attester>,
    pub timeout: Duration,
}

impl Connector {
    pub fn address(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    pub async fn connect(&mut self, session: &Session) -> Result<Connection> {
        let timeout = self.timeout;
        let steps = async {
            let mut connection = self.open().await?;
            for (what, command) in session.set_up() {
                connection
                    .call(&command)
                    .await
                    .map_err(|error| Error::new(error.kind(), format!("{what} failed: {error}")))?;
            }
            Ok(connection)
        };
        let outcome = tokio::time::timeout(timeout, steps).await;
        outcome.unwrap_or_else(|_| {
            Err(self.unreachable(ErrorKind::Timeout, format!("no answer within {timeout:?}")))
        })
    }

    fn unreachable(&self, kind: ErrorKind, cause: impl std::fmt::Display) -> Error {
        Error::new(kind, format!("cannot connect to {}: {cause}", self.address()))
    }

    async fn open(&mut self) -> Result<Connection> {
        let mut may_fetch = true;
        let (stream, attestation): (Box<dyn Stream>, _) = loop {
            let socket = TcpStream::connect((self.host.as_str(), self.port))
                .await
                .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
                .map_err(|error| self.unreachable(ErrorKind::Connection, error))?;
            let Some(attester) = &mut self.attester else { break (Box::new(socket), None) };
            match attester.handshake(socket, &self.host, may_fetch).await {
                Ok(Handshake::Attested(done)) => break (Box::new(done.0), Some(done.1)),
                Ok(Handshake::Again) => may_fetch = false,
                Err(error) if error.refusal().is_some() => return Err(error),
                Err(error) => return Err(self.unreachable(error.kind(), error)),
            }
        };
        Ok(Connection { stream, replies: ReplyReader::default(), attestation })
    }
}

impl Connection {
    async fn call(&mut self, command: &[Zeroizing<Vec<u8>>]) -> Result<Reply> {
        let mut request = Zeroizing::new(Vec::new());
        write_request(&mut request, command);
        // If the server has closed, its last words or the failed read say why.
        if self.stream.write_all(&request).await.is_ok() {
            let _ = self.stream.flush().await;
        }
        let mut buffer = [0; 1024];
        loop {
            if let Some(reply) = self.replies.next_reply().map_err(lost)? {
                return Error::check(reply);
            }
            let len = received(self.stream.read(&mut buffer).await)?;
            self.replies.feed(&buffer[..len]);
        }
    }
}

pub fn lost(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Connection, format!("the connection was lost before the reply: {cause}"))
}

/// How many bytes a read brought. The end of the stream is an error.
pub fn received(read: io::Result<usize>) -> Result<usize> {
    match read {
        Ok(len @ 1..) => Ok(len),
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(lost(error)),
        _ => Err(lost("the server closed it")),
    }
}
