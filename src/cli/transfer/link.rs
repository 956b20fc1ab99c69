//! Talking to a server in RESP2, be it the store or another one.

use std::fmt;

use anyhow::{Context, Result, anyhow};
use sealkv_client::{Pipeline, blocking};
use sealkv_resp::Reply;

use super::record::Bytes;

pub type Command = Vec<Vec<u8>>;

/// A [`Command`] of anything that has bytes.
macro_rules! command {
    ($($word:expr),*) => { vec![$(AsRef::<[u8]>::as_ref(&$word).to_vec()),*] };
}
pub(super) use command;

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// An error reply.
#[derive(Debug)]
pub struct Refusal(pub String);

impl Refusal {
    /// Whether it is about one request, so that others may well succeed.
    pub fn is_particular(&self) -> bool {
        ["ERR ", "WRONGTYPE ", "NOPERM No permissions to access"]
            .iter()
            .any(|it| self.0.starts_with(it))
            && !self.0.starts_with("ERR this store")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // What follows would be a key or a value.
        let text = self.0.split(", with args beginning").next().unwrap_or_default();
        f.write_str(&text.replace(char::is_control, " "))?;
        match self.0.split(' ').next() {
            Some("NOAUTH") => f.write_str(" (it needs a user and a password)"),
            _ if self.0.starts_with("ERR this store takes only TLS") => {
                f.write_str(" (see Attestation in --help)")
            }
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Refusal {}

pub type Answer = Result<Reply, Refusal>;

pub fn answer(reply: Reply) -> Answer {
    match reply {
        Reply::Error(text) => Err(Refusal(String::from_utf8_lossy(&text).into_owned())),
        reply => Ok(reply),
    }
}

pub trait Link {
    /// Sends commands together, and returns one answer for each.
    fn exchange(&mut self, commands: &[Command]) -> Result<Vec<Answer>>;

    fn ask(&mut self, command: Command) -> Result<Answer> {
        self.exchange(&[command])?.pop().context(UNEXPECTED)
    }

    /// Like [`Link::ask`], where a [`Refusal`] is an error.
    fn call(&mut self, command: Command) -> Result<Reply> {
        Ok(self.ask(command)??)
    }
}

impl Link for blocking::Client {
    fn exchange(&mut self, commands: &[Command]) -> Result<Vec<Answer>> {
        // The client would reconnect, and a store that has restarted may have lost what came before.
        anyhow::ensure!(self.is_connected(), "the connection was lost");
        let mut pipeline = Pipeline::new();
        commands.iter().for_each(|command| _ = pipeline.push(command));
        let replies = self.pipeline(pipeline)?.into_iter().map(|reply| {
            reply.or_else(|error| error.reply().map(|text| Reply::Error(text.into())).ok_or(error))
        });
        replies.map(|reply| Ok(answer(reply?))).collect()
    }
}

pub const UNEXPECTED: &str = "the server's reply is not of the form that Redis gives";

pub fn bytes(reply: Reply) -> Result<Bytes> {
    match reply {
        Reply::Bulk(bytes) | Reply::Simple(bytes) => Ok(Bytes(bytes)),
        _ => Err(anyhow!(UNEXPECTED)),
    }
}

pub fn integer(reply: Reply) -> Result<i64> {
    if let Reply::Integer(number) = reply { Ok(number) } else { Err(anyhow!(UNEXPECTED)) }
}

pub fn array(reply: Reply) -> Result<Vec<Reply>> {
    if let Reply::Array(elements) = reply { Ok(elements) } else { Err(anyhow!(UNEXPECTED)) }
}

pub fn tuple<const N: usize>(reply: Reply) -> Result<[Reply; N]> {
    array(reply)?.try_into().map_err(|_| anyhow!(UNEXPECTED))
}

pub fn strings(reply: Reply) -> Result<Vec<Bytes>> {
    array(reply)?.into_iter().map(bytes).collect()
}

/// One value of an array that alternates names and values. It is null if the name is not there.
pub fn field(pairs: &[Reply], name: &str) -> Reply {
    let mut pairs = pairs.as_chunks().0.iter();
    let pair = pairs
        .find(|[it, _]| matches!(it, Reply::Bulk(it) | Reply::Simple(it) if it == name.as_bytes()));
    pair.map_or(Reply::Null, |[_, value]| value.clone())
}
