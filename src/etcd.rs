//! etcd as a store's witness.

use std::fmt;
use std::sync::Arc;

use sealkv_journal::etcd::{Etcd, EtcdTls, Tcp};

use crate::{Error, Result, Witness};

/// One key in an etcd cluster, reached over mutual TLS. Pass it to
/// [`Builder::witness`](crate::Builder::witness).
pub struct EtcdWitness(Etcd);

impl EtcdWitness {
    /// The witness at `https://host[:port][,host[:port]]...[/key]`. Each store needs a key of its
    /// own. The other arguments are PEM text: etcd's CA, and this client's certificate and private
    /// key. It connects when it is first used.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidInput`](crate::ErrorKind::InvalidInput) if one of them cannot be read.
    pub fn new(url: &str, ca: &str, certificate: &str, key: &str) -> Result<Self> {
        let (ca, certificate, key) = (ca.into(), certificate.into(), key.to_owned().into());
        let tls = EtcdTls { ca, certificate, key };
        Etcd::new(url, &tls, Arc::new(Tcp)).map(Self).map_err(Error::invalid)
    }
}

impl Witness for EtcdWitness {
    fn read(&mut self) -> Result<Option<Vec<u8>>, String> {
        self.0.read()
    }

    fn swap(&mut self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, String> {
        self.0.swap(expected, new)
    }
}

impl fmt::Debug for EtcdWitness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EtcdWitness").finish_non_exhaustive()
    }
}
