//! Opens what a plan names on the disk. The order is such that a slip in a flag makes no file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use sealkv_actors::control::{FolderFlags, Task};
use sealkv_enclave::Routes;
use sealkv_journal::etcd::{self, Dial, EtcdTls, Stream, Tcp};
use sealkv_journal::{Storage, Witness};

use super::Plan;
use crate::folder::{self, FileWitness, Folder, KeyFile};

/// Three of these fit in one frame to the enclave.
const MAX_PEM_LEN: usize = 16 * 1024;

/// The host's part of a store with a folder.
pub struct Files {
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) source: Option<Arc<dyn Storage>>,
    /// On hardware there is none.
    pub(crate) key: Option<KeyFile>,
    pub(crate) routes: Arc<LocalRoutes>,
    pub(crate) flags: FolderFlags,
}

impl Files {
    /// Opens and locks `dir`, for the task of `plan`.
    ///
    /// # Errors
    /// A file cannot be used. Only the path of `dir` is left for the caller to add.
    pub fn open(dir: &Path, plan: &Plan, on_hardware: bool) -> Result<Self> {
        ensure!(
            !(on_hardware && plan.key_file.is_some()),
            "in sgx mode the CPU holds the sealing key; remove --key-file"
        );
        let flags = flags(plan)?;
        let open_source = |path: &Path| folder::open_source(path).map(|(source, _)| source);
        let source = plan.restore_from.as_deref().map(|path| {
            open_source(path).with_context(|| format!("cannot read {}", path.display()))
        });
        let source = source.transpose()?;
        let writes = matches!(plan.start.task, Task::Serve | Task::Restore);
        let storage = if writes { Arc::new(Folder::open(dir)?) } else { open_source(dir)? };

        let key_file = plan.key_file.clone().map_or_else(|| folder::default_key_file(dir), Ok)?;
        let open_key = || {
            if writes { KeyFile::open(&key_file, &*storage) } else { KeyFile::read_only(&key_file) }
        };
        let key = (!on_hardware).then(open_key).transpose()?;
        let routes = Arc::new(LocalRoutes { default: folder::default_witness(dir)? });
        Ok(Self { storage, source, key, routes, flags })
    }
}

fn flags(plan: &Plan) -> Result<FolderFlags> {
    let [ca, certificate, key] =
        plan.etcd_tls.each_ref().map(|path| path.as_deref().map_or(Ok(String::new()), read_pem));
    let etcd_tls = [ca?, certificate?, key?];
    if let Some(url) = &plan.etcd_url
        && plan.etcd_tls.iter().any(Option::is_some)
    {
        let [ca, certificate, key] = etcd_tls.clone();
        etcd::check(url, &EtcdTls { ca, certificate, key: key.into() }).map_err(|e| anyhow!(e))?;
    }
    Ok(FolderFlags {
        fsync: plan.fsync.clone().unwrap_or_default(),
        witness_file: plan.witness_file.clone().unwrap_or_default(),
        etcd_url: plan.etcd_url.clone().unwrap_or_default(),
        etcd_tls,
    })
}

fn read_pem(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_PEM_LEN as u64 + 1).read_to_string(&mut text))
        .with_context(|| format!("cannot read {} as PEM in UTF-8", path.display()))?;
    ensure!(
        text.len() <= MAX_PEM_LEN,
        "{} is larger than 16kb; keep only what etcd needs",
        path.display()
    );
    Ok(text)
}

pub(crate) struct LocalRoutes {
    default: PathBuf,
}

impl Routes for LocalRoutes {
    fn file(&self, path: Option<&str>) -> Box<dyn Witness> {
        Box::new(FileWitness::new(path.map_or(&*self.default, Path::new)))
    }
}

impl Dial for LocalRoutes {
    fn dial(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        Tcp.dial(host, port)
    }
}
