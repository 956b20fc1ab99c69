//! `FCALL` and `FUNCTION`.

use sealkv_rdb::Writer;
use sealkv_resp::parse_integer;
use sealkv_script::library_name;

use super::call::is;
use super::collection::{Reply, write_counted};
use super::dump::{Draft, open_payload};
use super::keys::is_flush_mode;
use super::script_host::{self, Job, count_keys};
use super::{Call, Failure, Outcome};
use crate::budget::Lease;
use crate::glob::Glob;
use crate::scripting::{Libraries, Library};

const ENGINE: &str = "LUA";

pub(super) fn fcall<const READ_ONLY: bool>(call: &mut Call) -> Outcome {
    let libraries = Libraries::current(call)?;
    let (library, index) =
        libraries.function(call.arguments[1]).ok_or(Failure::new("ERR Function not found"))?;
    let keys = parse_integer(call.arguments[2]);
    let job = Job {
        program: &library.program,
        text: &library.text,
        function: Some(*index),
        flags: Some(library.functions[*index].flags),
        keys: count_keys(call, keys.ok_or(Failure::new("ERR Bad number of keys provided"))?)?,
        is_read_only: READ_ONLY,
    };
    script_host::run(call, &job)
}

pub(super) fn load(call: &mut Call) -> Outcome {
    let [_, _, options @ .., text] = call.arguments else { return Err(Failure::SYNTAX) };
    if let Some(option) = options.iter().find(|option| !is(option, "replace")) {
        return Err(Failure::quoting("ERR Unknown option given: ", option, ""));
    }
    let (name, mut libraries) = (library_name(text)?, (*Libraries::current(call)?).clone());
    if libraries.remove(name.as_bytes()) && options.is_empty() {
        return Err(Failure::quoting("ERR Library '", name.as_bytes(), "' already exists"));
    }
    libraries.add(Library::compile(call, text)?)?;
    libraries.check_size(call)?;
    call.reply.bulk(name);
    call.reply.sink.check()?;
    libraries.store(call)
}

pub(super) fn delete(call: &mut Call) -> Outcome {
    let mut libraries = (*Libraries::current(call)?).clone();
    if !libraries.remove(call.arguments[2]) {
        return Err(Failure::new("ERR Library not found"));
    }
    libraries.store(call)?;
    call.reply_ok()
}

pub(super) fn flush(call: &mut Call) -> Outcome {
    match call.arguments[2..] {
        [] => {}
        [mode] if is_flush_mode(mode) => {}
        [_] => return Err(Failure::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")),
        _ => return Err(Failure::subcommand_syntax(call.arguments)),
    }
    Libraries::default().store(call)?;
    call.reply_ok()
}

pub(super) fn list(call: &mut Call) -> Outcome {
    let (mut with_code, mut pattern, mut options) = (false, None, call.arguments[2..].iter());
    while let Some(option) = options.next() {
        if is(option, "withcode") && !with_code {
            with_code = true;
        } else if is(option, "libraryname") && pattern.is_none() {
            let missing = Failure::new("ERR library name argument was not given");
            pattern = Some(options.next().ok_or(missing)?);
        } else {
            return Err(Failure::quoting("ERR Unknown argument ", option, ""));
        }
    }
    // Names are matched in any letter case.
    let _lease = Lease::fixed(&call.shared.budget, pattern.map_or(0, |it| it.len()))?;
    let pattern = pattern.map_or(b"*".into(), |pattern| pattern.to_ascii_lowercase());
    let (libraries, mut glob) = (Libraries::current(call)?, Glob::new(&pattern));
    write_counted(&mut call.reply, |reply| {
        let mut count = 0;
        for library in libraries.by_name.values() {
            if glob.matches(library.name.to_ascii_lowercase().as_bytes())? {
                describe(reply, library, with_code);
                count += 1;
            }
        }
        Ok(count)
    })
}

fn describe(reply: &mut Reply, library: &Library, with_code: bool) {
    reply.map(3 + usize::from(with_code));
    for word in ["library_name", &library.name, "engine", ENGINE, "functions"] {
        reply.bulk(word);
    }
    reply.array(library.functions.len());
    for function in &library.functions {
        reply.map(3);
        ["name", &function.name, "description"].iter().for_each(|word| reply.bulk(word));
        match &function.description {
            Some(description) => reply.bulk(description),
            None => reply.null(),
        }
        reply.bulk("flags");
        reply.set(function.flags.names().count());
        function.flags.names().for_each(|name| reply.simple(name));
    }
    if with_code {
        reply.bulk("library_code");
        reply.bulk(&library.text);
    }
}

/// It holds every shard, so no script runs meanwhile.
pub(super) fn stats(call: &mut Call) -> Outcome {
    let libraries = Libraries::current(call)?;
    let reply = &mut call.reply;
    reply.map(2);
    reply.bulk("running_script");
    reply.null();
    reply.bulk("engines");
    reply.map(1);
    reply.bulk(ENGINE);
    reply.map(2);
    reply.bulk("libraries_count");
    reply.integer(libraries.by_name.len() as i64);
    reply.bulk("functions_count");
    call.reply_count(libraries.function_count())
}

pub(super) fn dump(call: &mut Call) -> Outcome {
    let (libraries, mut payload) = (Libraries::current(call)?, Writer(Draft::new(call)));
    libraries.by_name.values().for_each(|library| payload.library(&library.text));
    payload.0.send(call)
}

/// Why a payload's libraries were not read.
struct Unread(Failure);

impl From<sealkv_rdb::Error> for Unread {
    fn from(error: sealkv_rdb::Error) -> Self {
        Self(match error.fault {
            sealkv_rdb::Fault::UnknownType(_) => Failure::new("ERR given type is not a function"),
            _ => Failure::because(format_args!("can not read data type: {error}")),
        })
    }
}

pub(super) fn restore(call: &mut Call) -> Outcome {
    let policy = match call.arguments[3..] {
        [] => b"append",
        [policy] if ["flush", "append", "replace"].iter().any(|it| is(policy, it)) => policy,
        [_] => {
            return Err(Failure::new(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
        _ => return Err(Failure::subcommand_syntax(call.arguments)),
    };
    let payload = open_payload(call.arguments[2])?;
    let mut lease = Lease::fixed(&call.shared.budget, 0)?;
    let mut room = |more: usize| lease.grow(more).is_ok();
    let mut restored = Libraries::default();
    let mut read = |text: &[u8]| {
        let name = library_name(text)?;
        if restored.by_name.contains_key(&name) {
            return Err(Failure::quoting("ERR Library '", name.as_bytes(), "' already exists"));
        }
        restored.add(Library::compile(call, text)?)?;
        restored.check_size(call)
    };
    payload.read_libraries(&mut room, &mut |text| read(text).map_err(Unread)).map_err(|it| it.0)?;

    let mut libraries = Libraries::default();
    if !is(policy, "flush") {
        libraries = (*Libraries::current(call)?).clone();
    }
    for name in restored.by_name.keys() {
        if libraries.remove(name.as_bytes()) && is(policy, "append") {
            return Err(Failure::quoting("ERR Library ", name.as_bytes(), " already exists"));
        }
    }
    restored.by_name.into_values().try_for_each(|library| libraries.add(library))?;
    libraries.check_size(call)?;
    libraries.store(call)?;
    call.reply_ok()
}
