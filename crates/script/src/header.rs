//! The first line of a script or library: `#!lua flags=no-writes`, `#!lua name=mine`.

use sealkv_resp::split_inline;

use crate::Error;

/// The most bytes of that line.
const MAX_LEN: usize = 4096;

const FLAG_NAMES: [&str; 5] =
    ["no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];

/// What a script or function declares about itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(pub(crate) u8);

impl Flags {
    /// Whether it has the flag `no-writes`.
    #[must_use]
    pub fn is_read_only(self) -> bool {
        self.0 & 1 != 0
    }

    /// The names of those that it has.
    pub fn names(self) -> impl Iterator<Item = &'static str> + Clone {
        (0..FLAG_NAMES.len()).filter(move |bit| self.0 >> bit & 1 != 0).map(|bit| FLAG_NAMES[bit])
    }

    /// `None` if no flag has this name.
    pub(crate) fn with(self, name: &[u8]) -> Option<Self> {
        let bit = FLAG_NAMES.iter().position(|each| each.as_bytes() == name)?;
        Some(Self(self.0 | 1 << bit))
    }
}

/// The first line, if it starts with `#!`, and the code. That keeps the line's end, so that
/// errors count lines as the author does.
pub(crate) fn split(text: &[u8]) -> (Option<&[u8]>, &[u8]) {
    let end = text.iter().take(MAX_LEN).position(|&byte| byte == b'\n');
    match end.filter(|_| text.starts_with(b"#!")) {
        Some(end) => (Some(&text[..end]), &text[end..]),
        None => (None, text),
    }
}

/// The engine's name and the words after it.
fn words(line: &[u8]) -> Option<(Vec<u8>, Vec<Vec<u8>>)> {
    let mut words = split_inline(line).ok()?.into_iter();
    Some((words.next()?.get(2..)?.to_vec(), words.collect()))
}

/// The flags of a script for `EVAL`. `None` if it has no `#!` line.
///
/// # Errors
/// The line is malformed.
pub fn script_flags(text: &[u8]) -> Result<Option<Flags>, Error> {
    if !text.starts_with(b"#!") {
        return Ok(None);
    }
    let line = split(text).0.ok_or("ERR Invalid script shebang")?;
    let (engine, options) = words(line).ok_or("ERR Invalid engine in script shebang")?;
    let mut flags = Flags::default();
    for option in options {
        let unknown = || Error::quoting("ERR Unknown lua shebang option: ", &option, "");
        let names = option.strip_prefix(b"flags=").ok_or_else(unknown)?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            let unknown = || Error::quoting("ERR Unexpected flag in script shebang: ", name, "");
            flags = flags.with(name).ok_or_else(unknown)?;
        }
    }
    if !engine.eq_ignore_ascii_case(b"lua") {
        return Err(Error::quoting("ERR Could not find scripting engine '", &engine, "'"));
    }
    Ok(Some(flags))
}

/// The name that a library gives itself.
///
/// # Errors
/// Its first line is missing or malformed.
pub fn library_name(text: &[u8]) -> Result<String, Error> {
    if !text.starts_with(b"#!") {
        return Err("ERR Missing library metadata".into());
    }
    let (engine, options) = split(text).0.and_then(words).ok_or("ERR Invalid library metadata")?;
    let mut name = None;
    for option in &options {
        if !crate::numerals::starts_with_word(option, "name=") {
            return Err(Error::quoting("ERR Invalid metadata value given: ", option, ""));
        } else if name.replace(&option[5..]).is_some() {
            return Err("ERR Invalid metadata value, name argument was given multiple times".into());
        }
    }
    let name = checked_name("Library", name.ok_or("ERR Library name was not given")?)?;
    if !engine.eq_ignore_ascii_case(b"lua") {
        return Err(Error::quoting("ERR Engine '", &engine, "' not found"));
    }
    Ok(name)
}

pub(crate) fn checked_name(kind: &str, name: &[u8]) -> Result<String, Error> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        let rule = " names can only contain letters, numbers, or underscores(_) and must be at least one character long";
        return Err(Error::quoting("ERR ", kind.as_bytes(), rule));
    }
    Ok(String::from_utf8_lossy(name).into())
}
