//! The way to etcd outside an enclave.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::{Dial, Stream};

const TIMEOUT: Duration = Duration::from_secs(2);

/// Dials with the system's TCP. Looking up, connecting, reading and writing each get two seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tcp;

impl Dial for Tcp {
    fn dial(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let addresses = resolve(host, port)?;
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in &addresses {
            outcome = TcpStream::connect_timeout(address, TIMEOUT / addresses.len() as u32);
            if outcome.is_ok() {
                break;
            }
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Ok(Box::new(stream))
    }
}

/// The system's resolver takes no time-out, so it runs on a thread that can be left behind.
fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    if let Ok(ip) = host.parse::<IpAddr>() {
        return Ok(vec![(ip, port).into()]);
    }
    let (name, (found, awaited)) = ((host.to_owned(), port), mpsc::channel());
    thread::Builder::new().spawn(move || found.send(name.to_socket_addrs().map(Vec::from_iter)))?;
    awaited.recv_timeout(TIMEOUT).map_err(|_| ErrorKind::TimedOut)?
}
