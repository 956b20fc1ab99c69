//! Turns a command's syntax line into the tree of arguments from which `redis-cli` makes its hints.
//!
//! `WORD` is a token and `word` a value. `[a b]` is optional and `<a b>` is required, `|` parts
//! alternatives inside either, and `...` repeats what stands before it. The only input is the table.

use sealkv_resp::Writer;

use crate::connection::ReplySink;

#[derive(Default)]
struct Argument {
    name: String,
    kind: &'static str,
    token: Option<&'static str>,
    flags: Vec<&'static str>,
    children: Vec<Argument>,
}

pub(super) fn write_arguments(reply: &mut Writer<ReplySink<'_>>, mut syntax: &'static str) {
    write_list(reply, &sequence(&mut syntax));
}

/// Reads arguments up to the next `|` or closing bracket, which it leaves.
fn sequence(rest: &mut &'static str) -> Vec<Argument> {
    let mut arguments: Vec<Argument> = Vec::new();
    loop {
        *rest = rest.trim_start();
        let (word, after) =
            rest.split_at(rest.find([' ', '[', ']', '<', '>']).unwrap_or(rest.len()));
        let mut argument = match word {
            "" if rest.starts_with(['[', '<']) => group(rest),
            "" | "|" => return arguments,
            _ => {
                *rest = after;
                if let ("...", Some(last)) = (word, arguments.last_mut()) {
                    last.flags.push("multiple");
                    continue;
                }
                leaf(word)
            }
        };
        if argument.token.is_none() && argument.flags.is_empty() {
            argument.token =
                arguments.pop_if(|last| last.kind == "pure-token").and_then(|t| t.token);
        }
        arguments.push(argument);
    }
}

/// Reads from an opening bracket to its closing one.
fn group(rest: &mut &'static str) -> Argument {
    let optional = rest.starts_with('[');
    let mut alternatives = Vec::new();
    while rest.starts_with(['[', '<', '|']) {
        *rest = &rest[1..];
        alternatives.push(combine("block", sequence(rest)));
    }
    *rest = rest.get(1..).unwrap_or_default();
    let mut argument = combine("oneof", alternatives);
    argument.flags.extend(optional.then_some("optional"));
    argument
}

fn combine(kind: &'static str, mut children: Vec<Argument>) -> Argument {
    if children.len() == 1 {
        return children.remove(0);
    }
    let name = children.iter().map(|child| child.name.as_str()).collect::<Vec<_>>().join("-");
    Argument { name, kind, children, ..Argument::default() }
}

fn leaf(word: &'static str) -> Argument {
    let kind = match word {
        "key" | "newkey" | "source" | "destination" => "key",
        "pattern" => "pattern",
        "amount" | "score" | "weight" | "wait-seconds" | "longitude" | "latitude" | "radius"
        | "width" | "height" => "double",
        "unix-seconds" | "unix-milliseconds" => "unix-time",
        "seconds" | "milliseconds" | "offset" | "start" | "end" | "increment" | "decrement"
        | "index" | "cursor" | "count" | "local" | "replicas" | "timeout" | "version"
        | "numkeys" | "rank" | "length" => "integer",
        _ if !word.starts_with(char::is_lowercase) => "pure-token",
        _ => "string",
    };
    let token = (kind == "pure-token").then_some(word);
    Argument { name: word.to_ascii_lowercase(), kind, token, ..Argument::default() }
}

fn write_list(reply: &mut Writer<ReplySink<'_>>, arguments: &[Argument]) {
    reply.array(arguments.len());
    for Argument { name, kind, token, flags, children } in arguments {
        let parts = [*kind == "key", token.is_some(), !flags.is_empty(), !children.is_empty()];
        reply.map(2 + parts.into_iter().filter(|&present| present).count());
        for text in ["name", name, "type", kind] {
            reply.bulk(text);
        }
        if *kind == "key" {
            reply.bulk("key_spec_index");
            reply.integer((name != "key").into());
        }
        if let Some(token) = token {
            reply.bulk("token");
            reply.bulk(token);
        }
        if !flags.is_empty() {
            reply.bulk("flags");
            reply.set(flags.len());
            flags.iter().for_each(|flag| reply.simple(flag));
        }
        if !children.is_empty() {
            reply.bulk("arguments");
            write_list(reply, children);
        }
    }
}
