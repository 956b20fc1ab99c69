//! Where a command's keys stand among its arguments, as Redis's key specifications say it.
//!
//! The ACL judges, and a batch locks, exactly the arguments that are found here.

use std::ops::Range;

use sealkv_resp::parse_integer;

use super::bitfields::only_reads;
use super::call::is;
use super::table::words::{EXCHANGES, OVERWRITES, READS, SETS};

/// What a command does to some keys, in the words of Redis's key specifications.
pub(super) type Usage = &'static [&'static str];

/// Gives the positions of keys, in a request that satisfies the command's arity.
type Locator = fn(&[&[u8]]) -> Range<usize>;

#[derive(Clone, Copy)]
pub(super) enum Begin {
    Index(usize),
    /// After the first `word` at or behind the position `from`.
    Keyword {
        word: &'static str,
        from: usize,
    },
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) enum Extent {
    /// `last` counts from the first key or, if negative, from the end. With a `limit` of 2, only
    /// the first half of the remaining arguments are keys.
    Range {
        last: isize,
        step: usize,
        limit: usize,
    },
    /// A number, and then as many keys.
    Counted,
    Unknown,
}

/// Where some of a command's keys stand.
#[derive(Clone, Copy)]
pub(crate) struct KeySpec {
    pub(super) begin: Begin,
    pub(super) extent: Extent,
    pub usage: Usage,
    locator: Option<Locator>,
}

/// One key.
pub(super) const fn key(position: usize, usage: Usage) -> KeySpec {
    range(position, 0, 1, usage)
}

/// A key at every `step`th argument, from the first to the last.
pub(super) const fn every(step: usize, usage: Usage) -> KeySpec {
    range(1, -1, step, usage)
}

/// Keys from the position `first` to `last`, which is -1 for the last argument.
pub(super) const fn range(first: usize, last: isize, step: usize, usage: Usage) -> KeySpec {
    let extent = Extent::Range { last, step, limit: 0 };
    KeySpec { begin: Begin::Index(first), extent, usage, locator: None }
}

/// A `numkeys` argument at `position`, and then the keys. If it is wrong, there are none.
pub(super) const fn counted(position: usize, usage: Usage) -> KeySpec {
    KeySpec { extent: Extent::Counted, ..key(position, usage) }
}

/// One key after `word`, which is in upper case and is looked for from the position `from` on.
pub(super) const fn after_keyword(word: &'static str, from: usize, usage: Usage) -> KeySpec {
    KeySpec { begin: Begin::Keyword { word, from }, ..key(0, usage) }
}

/// Keys that no specification describes, unless [`KeySpec::located_by`] follows.
pub(super) const fn unknown(usage: Usage) -> KeySpec {
    KeySpec { begin: Begin::Unknown, extent: Extent::Unknown, usage, locator: None }
}

impl KeySpec {
    /// The first half of the remaining arguments, as after `STREAMS`.
    pub(super) const fn first_half(self) -> Self {
        Self { extent: Extent::Range { last: -1, step: 1, limit: 2 }, ..self }
    }

    /// Finds the keys by `locator`, while `COMMAND` shows the specification.
    pub(super) const fn located_by(self, locator: Locator) -> Self {
        Self { locator: Some(locator), ..self }
    }

    /// [`KeySpec::usage`], narrowed to what this request does.
    pub fn usage_in(&self, arguments: &[&[u8]]) -> Usage {
        match self.usage {
            usage if usage != SETS => usage,
            _ if is(arguments[0], "bitfield") => {
                if only_reads(arguments) {
                    READS
                } else {
                    EXCHANGES
                }
            }
            _ if arguments.iter().skip(3).any(|option| is(option, "get")) => EXCHANGES,
            _ => OVERWRITES,
        }
    }

    /// The keys among `arguments`, which satisfy the command's arity.
    #[inline]
    pub fn find<'a>(&self, arguments: &[&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
        let (mut positions, step) = match (self.begin, self.extent, self.locator) {
            (Begin::Index(only), Extent::Range { last: 0, .. }, None) => (only..only + 1, 1),
            (_, Extent::Range { step, .. }, _) => (self.span(arguments).unwrap_or(0..0), step),
            _ => (self.span(arguments).unwrap_or(0..0), 1),
        };
        std::iter::from_fn(move || {
            let key = *arguments.get(positions.start).filter(|_| !positions.is_empty())?;
            positions.start += step;
            Some(key)
        })
    }

    /// From the first key to just behind the last. `None` if the request is malformed.
    pub(super) fn span(&self, arguments: &[&[u8]]) -> Option<Range<usize>> {
        let len = arguments.len();
        let first = match (self.locator, self.begin) {
            (Some(locator), _) => return Some(locator(arguments)),
            (None, Begin::Index(first)) => first,
            (None, Begin::Keyword { word, from }) => {
                match (from..len - 1).find(|&at| is(arguments[at], word)) {
                    Some(at) => at + 1,
                    None => return Some(0..0),
                }
            }
            (None, Begin::Unknown) => return Some(0..0),
        };
        let span = match self.extent {
            Extent::Range { last: last @ 0.., .. } => first..first + last.unsigned_abs() + 1,
            Extent::Range { last, limit, .. } => {
                let reach = first + len.checked_sub(first)? / limit.max(1);
                first..(reach + 1).checked_add_signed(last)?
            }
            Extent::Counted => {
                let count = usize::try_from(parse_integer(arguments.get(first)?)?).ok()?;
                first + 1..(first + 1).checked_add(count)?
            }
            Extent::Unknown => 0..0,
        };
        (span.end <= len).then_some(span)
    }
}

/// The first key, the last and the step that `COMMAND` gives to older clients, and whether that
/// leaves keys out.
pub(super) fn legacy_range(specs: &[KeySpec]) -> ([i64; 3], bool) {
    let (mut range, mut is_movable) = ([0; 3], false);
    for spec in specs {
        let (Begin::Index(first), Extent::Range { last, step, .. }) = (spec.begin, spec.extent)
        else {
            is_movable = true;
            continue;
        };
        let (first, last) = (first as i64, last as i64);
        let last = if last < 0 { last } else { first + last };
        match range {
            [0, ..] => range = [first, last, step as i64],
            [_, before, 1] if step == 1 && before + 1 == first => range[1] = last,
            _ => is_movable = true,
        }
    }
    (range, is_movable)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(spec: KeySpec, request: &str) -> String {
        let arguments: Vec<_> = request.split(' ').map(str::as_bytes).collect();
        String::from_utf8(spec.find(&arguments).collect::<Vec<_>>().join(&b' ')).unwrap()
    }

    #[test]
    fn each_kind_of_specification_finds_its_keys() {
        assert_eq!(keys(range(1, -2, 1, &[]), "blpop a b 0"), "a b");
        assert_eq!(keys(range(2, -1, 1, &[]), "sunionstore to a b"), "a b");
        assert_eq!(keys(every(2, &[]), "mset a 1 b 2"), "a b");
        assert_eq!(keys(counted(1, &[]), "lmpop 2 a b left"), "a b");
        assert_eq!(keys(after_keyword("STORE", 2, &[]), "sort store store to"), "to");
        let streams = after_keyword("STREAMS", 1, &[]).first_half();
        assert_eq!(keys(streams, "xread count 1 streams a b 0 0"), "a b");
    }

    #[test]
    fn wrong_count_finds_no_keys() {
        for count in ["3", "-1", "x", "9223372036854775807"] {
            assert_eq!(keys(counted(1, &[]), &format!("lmpop {count} a b")), "");
        }
    }
}
