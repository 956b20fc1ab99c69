//! One blocking connection to a server.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use sealkv_resp::{Reply, ReplyReader, write_request};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Connection {
    stream: TcpStream,
    replies: ReplyReader,
}

impl Connection {
    /// Connects to the first of `host`'s addresses that answers.
    pub fn open(host: &str, port: u16) -> io::Result<Self> {
        let mut failure = io::Error::new(ErrorKind::NotFound, "the host has no address");
        for address in (host, port).to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
                Ok(stream) => {
                    stream.set_nodelay(true)?;
                    return Ok(Self { stream, replies: ReplyReader::default() });
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Sends a command and waits for its reply. After a failure the connection is of no more use.
    pub fn call(&mut self, command: &[impl AsRef<[u8]>]) -> Result<Reply> {
        const LOST: &str = "the connection was lost before the reply";
        let mut request = Vec::new();
        write_request(&mut request, command);
        // A server that refuses a request may close before taking all of it. Its reply says why,
        // and if there is none, the read fails too.
        let _ = self.stream.write_all(&request);

        let mut buffer = [0; 64 * 1024];
        loop {
            if let Some(reply) = self.replies.next_reply()? {
                return Ok(reply);
            }
            match self.stream.read(&mut buffer) {
                Ok(0) => bail!("{LOST}: the server closed it"),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => self.replies.feed(&buffer[..read.context(LOST)?]),
            }
        }
    }
}
