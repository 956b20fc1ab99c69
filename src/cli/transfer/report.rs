//! What was carried over, and what was not. Keys are named on standard output only, as `cli` would
//! print them, so that no error message holds one.

use anyhow::{Result, bail};
use indicatif::ProgressBar;

use super::record::Name;
use crate::cli::print;

const SHOWN_KEY_LEN: usize = 200;

pub struct Report {
    bar: ProgressBar,
    pub keys: u64,
    pub libraries: u64,
    pub expired: u64,
    /// The keys that the store had already.
    kept: u64,
    losses: u64,
    first_loss: Option<String>,
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

impl Report {
    pub fn new(bar: &ProgressBar) -> Self {
        Self {
            bar: bar.clone(),
            keys: 0,
            libraries: 0,
            expired: 0,
            kept: 0,
            losses: 0,
            first_loss: None,
        }
    }

    fn say(&self, name: Option<&Name>, what: &str) -> Result<()> {
        let of = name.map_or(String::new(), |Name { database, key }| {
            let (shown, rest) = key.0.split_at(key.0.len().min(SHOWN_KEY_LEN));
            format!(
                " of \"{}\"{} in database {database}",
                shown.escape_ascii(),
                if rest.is_empty() { "" } else { "..." }
            )
        });
        self.bar.suspend(|| print(format!("Left out{of}: {what}\n").as_bytes()))
    }

    pub fn lose(&mut self, name: Option<&Name>, what: &str) -> Result<()> {
        self.losses += 1;
        self.first_loss.get_or_insert_with(|| what.to_owned());
        self.say(name, what)
    }

    pub fn keep(&mut self, name: &Name) -> Result<()> {
        self.kept += 1;
        self.say(Some(name), "all of it: the store has that key")
    }

    pub fn amount(&self) -> String {
        let libraries = counted(self.libraries, "library", "libraries");
        let libraries = if self.libraries > 0 {
            format!(" and {libraries} of functions")
        } else {
            String::new()
        };
        counted(self.keys, "key", "keys") + &libraries
    }

    /// Prints `summary`, and fails if anything was left out.
    pub fn conclude(self, summary: &str) -> Result<()> {
        self.bar.finish_and_clear();
        let expired = if self.expired > 0 {
            format!(" {} had expired.", counted(self.expired, "more key", "more keys"))
        } else {
            String::new()
        };
        print(format!("{summary}{expired}\n").as_bytes())?;
        let mut causes = Vec::new();
        if self.kept > 0 {
            causes.push(format!(
                "the store had {} already, which only --replace overwrites",
                counted(self.kept, "key", "keys")
            ));
        }
        causes.extend(self.first_loss.map(|first| match self.losses {
            1 => format!("left out: {first}"),
            count => format!("{count} things were left out, the first being {first}"),
        }));
        if causes.is_empty() { Ok(()) } else { bail!(causes.join("; ")) }
    }
}
