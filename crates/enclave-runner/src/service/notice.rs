//! What an operator must know about a start.

use sealkv_attest::Mode;
use sealkv_server::size;

use super::Plan;

pub(super) fn notice(plan: &Plan, mode: Mode, wanted_clients: usize) -> String {
    const ARENA: &str = "whoever reads or changes the arena, where the data is kept";
    const PROCESS: &str = "whoever can read this process, such as root or the host";
    let (how, protected, exposed) = match mode {
        Mode::Sgx => (
            "in an enclave",
            "the host, for clients that use TLS and have attested this store",
            "a host that stops service, or watches sizes, timing and side channels",
        ),
        Mode::Emulated => (
            "the enclave's image without SGX, which protects no more than native mode",
            ARENA,
            PROCESS,
        ),
        _ => ("without an enclave", ARENA, PROCESS),
    };
    let start = &plan.start;
    let access = if start.await_init {
        "Awaiting an owner: it serves only attestation and `sealkv init`, over TLS"
    } else {
        "Development store: plain RESP or TLS without passwords, so it listens on loopback only"
    };
    let mut notice = format!(
        "sealkv {version} in {mode} mode, {how}\n  \
         Protects against: {protected}.\n  \
         Does not protect against: {exposed}.\n  \
         {access}.\n  \
         Data is in memory only, and is gone when the server stops.\n  \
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
    if let Some(path) = &plan.arena_file {
        notice += &format!("  arena-file {}\n", path.display());
    }
    if start.max_connections < wanted_clients {
        notice += &format!(
            "  Warning: the open-file limit allows fewer clients than {wanted_clients}; raise it \
             with ulimit -n.\n"
        );
    }
    notice
}
