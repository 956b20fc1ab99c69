//! A user's conversation with a server. The client restores the login, database and protocol.
//!
//! A command is sent once. If the connection is lost, the user is told, and only the next command
//! opens another: a store that has restarted no longer holds what earlier commands wrote.

use anyhow::{Result, bail};
use sealkv_client::blocking::Client;
use sealkv_resp::Reply;

use super::render::{Style, render};
use crate::cli::print;

pub struct Session {
    client: Client,
    style: Style,
    /// Whether the last command got a reply, so that the user believes in the connection.
    answered: bool,
}

impl Session {
    pub fn new(client: Client, style: Style) -> Self {
        Self { client, style, answered: false }
    }

    pub fn prompt(&self) -> String {
        match (self.client.is_connected(), self.client.database()) {
            (false, _) => "not connected> ".into(),
            (_, 0) => format!("{}> ", self.client.address()),
            (_, database) => format!("{}[{database}]> ", self.client.address()),
        }
    }

    /// Sends `command` and prints its reply. Returns whether that was free of error.
    pub fn execute(&mut self, command: &[Vec<u8>]) -> Result<bool> {
        if std::mem::take(&mut self.answered) && !self.client.is_connected() {
            bail!("the connection was lost, so the command was not sent");
        }
        let reply = self.client.call(command).or_else(|error| match error.reply() {
            Some(text) => Ok(Reply::Error(text.to_vec())),
            None => Err(error),
        })?;
        self.answered = true;

        let is = |index: usize, name: &str| {
            command.get(index).is_some_and(|word| word.eq_ignore_ascii_case(name.as_bytes()))
        };
        let is_report = is(0, "info") || is(0, "client") && (is(1, "list") || is(1, "info"));
        print(&render(&reply, self.style, is_report))?;
        Ok(!matches!(reply, Reply::Error(_)))
    }
}
