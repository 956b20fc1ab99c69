//! One etcd on loopback, which takes only clients with a certificate of its CA.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::Arc;

use rustix::process::Signal;
use sealkv_journal::Witness;
use sealkv_journal::etcd::{self, EtcdTls, Tcp};
use tempfile::TempDir;

use super::process::Process;
use super::{free_address, peers, wait_until};

pub struct Etcd {
    process: Option<Process>,
    command: Command,
    /// Without a key.
    pub url: String,
    folder: TempDir,
}

impl Etcd {
    /// `None` after a note that the caller is skipped.
    pub fn start() -> Option<Self> {
        let (mut command, folder) = (peers::etcd()?, tempfile::tempdir().unwrap());
        let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
        for (name, rest) in [
            ("ca", "-subj /CN=ca".into()),
            ("etcd", format!("-subj /CN=etcd {signed} -addext subjectAltName=IP:127.0.0.1")),
            ("client", format!("-subj /O=sealkv {signed}")),
            ("stranger", "-subj /O=stranger -addext basicConstraints=CA:FALSE".into()),
        ] {
            let mut openssl = peers::openssl(&format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
                 -keyout {name}.key -out {name}.pem {rest}"
            ))?;
            let output = openssl.current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        let (url, peer) =
            (format!("https://{}", free_address()), format!("http://{}", free_address()));
        let flags = format!(
            "--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer} \
             --initial-advertise-peer-urls {peer} --initial-cluster default={peer} \
             --cert-file etcd.pem --key-file etcd.key --client-cert-auth --trusted-ca-file ca.pem \
             --heartbeat-interval 20 --election-timeout 200"
        );
        command.args(flags.split(' ')).current_dir(&folder).stderr(Stdio::null());
        let mut etcd = Self { process: None, command, url, folder };
        etcd.restart();
        Some(etcd)
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.kill();
        self.process = Some(Process::spawn(&mut self.command));
        wait_until(|| self.witness(&self.url, "ca", "client").read().is_ok());
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }

    /// The path of `ca`, `client` or `stranger`, with `.pem` or `.key`.
    pub fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// A client of `url` that trusts the certificate `ca`, and shows the certificate `client`.
    pub fn witness(&self, url: &str, ca: &str, client: &str) -> etcd::Etcd {
        let [ca, certificate, key] = [(ca, "pem"), (client, "pem"), (client, "key")]
            .map(|(name, end)| fs::read_to_string(self.file(&format!("{name}.{end}"))).unwrap());
        etcd::Etcd::new(url, &EtcdTls { ca, certificate, key: key.into() }, Arc::new(Tcp)).unwrap()
    }

    /// The flags that make it a development store's witness.
    pub fn flags(&self) -> String {
        let [ca, cert, key] = ["ca.pem", "client.pem", "client.key"].map(|name| self.file(name));
        let url = &self.url;
        format!("--witness etcd:{url} --witness-ca {ca} --witness-cert {cert} --witness-key {key}")
    }
}
