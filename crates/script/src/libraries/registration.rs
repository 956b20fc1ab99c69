//! Loads a library. Its code runs with only `redis.register_function` and `redis.log` in sight, and
//! the functions that it registers see the usual globals.

use super::seal;
use super::server::{self, raise};
use crate::header::checked_name;
use crate::machine::{GLOBALS, Index, Lua, REGISTRY, Type};
use crate::{Error, Flags, Function};

/// The registry's field for the list of registrations, while a library is loaded.
const REGISTERED: &str = "functions";

/// The elements of a registration.
const NAME: Index = 1;
const CALLBACK: Index = 2;
const DESCRIPTION: Index = 3;
const FLAGS: Index = 4;

/// The most functions of one library.
const MAX_FUNCTIONS: Index = 1024;

/// Runs the chunk at the top, and replaces it by the list of what it registers. If this returns
/// false, the error is at the top instead.
pub(crate) fn run(lua: &mut Lua<'_>, handler: Index) -> bool {
    let chunk = lua.top();
    lua.push_table(0);
    lua.set(REGISTRY, REGISTERED);

    // The chunk's globals are empty, and their metatable says where to look instead.
    let (globals, metatable) = (chunk + 1, chunk + 2);
    lua.push_table(0);
    lua.push_table(0);
    lua.push_table(0);
    server::push_basics(lua);
    super::add_functions(lua, &[("register_function", register_function)]);
    seal(lua);
    lua.push_copy(-1);
    lua.set(-3, "redis");
    lua.set(-2, "server");
    seal(lua);
    lua.set(metatable, "__index");
    lua.push_copy(metatable);
    lua.set_metatable(globals);
    lua.set_read_only(globals, true);
    lua.push_copy(globals);
    lua.set_globals(chunk);

    lua.push_copy(chunk);
    if !lua.try_call(0, Some(0), handler) {
        return false;
    }
    lua.push_copy(GLOBALS);
    lua.set(metatable, "__index");
    lua.pop(3);
    lua.get(REGISTRY, REGISTERED);
    lua.push_nil();
    lua.set(REGISTRY, REGISTERED);
    true
}

fn register_function(lua: &mut Lua<'_>) -> Index {
    let arguments = lua.top();
    if lua.get(REGISTRY, REGISTERED) != Type::Table {
        raise(lua, "server.register_function can only be called on FUNCTION LOAD command");
    }
    let (list, entry) = (arguments + 1, arguments + 2);
    lua.push_table(4);
    match arguments {
        1 => read_named(lua, entry),
        2 if lua.bytes(1).is_none() => {
            raise(lua, "first argument to server.register_function must be a string")
        }
        2 if lua.type_of(2) != Type::Function => {
            raise(lua, "second argument to server.register_function must be a function")
        }
        2 => [NAME, CALLBACK].into_iter().for_each(|at| {
            lua.push_copy(at);
            lua.set_element(entry, at);
        }),
        _ => raise(lua, "wrong number of arguments to server.register_function"),
    }
    // Element 0 counts the others.
    lua.get_element(list, 0);
    let count = lua.number(-1).unwrap_or(0.0) as Index + 1;
    if count > MAX_FUNCTIONS {
        raise(lua, &format!("a library may have at most {MAX_FUNCTIONS} functions"));
    }
    lua.push_number(count.into());
    lua.set_element(list, 0);
    lua.pop(1);
    lua.set_element(list, count);
    0
}

fn read_named(lua: &mut Lua<'_>, entry: Index) {
    if lua.type_of(1) != Type::Table {
        raise(
            lua,
            "calling server.register_function with a single argument is only applicable to Lua table (representing named arguments).",
        );
    }
    lua.for_each_pair(1, |lua| {
        lua.push_copy(-2);
        let Some(key) = lua.bytes(-1) else {
            raise(lua, "named argument key given to server.register_function is not a string")
        };
        let is = |name: &str| key.eq_ignore_ascii_case(name.as_bytes());
        let names = ["function_name", "callback", "description", "flags"];
        let Some((element, name)) = (NAME..).zip(names).find(|(_, name)| is(name)) else {
            raise(lua, "unknown argument given to server.register_function")
        };
        lua.pop(1);
        lua.push_copy(-1);
        let wanted = match (element, lua.type_of(-1)) {
            (NAME | DESCRIPTION, Type::String | Type::Number) | (CALLBACK, Type::Function) => None,
            (FLAGS, Type::Table) => {
                read_flags(lua).unwrap_or_else(|| raise(lua, "unknown flag given"));
                None
            }
            (FLAGS, _) => raise(
                lua,
                "flags argument to server.register_function must be a table representing function flags",
            ),
            (CALLBACK, _) => Some("function"),
            _ => Some("string"),
        };
        if let Some(kind) = wanted {
            raise(lua, &format!("{name} argument given to server.register_function must be a {kind}"));
        }
        lua.set_element(entry, element);
    });
    for (element, what) in [(NAME, "function name"), (CALLBACK, "callback")] {
        if lua.get_element(entry, element) == Type::Nil {
            raise(lua, &format!("server.register_function must get a {what} argument"));
        }
        lua.pop(1);
    }
}

/// Replaces the list of names at the top by the number for those flags.
fn read_flags(lua: &mut Lua<'_>) -> Option<()> {
    let mut flags = Flags::default();
    for position in 1.. {
        if lua.get_element(-1, position) == Type::Nil {
            break;
        }
        let name = lua.bytes(-1).filter(|name| name.len() < 32)?;
        flags = flags.with(&name.to_ascii_lowercase())?;
        lua.pop(1);
    }
    lua.pop(2);
    lua.push_number(flags.0.into());
    Some(())
}

/// What the list at `list` describes.
pub(crate) fn list(lua: &mut Lua<'_>, list: Index) -> Result<Vec<Function>, Error> {
    let mut functions = Vec::<Function>::new();
    while lua.get_element(list, functions.len() as Index + 1) == Type::Table {
        let entry = lua.top();
        let [name, description] = [NAME, DESCRIPTION].map(|element| {
            lua.get_element(entry, element);
            lua.bytes(-1).inspect(|text| lua.run.hold(text.len()))
        });
        let name = checked_name("Function", name.unwrap_or_default())?;
        lua.run.charge(functions.len() * (1 + name.len() / 4));
        if functions.iter().any(|other| other.name.eq_ignore_ascii_case(&name)) {
            return Err("ERR Function already exists in the library".into());
        }
        lua.get_element(entry, FLAGS);
        let flags = Flags(lua.number(-1).unwrap_or(0.0) as u8);
        functions.push(Function { name, description: description.map(Vec::from), flags });
        lua.pop(4);
    }
    if functions.is_empty() { Err("ERR No functions registered".into()) } else { Ok(functions) }
}

/// Pushes the function that was registered after `index` others.
pub(crate) fn push_callback(lua: &mut Lua<'_>, list: Index, index: usize) {
    lua.get_element(list, index as Index + 1);
    lua.get_element(-1, CALLBACK);
    lua.replace(-2);
}
