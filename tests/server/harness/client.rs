//! A blocking client that panics on anything unexpected.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;

use sealkv_resp::{Reply, ReplyReader, write_request};

use super::PATIENCE;

pub fn ok() -> Reply {
    Reply::Simple(b"OK".to_vec())
}

pub fn bulk(bytes: impl AsRef<[u8]>) -> Reply {
    Reply::Bulk(bytes.as_ref().to_vec())
}

/// The first word of an error reply.
pub fn error_code(reply: &Reply) -> Option<&str> {
    let Reply::Error(text) = reply else { return None };
    str::from_utf8(text).unwrap().split(' ').next()
}

pub struct Client {
    pub stream: TcpStream,
    replies: ReplyReader,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { stream, replies: ReplyReader::default() }
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    /// The next reply, or `None` once the server has closed the connection in good order.
    pub fn receive(&mut self) -> Option<Reply> {
        loop {
            if let Some(reply) = self.replies.next_reply().unwrap() {
                return Some(reply);
            }
            let mut buffer = [0; 64 * 1024];
            match self.stream.read(&mut buffer).unwrap() {
                0 => return None,
                len => self.replies.feed(&buffer[..len]),
            }
        }
    }

    pub fn call(&mut self, command: &[impl AsRef<[u8]>]) -> Reply {
        let mut request = Vec::new();
        write_request(&mut request, command);
        self.send(&request);
        self.receive().unwrap()
    }

    /// Pipelines `command(number)` for each of `numbers`, and returns the replies.
    pub fn call_each<const N: usize>(
        &mut self,
        numbers: Range<usize>,
        command: impl Fn(usize) -> [String; N],
    ) -> Vec<Reply> {
        let mut replies = Vec::new();
        for batch in numbers.collect::<Vec<_>>().chunks(500) {
            let mut requests = Vec::new();
            batch.iter().for_each(|&number| write_request(&mut requests, &command(number)));
            self.send(&requests);
            replies.extend(batch.iter().map(|_| self.receive().unwrap()));
        }
        replies
    }

    /// The 16-byte key that [`Client::fill`] gives `number`.
    pub fn key(number: usize) -> String {
        format!("key:{number:012}")
    }

    /// The 16-byte value that [`Client::fill`] gives `number`.
    pub fn value(number: usize) -> String {
        format!("value:{number:010}")
    }

    /// Sets `count` keys.
    pub fn fill(&mut self, count: usize) {
        let replies = self.call_each(0..count, |n| ["SET".into(), Self::key(n), Self::value(n)]);
        assert_eq!(replies.into_iter().find(|reply| *reply != ok()), None);
    }

    /// Gets the first `count` of those keys.
    pub fn get_all(&mut self, count: usize) -> Vec<Reply> {
        self.call_each(0..count, |number| ["GET".into(), Self::key(number)])
    }

    /// One field of `INFO`.
    pub fn info(&mut self, field: &str) -> String {
        let Reply::Bulk(text) = self.call(&["INFO", "everything"]) else { panic!("INFO failed") };
        let mut lines = str::from_utf8(&text).unwrap().lines();
        lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap().to_owned()
    }

    /// One value of `CONFIG GET`.
    pub fn config(&mut self, name: &str) -> Reply {
        let Reply::Array(mut pair) = self.call(&["CONFIG", "GET", name]) else {
            panic!("no array")
        };
        pair.pop().unwrap()
    }
}
