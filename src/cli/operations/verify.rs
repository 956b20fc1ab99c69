//! `sealkv verify`.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Access;
use super::child::{ServeFlags, joined};
use crate::cli::print;

const EXAMPLES: &str = "\
Nothing is changed. The exit code is 0 only if all is sound.

Examples:
  sealkv verify                                          A running development store
  sealkv verify --credential policy.credential --pccs URL
  sealkv verify data                                     A folder, against its witness too
  sealkv verify monday.sealkv --key-file data.key        A backup";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_flag = true)]
pub struct Arguments {
    /// A folder or a backup on this machine [default: the running store's arena and files]
    #[arg(conflicts_with_all = ["host", "port", "credential", "Trust"])]
    path: Option<PathBuf>,

    #[command(flatten)]
    access: Access,

    #[command(flatten)]
    serve: ServeFlags,
}

pub fn run(Arguments { path, access, serve }: Arguments) -> Result<()> {
    if let Some(path) = path {
        let error = serve.command()?.arg("--verify-only").arg(joined("--dir", path)).exec();
        return Err(error).context("cannot run `sealkv serve`");
    }
    ensure!(
        serve == ServeFlags::default(),
        "--mode, --enclave, --key-file and --witness are for a folder or a backup; name one, or remove them"
    );
    let store = access.connect()?;
    store.work("the store did not verify", |client, credential| client.verify(credential))?;
    print(format!("Verified all data of {}: no damage.\n", store.client.address()).as_bytes())
}
