//! `sealkv serve` as a child process. Only the trusted code can open a store's files, so work on
//! them is a server's, in whichever mode the store runs.

use std::env;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Error, Result, anyhow};

const READY: &str = "Ready to accept connections on ";

/// The flags that are passed on. The server checks them.
#[derive(clap::Args, Default, PartialEq, Eq)]
#[command(next_help_heading = "As for `sealkv serve`, on this machine")]
pub struct ServeFlags {
    /// How the trusted code runs: sgx, emulated or native
    #[arg(long)]
    mode: Option<OsString>,

    /// The enclave's image
    #[arg(long, value_name = "FILE")]
    enclave: Option<OsString>,

    /// The file that stands in for the CPU's sealing key outside sgx mode [default: DIR.key]
    #[arg(long, value_name = "FILE")]
    key_file: Option<OsString>,

    /// A development store's witness: file:PATH or etcd:URL [default: file:DIR.witness]
    #[arg(long)]
    witness: Option<OsString>,

    /// The CA that signs etcd's certificate, in PEM
    #[arg(long, value_name = "FILE")]
    witness_ca: Option<OsString>,

    /// The client certificate for etcd, in PEM
    #[arg(long, value_name = "FILE")]
    witness_cert: Option<OsString>,

    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE")]
    witness_key: Option<OsString>,
}

impl ServeFlags {
    pub fn command(&self) -> Result<Command> {
        let mut command =
            Command::new(env::current_exe().context("cannot find where sealkv is installed")?);
        command.arg("serve").stdin(Stdio::null());
        for (flag, value) in [
            ("--mode", &self.mode),
            ("--enclave", &self.enclave),
            ("--key-file", &self.key_file),
            ("--witness", &self.witness),
            ("--witness-ca", &self.witness_ca),
            ("--witness-cert", &self.witness_cert),
            ("--witness-key", &self.witness_key),
        ] {
            command.args(value.iter().map(|value| joined(flag, value)));
        }
        Ok(command)
    }
}

/// One word, so that a value which starts with a dash is not taken for a flag.
pub fn joined(flag: &str, value: impl AsRef<std::ffi::OsStr>) -> OsString {
    let mut word = OsString::from(format!("{flag}="));
    word.push(value);
    word
}

/// A server on a free port of the loopback address. It does not outlive this value.
pub struct Server {
    process: Child,
    complaints: Option<JoinHandle<String>>,
}

impl Server {
    pub fn start(command: &mut Command) -> Result<(Self, SocketAddr)> {
        command.args(["--port", "0"]).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().context("cannot start `sealkv serve`")?;
        let (output, errors) = (process.stdout.take(), process.stderr.take());
        let complaints = errors.map(|mut errors| {
            thread::spawn(move || {
                let mut bytes = Vec::new();
                let _ = errors.read_to_end(&mut bytes);
                String::from_utf8_lossy(&bytes).into_owned()
            })
        });
        let mut server = Self { process, complaints };
        let mut output = BufReader::new(output.context("the server has no output")?);
        let mut lines = (&mut output).lines().map_while(Result::ok);
        let address = lines.find_map(|line| line.split_once(READY)?.1.trim().parse().ok());
        thread::spawn(move || io::copy(&mut output, &mut io::sink()));
        let address = address.ok_or_else(|| server.last_words())?;
        Ok((server, address))
    }

    /// Waits until it stops by itself.
    pub fn finish(mut self) -> Result<()> {
        if self.process.wait()?.success() { Ok(()) } else { Err(self.last_words()) }
    }

    fn last_words(&mut self) -> Error {
        let text = self.complaints.take().and_then(|reader| reader.join().ok()).unwrap_or_default();
        let line = text.lines().next_back().unwrap_or("the server stopped without a word");
        anyhow!("{}", line.trim_start_matches("sealkv: "))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
