//! `EVAL` and `SCRIPT`.

use std::sync::Arc;

use sealkv_script::{script_flags, sha1_hex};

use super::call::is;
use super::keys::is_flush_mode;
use super::script_host::{self, Job, count_keys};
use super::{Call, Failure, Outcome};
use crate::events::lock;
use crate::scripting::Script;

const NO_SCRIPT: Failure = Failure::new("NOSCRIPT No matching script.");

/// The compiled script with this text, its name, and whether it is in the cache now.
fn compile(
    call: &mut Call,
    text: &[u8],
    is_loaded: bool,
) -> Result<(Arc<Script>, [u8; 40], bool), Failure> {
    let (scripting, name) = (&call.shared.scripting, sha1_hex(text));
    call.workspace.work += text.len() / 128;
    // SHA-1 has collisions, and a client that sends a text must get that text run.
    let known = lock(&scripting.scripts).find(&name).filter(|script| *script.text == *text);
    let script = match known {
        Some(script) => script,
        None => {
            let script = lock(&scripting.scripts).draft(text, script_flags(text)?)?;
            let (outcome, work) = scripting.interpret(|it| it.compile(&script.program, text));
            call.workspace.work += work;
            outcome.map(|_| script)?
        }
    };
    let is_kept = lock(&scripting.scripts).keep(name, &script, is_loaded);
    Ok((script, name, is_kept))
}

fn run(call: &mut Call, script: &Script, keys: usize, is_read_only: bool) -> Outcome {
    let Script { program, text, flags, .. } = script;
    script_host::run(
        call,
        &Job { program, text, function: None, flags: *flags, keys, is_read_only },
    )
}

pub(super) fn eval<const READ_ONLY: bool>(call: &mut Call) -> Outcome {
    let keys = count_keys(call, call.integer(2)?)?;
    let (script, ..) = compile(call, call.arguments[1], false)?;
    run(call, &script, keys, READ_ONLY)
}

pub(super) fn evalsha<const READ_ONLY: bool>(call: &mut Call) -> Outcome {
    if call.arguments[1].len() != 40 {
        return Err(NO_SCRIPT);
    }
    let keys = count_keys(call, call.integer(2)?)?;
    let script = lock(&call.shared.scripting.scripts).find(call.arguments[1]).ok_or(NO_SCRIPT)?;
    run(call, &script, keys, READ_ONLY)
}

pub(super) fn load(call: &mut Call) -> Outcome {
    let (_, name, true) = compile(call, call.arguments[2], true)? else {
        return Err(Failure::new(
            "ERR the script is larger than the cache, a sixteenth of --buffer-memory, or another has its SHA-1",
        ));
    };
    call.reply.bulk(name);
    Ok(())
}

pub(super) fn exists(call: &mut Call) -> Outcome {
    let mut scripts = lock(&call.shared.scripting.scripts);
    call.reply.array(call.arguments.len() - 2);
    for name in &call.arguments[2..] {
        call.reply.integer(scripts.find(name).is_some().into());
    }
    Ok(())
}

pub(super) fn flush(call: &mut Call) -> Outcome {
    match call.arguments[2..] {
        [] => {}
        [mode] if is_flush_mode(mode) => {}
        _ => return Err(Failure::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option")),
    }
    call.shared.scripting.forget_scripts();
    call.reply_ok()
}

pub(super) fn debug(call: &mut Call) -> Outcome {
    match call.arguments[2] {
        mode if is(mode, "no") => call.reply_ok(),
        mode if is(mode, "yes") || is(mode, "sync") => {
            Err(Failure::new("ERR sealkv has no debugger for scripts"))
        }
        _ => Err(Failure::new("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
}
