//! `sealkv reset-clock`.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::{Access, date};
use crate::cli::print;

const EXAMPLES: &str = "\
A store's clock never runs backwards, not even across restarts. After its host's clock was far
ahead, INFO shows that as clock_skew_ms. Keys that were given an expiry meanwhile will live longer
by as much.

Example:
  sealkv reset-clock --credential policy.credential --pccs URL";

/// The host chooses the new time, so the owner is told if it is further than this from their own.
const TOLERANCE: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_flag = true)]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let store = arguments.access.connect()?;
    let time = store
        .work("cannot reset the clock", |client, credential| client.reset_clock(credential))?;
    let here = SystemTime::now();
    let gap = here.duration_since(time).unwrap_or_else(|ahead| ahead.duration());
    ensure!(
        gap <= TOLERANCE,
        "the store's clock was set to its host's, {}, but here it is {}; correct the host's, and reset again",
        date(time),
        date(here)
    );
    print(format!("Set the store's clock to {}.\n", date(time)).as_bytes())
}
