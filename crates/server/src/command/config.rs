//! `CONFIG GET`: the server's settings, under Redis's names where it has them.

use sealkv_resp::MAX_BULK_LEN;

use super::call::is;
use super::{Call, Outcome};
use crate::glob::{Glob, TooCostly};
use crate::server::DATABASES;

/// No useful pattern for a setting's or a command's name is longer.
const MAX_PATTERN_LEN: usize = 256;

/// With each pattern of bounded length, this bounds the time of one `CONFIG GET`.
const MAX_PATTERNS: usize = 1024;

/// The pattern in lower case, as names are, so that matching ignores case.
pub(super) fn name_pattern(pattern: &[u8]) -> Result<Vec<u8>, TooCostly> {
    (pattern.len() <= MAX_PATTERN_LEN).then(|| pattern.to_ascii_lowercase()).ok_or(TooCostly)
}

pub(super) fn get(call: &mut Call) -> Outcome {
    if call.arguments.len() - 2 > MAX_PATTERNS {
        return Err(format!("ERR CONFIG GET takes at most {MAX_PATTERNS} patterns").into());
    }
    let (settings, stats) = (&call.shared.settings, call.store.stats());
    let (kept, limit) =
        (call.regime.arrangement.as_ref(), call.regime.memory_limit(call.shared.host_limit));
    let all = [
        ("appendfsync", kept.map(|it| it.fsync).unwrap_or_default().to_string()),
        ("appendonly", if kept.is_some() { "yes" } else { "no" }.to_owned()),
        ("bind", settings.host.bind.clone()),
        ("buffer-memory", settings.buffer_budget.to_string()),
        ("cluster-enabled", "no".to_owned()),
        ("databases", DATABASES.to_string()),
        ("maxclients", call.regime.max_connections(settings.max_connections).to_string()),
        ("maxmemory", limit.max_bytes.unwrap_or(0).to_string()),
        ("maxmemory-policy", limit.policy.to_string()),
        ("notify-keyspace-events", String::new()),
        ("port", settings.host.port.to_string()),
        ("proto-max-bulk-len", MAX_BULK_LEN.to_string()),
        ("save", String::new()),
        ("threads", settings.host.threads.to_string()),
        ("timeout", "0".to_owned()),
        ("trusted-memory", stats.trusted_memory_budget.to_string()),
    ];
    // A setting that is asked for by name is answered in the client's spelling.
    let mut chosen = all.each_ref().map(|_| None);
    for &argument in &call.arguments[2..] {
        let is_pattern = argument.iter().any(|byte| b"*?[".contains(byte));
        let pattern = if is_pattern { name_pattern(argument)? } else { Vec::new() };
        let mut glob = Glob::new(&pattern);
        for ((name, _), spelling) in all.iter().zip(&mut chosen) {
            if is(argument, name) {
                spelling.get_or_insert(argument);
            } else if glob.matches(name.as_bytes())? {
                spelling.get_or_insert(name.as_bytes());
            }
        }
    }
    call.workspace.work += 8 * call.arguments.len();
    call.reply.map(chosen.iter().flatten().count());
    for ((_, value), spelling) in all.iter().zip(chosen) {
        if let Some(spelling) = spelling {
            call.reply.bulk(spelling);
            call.reply.bulk(value);
        }
    }
    Ok(())
}
