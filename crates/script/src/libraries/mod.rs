//! The globals of a script, beyond those of Lua's own that `c/sandbox.c` lets in. All are read-only.

mod bit;
mod cjson;
mod cmsgpack;
mod math;
pub(crate) mod registration;
mod server;
mod structs;

use crate::machine::{GLOBALS, Index, Lua, Native, Type};

type Functions = &'static [(&'static str, Native)];

/// Pushes a library's table.
type Push = fn(&mut Lua<'_>);

/// What `os.clock` takes for a second. The trusted side sees no clock while a script runs.
const STEPS_PER_SECOND: f64 = 5e8;

pub(crate) fn open(lua: &mut Lua<'_>) {
    let libraries: [(&str, Push); 7] = [
        ("bit", |lua| push_library(lua, bit::FUNCTIONS)),
        ("cjson", cjson::push),
        ("cmsgpack", cmsgpack::push),
        ("math", math::push),
        ("os", |lua| push_library(lua, &[("clock", clock)])),
        ("redis", server::push),
        ("struct", |lua| push_library(lua, structs::FUNCTIONS)),
    ];
    for (name, push) in libraries {
        push(lua);
        lua.set(GLOBALS, name);
    }
    lua.get(GLOBALS, "redis");
    lua.set(GLOBALS, "server");
    lua.push_bytes("Lua 5.1");
    lua.set(GLOBALS, "_VERSION");
    lua.push_copy(GLOBALS);
    add_functions(lua, &[("pcall", pcall), ("xpcall", xpcall)]);
    lua.set(GLOBALS, "_G");

    lua.get(GLOBALS, "string");
    lua.push_nil();
    lua.set(-2, "dump");
    lua.push_bytes("");
    lua.push_metatable(-1);
    lua.set_read_only(-1, true);
    lua.pop(3);

    lua.push_copy(GLOBALS);
    lua.for_each_pair(-1, |lua| {
        if lua.type_of(-1) == Type::Table {
            lua.set_read_only(-1, true);
        }
    });
    seal(lua);
    lua.pop(1);
}

fn push_library(lua: &mut Lua<'_>, functions: Functions) {
    lua.push_table(0);
    add_functions(lua, functions);
}

/// Puts functions into the table at the top.
fn add_functions(lua: &mut Lua<'_>, functions: Functions) {
    for &(name, code) in functions {
        lua.push_function(code);
        lua.set(-2, name);
    }
}

/// Makes the table at the top read-only, and makes it an error to read what it lacks.
fn seal(lua: &mut Lua<'_>) {
    push_library(lua, &[("__index", refuse_missing)]);
    lua.set_read_only(-1, true);
    lua.set_metatable(-2);
    lua.set_read_only(-1, true);
}

fn refuse_missing(lua: &mut Lua<'_>) -> Index {
    let Some(name) = lua.bytes(2) else {
        lua.fail("Second argument to luaProtectedTableError must be a string or number")
    };
    let before = "Script attempted to access nonexistent global variable '";
    lua.fail(crate::Error::quoting(before, name, "'").0)
}

/// Like Lua's, but an error of the form `{err = text}` is caught as its text.
fn pcall(lua: &mut Lua<'_>) -> Index {
    if lua.top() == 0 {
        lua.push_nil();
    }
    if !call_protected(lua, 1, 0) && lua.type_of(2) == Type::Table {
        match lua.get(2, "err") {
            Type::String | Type::Number => lua.replace(2),
            _ => lua.pop(1),
        }
    }
    lua.top()
}

/// Lua's own fails the API's checks when the results fill its stack.
fn xpcall(lua: &mut Lua<'_>) -> Index {
    if lua.top() < 2 {
        lua.refuse_argument(2, "value expected");
    }
    lua.pop(lua.top() - 2);
    lua.insert(1);
    call_protected(lua, 2, 1);
    lua.top() - 1
}

/// Calls the function at `at` with all that is above it, and leaves there whether it succeeded.
fn call_protected(lua: &mut Lua<'_>, at: Index, handler: Index) -> bool {
    lua.push_boolean(true);
    lua.insert(at);
    let has_succeeded = lua.try_call(lua.top() - at - 1, None, handler);
    if !has_succeeded {
        lua.push_boolean(false);
        lua.replace(at);
    }
    has_succeeded
}

fn clock(lua: &mut Lua<'_>) -> Index {
    give(lua, lua.run.steps() as f64 / STEPS_PER_SECOND)
}

/// Ends a function whose result is one number.
fn give(lua: &Lua<'_>, number: impl Into<f64>) -> Index {
    lua.push_number(number.into());
    1
}
