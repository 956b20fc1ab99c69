//! `sealkv restore`. The server is attested before any secret is sent, and is told the fingerprint
//! of the owner's own copy, so that its host cannot slip in another.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::HumanBytes;
use sealkv_attest::Mode;
use sealkv_client::{Expectations, Restore};
use sealkv_enclave_runner::folder::{default_key_file, open_source};
use sealkv_enclave_runner::service::name_default_witness;
use sealkv_server::explain_backup;

use super::child::{ServeFlags, Server, joined};
use super::{Store, date};
use crate::cli::owner::{credential_file, policy_file, recovery_file};
use crate::cli::trust::{Endpoint, Trust};
use crate::cli::{attest, home_path, print};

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
    #[arg(long, conflicts_with_all = ["host", "port"], value_parser = home_path::parser())]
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
    let mut child = None;
    if let Some(dir) = &arguments.dir {
        let mut command = arguments.serve.command()?;
        command.args([joined("--restore-from", &arguments.source), joined("--dir", dir)]);
        let (server, address) = Server::start(command.args(["--threads", "1"]))?;
        arguments.check_server(server.mode, dir)?;
        (child, arguments.endpoint) = (Some(server), Endpoint::at(address));
    }
    let Arguments { dir, endpoint, trust, serve, .. } = arguments;
    let builder = if is_owned || trust != Trust::default() {
        trust.builder(&endpoint, Expectations::before_init)?
    } else {
        endpoint.builder().plaintext()
    };
    let store = Store::connect(builder, None)?;
    let is_sgx = store.client.attestation().is_some_and(|it| it.mode() == Mode::Sgx);
    let verdict = store.client.attestation().map(|it| attest::verdict(store.client.address(), &it));
    let restored = store.work("the restore did not finish", |client, _| client.restore(&order));
    let restored = restored.map_err(|error| match &dir {
        Some(dir) => name_default_witness(error, dir),
        None => error,
    })?;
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
    } else if is_sgx {
        "The old store is NOT fenced, since no witness out of the host's reach knew it: stop it, and never start it again."
    } else {
        "The old store is NOT fenced, since no witness knew it: stop it, and never start it again."
    };
    let start = match &dir {
        Some(dir) => format!("Start it with: {}", serve.typed(dir)),
        None => "Start it on its host as its server was started, without --restore-from.".into(),
    };
    let summary = format!(
        "{}Restored the store as of {} ({} verified). {state}\n{old}\n{start}\n",
        verdict.unwrap_or_default(),
        date(restored.time),
        HumanBytes(restored.bytes),
    );
    print(summary.as_bytes())
}

impl Arguments {
    /// Refuses what a server in `mode` would only call a wrong enclave or a wrong key.
    fn check_server(&self, mode: Option<Mode>, dir: &Path) -> Result<()> {
        ensure!(
            mode != Some(Mode::Native) || self.trust.mrsigner.is_none(),
            "the store ran in an enclave, and native mode has none; add --mode emulated, or on SGX \
             hardware --mode sgx"
        );
        let key = self.serve.key_file.clone().map_or_else(|| default_key_file(dir), Ok)?;
        ensure!(
            mode == Some(Mode::Sgx) || self.recovery_key.is_some() || key.exists(),
            "the key file {} is missing; name the one that sealed {} with --key-file, or give an \
             owned store's --recovery-key",
            key.display(),
            self.source.display()
        );
        Ok(())
    }

    /// Reads all files, and adds the credential's pins. Returns whether there is a credential too.
    fn order(&mut self) -> Result<(Restore, bool)> {
        let cannot_read = || format!("cannot restore from {}", self.source.display());
        let (storage, is_backup) = open_source(&self.source).with_context(cannot_read)?;
        let fingerprint = sealkv_journal::fingerprint(&*storage).map_err(|refusal| {
            if is_backup { anyhow!(explain_backup(&refusal)) } else { refusal.into() }
        });
        let mut order = Restore::new(fingerprint.with_context(cannot_read)?);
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
