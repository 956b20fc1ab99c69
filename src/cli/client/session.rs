//! A user's conversation with a server: which database and protocol it is in, across reconnects.
//!
//! A command is sent once. If the connection is lost, only the next command opens another.

use anyhow::{Context, Result, bail};
use sealkv_resp::Reply;

use super::connection::Connection;
use super::render::{Style, render};
use crate::cli::print;

pub struct Session {
    host: String,
    port: u16,
    database: u32,
    resp3: bool,
    style: Style,
    connection: Option<Connection>,
}

impl Session {
    pub fn open(host: &str, port: u16, database: u32, resp3: bool, style: Style) -> Result<Self> {
        let host = host.trim_start_matches('[').trim_end_matches(']').to_owned();
        let mut session = Self { host, port, database, resp3, style, connection: None };
        session.connection = Some(session.connect()?);
        Ok(session)
    }

    fn address(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    fn connect(&self) -> Result<Connection> {
        let mut connection = Connection::open(&self.host, self.port)
            .with_context(|| format!("cannot connect to {}", self.address()))?;
        let database = self.database.to_string();
        let set_up = [(self.resp3, ["HELLO", "3"]), (self.database != 0, ["SELECT", &database])];
        for (_, command) in set_up.iter().filter(|(needed, _)| *needed) {
            if let Reply::Error(text) = connection.call(command)? {
                bail!("{} failed: {}", command.join(" "), String::from_utf8_lossy(&text));
            }
        }
        Ok(connection)
    }

    pub fn prompt(&self) -> String {
        match (&self.connection, self.database) {
            (None, _) => "not connected> ".into(),
            (_, 0) => format!("{}> ", self.address()),
            (_, database) => format!("{}[{database}]> ", self.address()),
        }
    }

    /// Sends `command` and prints its reply. Returns whether that was free of error.
    pub fn execute(&mut self, command: &[Vec<u8>]) -> Result<bool> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let reply = connection.call(command)?;
        self.connection = Some(connection);

        let succeeded = !matches!(reply, Reply::Error(_));
        let word = |index| {
            let word = command.get(index).filter(|word: &&Vec<u8>| word.len() <= 16);
            word.map_or_else(String::new, |word| String::from_utf8_lossy(word).to_lowercase())
        };
        let mut is_report = false;
        match (word(0).as_str(), word(1).as_str()) {
            _ if !succeeded => {}
            ("select", database) => self.database = database.parse().unwrap_or(self.database),
            ("hello", _) => self.resp3 = matches!(reply, Reply::Map(_)),
            ("reset", _) => (self.database, self.resp3) = (0, false),
            ("info", _) | ("client", "list" | "info") => is_report = true,
            _ => {}
        }
        print(&render(&reply, self.style, is_report))?;
        Ok(succeeded)
    }
}
