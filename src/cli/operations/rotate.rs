//! `sealkv rotate`.

use anyhow::Result;

use super::Access;
use crate::cli::print;

const EXAMPLES: &str = "\
The store goes on serving. Afterwards its files hold nothing that was deleted before. Copies that
the host has kept stay sealed, but are not erased.

Examples:
  sealkv rotate                                          A development store
  sealkv rotate --credential policy.credential --pccs URL";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_flag = true)]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let store = arguments.access.connect()?;
    store.work("the rotation did not finish", |client, credential| client.rotate(credential))?;
    print(format!("Sealed all data of {} under new keys.\n", store.client.address()).as_bytes())
}
