//! The table `redis`, which is also called `server`.

use sealkv_resp::Protocol;

use super::{Functions, add_functions, push_library};
use crate::host::STEPS_PER_WORK;
use crate::machine::{Index, Lua, Text, Type};
use crate::replies::{self, c_string, trim_line_ends, wrap};
use crate::{REDIS_VERSION, sha1_hex};

/// Twice as many as `unpack` gives.
const MAX_ARGUMENTS: Index = 16_384;

const NO_COMMAND: &str = "Please specify at least one argument for this call";
const BAD_PARAMETERS: &str = "wrong number or type of arguments";

const FUNCTIONS: Functions = &[
    ("acl_check_cmd", acl_check_cmd),
    // As in Redis outside its debugger.
    ("breakpoint", |lua| give_boolean(lua, false)),
    ("debug", |_| 0),
    ("call", |lua| if call(lua) { 1 } else { lua.throw() }),
    ("error_reply", error_reply),
    ("pcall", |lua| {
        call(lua);
        1
    }),
    ("replicate_commands", |lua| give_boolean(lua, true)),
    ("set_repl", set_repl),
    ("setresp", setresp),
    ("sha1hex", sha1hex),
    ("status_reply", status_reply),
];

pub(super) fn push(lua: &mut Lua<'_>) {
    push_basics(lua);
    add_functions(lua, FUNCTIONS);
    let modes = [("NONE", 0), ("AOF", 1), ("SLAVE", 2), ("REPLICA", 2), ("ALL", 3)];
    for (name, mode) in modes {
        lua.push_number(mode.into());
        lua.set(-2, format!("REPL_{name}"));
    }
}

/// The part that a library has too while it is loaded.
pub(super) fn push_basics(lua: &mut Lua<'_>) {
    push_library(lua, &[("log", log)]);
    for (level, name) in (0..).zip(["LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"]) {
        lua.push_number(f64::from(level));
        lua.set(-2, name);
    }
    let parts = REDIS_VERSION.split('.').map(|part| part.parse().unwrap_or(0.0));
    lua.push_number(parts.fold(0.0, |sum, part| sum * 256.0 + part));
    lua.set(-2, "REDIS_VERSION_NUM");
    for (name, value) in [("REDIS_VERSION", REDIS_VERSION), ("SERVER_NAME", "sealkv")] {
        lua.push_bytes(value);
        lua.set(-2, name);
    }
}

fn give_boolean(lua: &Lua<'_>, value: bool) -> Index {
    lua.push_boolean(value);
    1
}

fn push_error(lua: &mut Lua<'_>, cause: &str) {
    lua.push_bytes(format!("ERR {cause}"));
    wrap(lua, "err");
}

/// Raises an error as a command's is raised.
pub(super) fn raise(lua: &mut Lua<'_>, cause: &str) -> ! {
    push_error(lua, cause);
    lua.throw()
}

