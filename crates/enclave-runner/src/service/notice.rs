//! What an operator must know about a start.

use std::sync::Arc;

use sealkv_actors::control::Task;
use sealkv_attest::Mode;
use sealkv_server::size;

use super::Plan;
use super::files::LocalRoutes;

pub(super) struct Notice {
    pub plan: Plan,
    pub mode: Mode,
    pub wanted_clients: usize,
    pub routes: Option<Arc<LocalRoutes>>,
}

impl Notice {
    /// All of it up to the ready line, with the trusted side's `lines` about the store.
    pub fn with(&self, lines: &str) -> String {
        let Self { plan, mode, wanted_clients, .. } = self;
        let (data, secrets) = match plan.dir {
            Some(_) => ("the arena or the folder", "this process or the key file"),
            None => ("the arena", "this process"),
        };
        let arena = format!("whoever reads or changes {data}, where the data is kept");
        let process = format!("whoever can read {secrets}, such as root or the host");
        let (how, protected, exposed) = match mode {
            Mode::Sgx => (
                "in an enclave",
                "the host, for clients that use TLS and have attested this store",
                "a host that stops service, or watches sizes, timing and side channels",
            ),
            Mode::Emulated => (
                "the enclave's image without SGX, which protects no more than native mode",
                &*arena,
                &*process,
            ),
            _ => ("without an enclave", &*arena, &*process),
        };
        let start = &plan.start;
        let store: String = lines.lines().map(|line| format!("  {line}\n")).collect();
        let mut notice = format!(
            "sealkv {version} in {mode} mode, {how}\n  \
         Protects against: {protected}.\n  \
         Does not protect against: {exposed}.\n\
         {store}  \
         threads {threads}, maxmemory {maxmemory} ({policy}), trusted-memory {trusted}, \
         buffer-memory {buffers}, maxclients {clients}\n",
            version = env!("CARGO_PKG_VERSION"),
            threads = start.threads,
            maxmemory = start.limit.max_bytes.map_or("none".into(), size::format),
            policy = start.limit.policy,
            trusted = size::format(start.trusted_memory as u64),
            buffers = size::format(start.buffer_memory as u64),
            clients = start.max_connections,
        );
        for (flag, path) in [("dir", &plan.dir), ("arena-file", &plan.arena_file)] {
            notice.extend(path.iter().map(|path| format!("  {flag} {}\n", path.display())));
        }
        notice.extend(start.memcached_port.map(|port| format!("  memcached-port {port}\n")));
        if plan.arena_file.is_some() && lines.contains("Cold start") {
            notice += "  It was not warm: the arena file is not as the last stop left it, or that stop was not clean.\n";
        }
        notice += &self.file_warnings().unwrap_or_default();
        if start.max_connections < *wanted_clients {
            notice += &format!(
                "  Warning: the open-file limit allows fewer clients than {wanted_clients}; raise it \
             with ulimit -n.\n"
            );
        }
        notice + &format!("Ready to accept connections on {}\n", start.address)
    }

    fn file_warnings(&self) -> Option<String> {
        let dir = self.plan.dir.as_deref()?;
        let key = self.plan.key_path(dir).ok().filter(|_| self.mode != Mode::Sgx);
        let (dir, mut lines) = (dir.canonicalize().ok()?, String::new());
        if let Some(key) =
            key.as_ref().filter(|key| self.plan.start.task == Task::Restore && !key.exists())
        {
            lines += &format!(
                "  Warning: the key file {} is missing, so the restore needs the owner's recovery \
                 key; or name the store's own with --key-file.\n",
                key.display()
            );
        }
        let witness = self.routes.as_ref()?.witness_file();
        for (name, path, harm) in [
            ("key", key, "whoever has a copy of the folder can read it"),
            ("witness", witness, "an old copy of the folder passes for the latest"),
        ] {
            if let Some(path) =
                path.filter(|it| it.canonicalize().is_ok_and(|it| it.starts_with(&dir)))
            {
                lines += &format!(
                    "  Warning: the {name} file {} is inside the folder, so {harm}; keep it elsewhere.\n",
                    path.display()
                );
            }
        }
        Some(lines)
    }
}
