//! `sealkv restore`. The server is attested before any secret is sent, and is told the fingerprint
//! of the owner's own copy, so that its host cannot slip in another.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use sealkv_client::{Expectations, Restore};
use sealkv_enclave_runner::folder::open_source;

use super::child::{ServeFlags, Server, joined};
use super::{Store, date};
use crate::cli::owner::{credential_file, policy_file, recovery_file};
use crate::cli::trust::{Endpoint, Trust};
use crate::cli::{attest, print};

const EXAMPLES: &str = "\
A restore takes the store's witness over, so the old store can acknowledge nothing more. All that
was written after a backup is lost, and the policy is the backup's unless --policy gives another.

Examples:
  sealkv restore monday.sealkv --dir new --key-file data.key --witness file:data.witness
      A development store, on this machine
  sealkv serve --restore-from monday.sealkv --dir new --bind 0.0.0.0
  sealkv restore monday.sealkv --host NEW --credential FILE --recovery-key FILE --pccs URL
      An owned store: first on the new host, then on the owner's machine";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_flag = true)]
pub struct Arguments {
    /// Your own copy of the backup, or of a stopped store's folder
    source: PathBuf,

    /// Restore into this empty folder on this machine, in place of a server's --dir
    #[arg(long, conflicts_with_all = ["host", "port"])]
    dir: Option<PathBuf>,

    #[command(flatten)]
    endpoint: Endpoint,

    /// The owner's credential [default: beside the policy]. A development store needs none
    #[arg(long, value_name = "FILE")]
    credential: Option<PathBuf>,

    /// The owner's recovery key, for files that another machine sealed
    #[arg(long, value_name = "FILE")]
    recovery_key: Option<PathBuf>,

    /// The policy from now on. If it names another witness, the former one is retired
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Restore a folder although its witness does not say that it is current. A backup implies it
    #[arg(long)]
    allow_rollback: bool,

    /// Do not retire the former witness, which is lost. Whatever still reaches it is not fenced
    #[arg(long, requires = "policy")]
    abandon_witness: bool,

    #[command(flatten)]
    trust: Trust,

    #[command(flatten)]
    serve: ServeFlags,
}

pub fn run(mut arguments: Arguments) -> Result<()> {
    ensure!(
        arguments.dir.is_some() || arguments.serve == ServeFlags::default(),
        "--mode, --enclave, --key-file and --witness are for --dir; otherwise give them to the server"
    );
    let (order, is_owned) = arguments.order()?;
    let Arguments { source, dir, mut endpoint, trust, serve, .. } = arguments;
    let mut child = None;
    if let Some(dir) = &dir {
        let mut command = serve.command()?;
        command.args([joined("--restore-from", &source), joined("--dir", dir)]);
        let (server, address) = Server::start(command.args(["--threads", "1"]))?;
        (child, endpoint) = (Some(server), Endpoint::at(address));
    }
    let builder = if is_owned || trust != Trust::default() {
        trust.builder(&endpoint, Expectations::before_init)?
    } else {
        endpoint.builder().plaintext()
    };
    let store = Store::connect(builder, None)?;
    let verdict = store.client.attestation().map(|it| attest::verdict(store.client.address(), &it));
    let restored = store.work("the restore did not finish", |client, _| client.restore(&order))?;
    child
        .map(Server::finish)
        .transpose()
        .context("the store is restored, but its server failed")?;

    let state = if restored.is_current {
        "Its witness says that nothing acknowledged is missing."
    } else {
        "Whatever was written after that is not in it."
    };
    let old = if restored.has_fenced {
        "The old store is fenced."
    } else {
        "The old store is NOT fenced, since its witness is another, or is the host's: stop it, and never start it again."
    };
    let dir = dir.as_deref().unwrap_or(Path::new("DIR")).display();
    let summary = format!(
        "{}Restored the store as of {} ({} verified). {state}\n{old}\n\
         Start it with `sealkv serve --dir {dir}`, and the same mode, key file and witness.\n",
        verdict.unwrap_or_default(),
        date(restored.time),
        HumanBytes(restored.bytes),
    );
    print(summary.as_bytes())
}

impl Arguments {
    /// Reads all files, and adds the credential's pins. Returns whether there is a credential too.
    fn order(&mut self) -> Result<(Restore, bool)> {
        let cannot_read = || format!("cannot restore from {}", self.source.display());
        let (storage, is_backup) = open_source(&self.source).with_context(cannot_read)?;
        let mut order =
            Restore::new(sealkv_journal::fingerprint(&*storage).with_context(cannot_read)?);
        if is_backup || self.allow_rollback {
            order = order.allow_rollback();
        }
        let beside = self.policy.as_deref().map(credential_file::beside);
        let Some(place) = self.credential.clone().or(beside) else {
            ensure!(
                self.recovery_key.is_none(),
                "a recovery key is an owner's; give --credential too"
            );
            return Ok((order, false));
        };
        if let Some(path) = &self.policy {
            order = order.policy(&policy_file::read(path)?);
        }
        if let Some(path) = &self.recovery_key {
            order = order.recovery_key(recovery_file::read(path)?);
        }
        if self.abandon_witness {
            order = order.abandon_witness();
        }
        // Until it has opened the files, the server has a CA of its own.
        let flag = self.trust.ca_fingerprint.take();
        let credential = credential_file::read(&place, &mut self.trust)?;
        self.trust.ca_fingerprint = flag;
        Ok((order.credential(credential), true))
    }
}