/// Turns the numbers among the arguments into text without loss.
fn spell_arguments(lua: &mut Lua<'_>) -> Result<(), &'static str> {
    if lua.top() == 0 {
        return Err(NO_COMMAND);
    } else if lua.top() > MAX_ARGUMENTS {
        return Err("a script may pass at most 16384 arguments to a command");
    }
    for at in 1..=lua.top() {
        match lua.type_of(at) {
            Type::String => continue,
            Type::Number => match lua.number(at).unwrap_or(0.0) {
                0.0 => lua.push_bytes("0"),
                number if number.is_nan() && number.is_sign_negative() => lua.push_bytes("-nan"),
                number => lua.push_bytes(replies::print_double(lua.run, number, &mut [0; 32])),
            },
            _ => return Err("Command arguments must be strings or integers"),
        }
        lua.replace(at);
    }
    Ok(())
}

fn arguments<'l>(lua: &'l Lua<'_>) -> Vec<&'l [u8]> {
    (1..=lua.top()).map(|at| lua.bytes(at).unwrap_or_default()).collect()
}

/// Pushes a command's reply, and returns whether it is no error.
fn call(lua: &mut Lua<'_>) -> bool {
    let spelled = spell_arguments(lua);
    if let Err(cause) = spelled {
        push_error(lua, cause);
        return false;
    }
    let run = lua.run;
    let mut host = run.host();
    let mut answer = host.call(&arguments(lua), run.protocol.get());
    run.charge(answer.work.saturating_mul(STEPS_PER_WORK));
    lua.pop(lua.top());
    let is_error = answer.reply.starts_with(b"-");
    replies::push(lua, &mut answer.reply);
    !is_error
}

fn acl_check_cmd(lua: &mut Lua<'_>) -> Index {
    spell_arguments(lua).unwrap_or_else(|cause| raise(lua, cause));
    let arguments = arguments(lua);
    lua.run.charge(STEPS_PER_WORK + arguments.iter().map(|it| it.len()).sum::<usize>());
    let verdict = lua.run.host().allows(&arguments);
    let Some(is_allowed) = verdict else {
        raise(lua, "Invalid command passed to server.acl_check_cmd()")
    };
    give_boolean(lua, is_allowed)
}

fn has_one_string(lua: &Lua<'_>) -> bool {
    lua.top() == 1 && lua.type_of(1) == Type::String
}

/// A text of one word gets the code `ERR`.
fn error_reply(lua: &mut Lua<'_>) -> Index {
    if !has_one_string(lua) {
        push_error(lua, BAD_PARAMETERS);
        return 1;
    }
    let text = lua.bytes_argument(1);
    lua.run.charge(text.len());
    let text = c_string(text.strip_prefix(b"-").unwrap_or(text));
    let (code, rest) = match text.iter().position(|&byte| byte == b' ') {
        Some(space) => text.split_at(space + 1),
        None => (&b"ERR "[..], text),
    };
    let mut error = Text::copy_of(lua.run, code);
    error.push(trim_line_ends(rest));
    lua.push_bytes(&*error);
    wrap(lua, "err");
    1
}

fn status_reply(lua: &mut Lua<'_>) -> Index {
    if has_one_string(lua) {
        wrap(lua, "ok")
    } else {
        push_error(lua, BAD_PARAMETERS)
    }
    1
}

fn sha1hex(lua: &mut Lua<'_>) -> Index {
    if lua.top() != 1 {
        raise(lua, "wrong number of arguments");
    }
    let bytes = lua.bytes(1).unwrap_or_default();
    lua.run.charge(128 + bytes.len());
    lua.push_bytes(sha1_hex(bytes));
    1
}

fn setresp(lua: &mut Lua<'_>) -> Index {
    if lua.top() != 1 {
        raise(lua, "server.setresp() requires one argument.");
    }
    match lua.number(1).map(|version| version as i64) {
        Some(2) => lua.run.protocol.set(Protocol::Resp2),
        Some(3) => lua.run.protocol.set(Protocol::Resp3),
        _ => raise(lua, "RESP version must be 2 or 3."),
    }
    0
}

/// Checks its arguments and writes nothing: every log is the host's, and the text may be secret.
fn log(lua: &mut Lua<'_>) -> Index {
    match lua.number(1).map(|level| level as i64) {
        _ if lua.top() < 2 => raise(lua, "server.log() requires two arguments or more."),
        None => raise(lua, "First argument must be a number (log level)."),
        Some(0..=3) => 0,
        Some(_) => raise(lua, "Invalid log level."),
    }
}

/// Checks its argument. Every write is logged, since the store must equal what its log rebuilds.
fn set_repl(lua: &mut Lua<'_>) -> Index {
    match lua.number(1).map_or(0, |mode| mode as i64) {
        _ if lua.top() != 1 => raise(lua, "server.set_repl() requires one argument."),
        0..=3 => 0,
        _ => raise(
            lua,
            "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        ),
    }
}
