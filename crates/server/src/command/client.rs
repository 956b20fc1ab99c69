//! The subcommands of `CLIENT`.

use super::call::is;
use super::{Call, Failure, Outcome};
use crate::budget::Lease;
use crate::connection::{Label, Replies, Usage};

const MAX_LABEL_LEN: usize = 1024;

/// Checks and copies a label, which errors call `what`. An empty text is no label.
fn label(call: &Call, text: &[u8], what: &[u8]) -> Result<Option<Label>, Failure> {
    if !text.iter().all(u8::is_ascii_graphic) {
        let rule = " cannot contain spaces, newlines or special characters.";
        return Err(Failure::quoting("ERR ", what, rule));
    }
    if text.len() > MAX_LABEL_LEN {
        let rule = format!(" cannot be longer than {MAX_LABEL_LEN} bytes.");
        return Err(Failure::quoting("ERR ", what, &rule));
    }
    let lease = Lease::fixed(&call.shared.budget, text.len())?;
    let label = Label { text: String::from_utf8_lossy(text).into(), _lease: lease };
    Ok((!text.is_empty()).then_some(label))
}

pub(super) fn name(call: &Call, text: &[u8]) -> Result<Option<Label>, Failure> {
    label(call, text, b"Client names")
}

pub(super) fn id(call: &mut Call) -> Outcome {
    call.reply_count(call.session.client_id as usize)
}

pub(super) fn setname(call: &mut Call) -> Outcome {
    call.session.name = name(call, call.arguments[2])?;
    call.reply_ok()
}

pub(super) fn getname(call: &mut Call) -> Outcome {
    match &call.session.name {
        Some(name) => call.reply.bulk(&*name.text),
        None => call.reply.null(),
    }
    Ok(())
}

pub(super) fn getredir(call: &mut Call) -> Outcome {
    call.reply.integer(-1);
    Ok(())
}

pub(super) fn setinfo(call: &mut Call) -> Outcome {
    let (attribute, text) = (call.arguments[2], call.arguments[3]);
    if is(attribute, "lib-name") {
        call.session.library_name = label(call, text, attribute)?;
    } else if is(attribute, "lib-ver") {
        call.session.library_version = label(call, text, attribute)?;
    } else {
        return Err(Failure::quoting("ERR Unrecognized option '", attribute, "'"));
    }
    call.reply_ok()
}

/// A capability that the server does not know is no error: it will just not be relied on.
pub(super) fn capa(call: &mut Call) -> Outcome {
    call.session.follows_redirects |= call.arguments[2..].iter().any(|word| is(word, "redirect"));
    call.reply_ok()
}

pub(super) fn reply(call: &mut Call) -> Outcome {
    call.session.replies = match call.arguments[2] {
        mode if is(mode, "on") => Replies::On,
        mode if is(mode, "off") => Replies::Off,
        mode if is(mode, "skip") && call.session.replies == Replies::Off => Replies::Off,
        mode if is(mode, "skip") => Replies::SkipNext,
        _ => return Err(Failure::SYNTAX),
    };
    call.reply_ok()
}

pub(super) fn no_touch(call: &mut Call) -> Outcome {
    call.session.no_touch = match call.arguments[2] {
        mode if is(mode, "on") => true,
        mode if is(mode, "off") => false,
        _ => return Err(Failure::SYNTAX),
    };
    call.reply_ok()
}

pub(super) fn info(call: &mut Call) -> Outcome {
    let usage = Usage {
        input: call.input,
        output: call.reply.sink.queue_usage(),
        argument_bytes: call.arguments.iter().map(|argument| argument.len()).sum(),
        idle_millis: 0,
    };
    call.reply.verbatim(call.session.describe(&usage, call.now));
    Ok(())
}
