//! What the operator sees. The service does not depend on anyone reading it.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// Work that ends sooner gets no bar.
const QUIET: Duration = Duration::from_millis(300);
const BAR_WIDTH: usize = 40;
const MAX_HELD: usize = 100;

pub(super) struct Console {
    /// The notices of a start, which a refusal drops so as to be the only line.
    held: Option<Vec<String>>,
    label: &'static str,
    started: Instant,
    has_bar: bool,
}

impl Console {
    /// `label` says what the progress bar is about.
    pub fn new(label: &'static str) -> Self {
        Self { held: Some(Vec::new()), label, started: Instant::now(), has_bar: false }
    }

    /// Writes to standard output. After the first time, no notice is held back.
    pub fn announce(&mut self, text: &str) {
        self.erase_bar();
        self.held.take().into_iter().flatten().for_each(|line| complain(&line));
        let _ = io::stdout().write_all(text.as_bytes());
    }

    pub fn notice(&mut self, line: String) {
        self.erase_bar();
        match &mut self.held {
            Some(held) if held.len() < MAX_HELD => held.push(line),
            _ => complain(&line),
        }
    }

    pub fn progress(&mut self, permille: u64) {
        if permille >= 1000 {
            self.erase_bar();
        } else if self.started.elapsed() >= QUIET && io::stderr().is_terminal() {
            let filled = "#".repeat(BAR_WIDTH * permille as usize / 1000);
            let bar = format!("\r{} [{filled:BAR_WIDTH$}] {:2}%", self.label, permille / 10);
            self.has_bar = io::stderr().write_all(bar.as_bytes()).is_ok();
        }
    }

    fn erase_bar(&mut self) {
        if std::mem::take(&mut self.has_bar) {
            let _ = io::stderr().write_all(b"\r\x1b[K");
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.erase_bar();
    }
}

/// Writes one line to standard error, whatever `message` holds.
pub fn complain(message: &str) {
    let mut line = String::from("sealkv: ");
    for character in message.chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line.push('\n');
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(line.as_bytes());
}
