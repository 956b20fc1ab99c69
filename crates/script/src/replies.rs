//! From a command's reply to a Lua value, and from a script's result to a reply.

use sealkv_resp::{Protocol, Sink, Writer, parse_integer};

use crate::machine::{BYTES_PER_STEP, Lua, Run, Type};
use crate::numerals::{read_double, truncate};

/// The deepest that tables nest in a result. One that contains itself ends there.
const MAX_DEPTH: usize = 1000;

/// What C sees of a string.
pub(crate) fn c_string(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

pub(crate) fn trim_line_ends(mut text: &[u8]) -> &[u8] {
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    text
}

/// Replaces the value at the top by a table that has it as its only field.
pub(crate) fn wrap(lua: &mut Lua<'_>, field: &str) {
    lua.push_table(0);
    lua.insert(-2);
    lua.set(-2, field);
}

/// Pushes the first reply of `input`, which the server itself has written, and moves past it.
pub(crate) fn push(lua: &mut Lua<'_>, input: &mut &[u8]) {
    lua.has_room(5);
    let end = input.iter().position(|&byte| byte == b'\r').unwrap_or(0);
    let Some([marker, line @ .., _, _]) = input.split_off(..end + 2) else { return lua.push_nil() };
    let number = parse_integer(line).unwrap_or(0);
    let len = usize::try_from(number).unwrap_or(0);
    let mut body = || input.split_off(..len + 2).map_or(&[][..], |body| &body[..len]);
    match marker {
        b':' => lua.push_number(number as f64),
        b'$' | b'*' if number < 0 => lua.push_boolean(false),
        b'$' => lua.push_bytes(body()),
        b'#' => lua.push_boolean(line == b"t"),
        b'+' | b'-' | b'(' => {
            lua.push_bytes(line);
            let fields = [(b'+', "ok"), (b'-', "err")];
            wrap(lua, fields.iter().find(|it| it.0 == *marker).map_or("big_number", |it| it.1));
        }
        b',' => {
            lua.push_number(read_double(line).0);
            wrap(lua, "double");
        }
        b'=' => {
            let (format, text) = body().split_at_checked(4).unwrap_or((b"txt:", b""));
            lua.push_bytes(text);
            wrap(lua, "string");
            lua.push_bytes(&format[..3]);
            lua.set(-2, "format");
            wrap(lua, "verbatim_string");
        }
        b'*' | b'>' => {
            lua.push_table(len);
            for position in (1..).take(len) {
                push(lua, input);
                lua.set_element(-2, position);
            }
        }
        b'%' | b'~' => {
            lua.push_table(0);
            for _ in 0..len {
                push(lua, input);
                if *marker == b'%' {
                    push(lua, input)
                } else {
                    lua.push_boolean(true)
                }
                lua.set_pair(-3);
            }
            wrap(lua, if *marker == b'%' { "map" } else { "set" });
        }
        _ => lua.push_nil(),
    }
}

/// Prints any number as the server does.
pub(crate) fn print_double<'t>(run: &Run<'_>, number: f64, text: &'t mut [u8; 32]) -> &'t [u8] {
    run.charge(100);
    if number.is_nan() { b"nan" } else { run.host().print_double(number, text) }
}

struct Client<'r>(&'r Run<'r>);

impl Sink for Client<'_> {
    fn put(&mut self, bytes: &[u8]) {
        self.0.charge(2 + bytes.len() / BYTES_PER_STEP);
        self.0.host().put(bytes);
    }
}

type Reply<'r> = Writer<Client<'r>>;

/// Gives the value at the top to the client. No metamethod runs, so no command does.
pub(crate) fn write(lua: &mut Lua<'_>) {
    let protocol = lua.run.host().protocol();
    write_value(lua, &mut Writer { sink: Client(lua.run), protocol }, 0);
}

fn write_value(lua: &mut Lua<'_>, reply: &mut Reply<'_>, depth: usize) {
    match lua.type_of(-1) {
        Type::String => reply.bulk(lua.bytes(-1).unwrap_or_default()),
        Type::Number => reply.integer(lua.number(-1).map_or(0, truncate)),
        Type::Boolean => match (lua.is_true(-1), lua.run.protocol.get(), reply.protocol) {
            (false, Protocol::Resp2, _) => reply.null(),
            (true, Protocol::Resp3, Protocol::Resp3) => reply.sink.put(b"#t\r\n"),
            (false, Protocol::Resp3, Protocol::Resp3) => reply.sink.put(b"#f\r\n"),
            (value, ..) => reply.integer(value.into()),
        },
        Type::Table if depth == MAX_DEPTH || !lua.has_room(12) => {
            reply.error("ERR reached lua stack limit");
        }
        Type::Table => {
            let table = lua.top();
            if !write_scalar(lua, reply) {
                lua.pop(lua.top() - table);
                write_aggregate(lua, reply, depth + 1);
            }
            lua.pop(lua.top() - table);
        }
        _ => reply.null(),
    }
}

/// Writes a table such as `{ok = 'OK'}`, if it is one. It leaves values on the stack.
#[inline(never)]
fn write_scalar(lua: &Lua<'_>, reply: &mut Reply<'_>) -> bool {
    let table = lua.top();
    let string = |table, field| {
        let text = (lua.get(table, field) == Type::String).then(|| lua.bytes(-1))?;
        text.inspect(|text| lua.run.charge(text.len() / 2))
    };
    if let Some(text) = string(table, "err") {
        reply.error(trim_line_ends(c_string(text)));
    } else if let Some(text) = string(table, "ok") {
        reply.simple(c_string(text));
    } else if lua.get(table, "double") == Type::Number {
        reply.double(print_double(lua.run, lua.number(-1).unwrap_or(0.0), &mut [0; 32]));
    } else if let Some(digits) = string(table, "big_number") {
        match reply.protocol {
            Protocol::Resp2 => reply.begin_bulk(digits.len()),
            Protocol::Resp3 => reply.sink.put(b"("),
        }
        for &byte in digits {
            reply.sink.put(&[if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }]);
        }
        reply.end_bulk();
    } else if lua.get(table, "verbatim_string") == Type::Table
        && let Some(format) = string(lua.top(), "format")
        && let Some(text) = string(lua.top() - 1, "string")
    {
        if reply.protocol == Protocol::Resp2 {
            reply.bulk(text);
        } else {
            let format = [0, 1, 2].map(|at| c_string(format).get(at).copied().unwrap_or(b' '));
            let header = format!("={}\r\n", text.len() + 4);
            [header.as_bytes(), &format, b":", text].iter().for_each(|it| reply.sink.put(it));
            reply.end_bulk();
        }
    } else {
        return false;
    }
    true
}

/// It leaves values on the stack.
fn write_aggregate(lua: &mut Lua<'_>, reply: &mut Reply<'_>, depth: usize) {
    let table = lua.top();
    let is_map = lua.get(table, "map") == Type::Table;
    let mut len = 0;
    if is_map || lua.get(table, "set") == Type::Table {
        lua.for_each_pair(-1, |_| len += 1);
        if is_map {
            reply.map(len)
        } else {
            reply.set(len)
        }
        return lua.for_each_pair(-1, |lua| {
            lua.push_copy(-2);
            write_value(lua, reply, depth);
            lua.pop(1);
            if is_map {
                write_value(lua, reply, depth);
            }
        });
    }
    lua.pop(2);
    while lua.get_element(table, len as i32 + 1) != Type::Nil {
        lua.pop(1);
        len += 1;
    }
    reply.array(len);
    for position in (1..).take(len) {
        lua.get_element(table, position);
        write_value(lua, reply, depth);
        lua.pop(1);
    }
}
