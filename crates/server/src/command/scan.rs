//! Listing keys. Matches go straight into the reply, whose header is put in front afterwards.

use sealkv_resp::Decimal;
use sealkv_store_core::Cursor;

use super::call::is;
use super::keys::kind_name;
use super::{Call, Failure, Outcome};
use crate::glob::Glob;

/// The types that `SCAN` accepts, whether or not a key can have them.
const TYPE_NAMES: [&str; 6] = ["string", "list", "set", "zset", "hash", "stream"];

/// The buckets that a `SCAN` may visit whatever its count. A small store is then listed in one call.
const MIN_BUCKETS: usize = 1024;

/// Matching takes about this many steps in the time of one small command.
pub(super) const STEPS_PER_WORK: usize = 128;

pub(super) const NO_VALUES: Failure = Failure::new("ERR NOVALUES option can only be used in HSCAN");
pub(super) const NO_SCORES: Failure = Failure::new("ERR NOSCORES option can only be used in ZSCAN");

pub(super) fn parse_cursor(text: &[u8]) -> Result<u64, Failure> {
    let cursor = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    cursor.ok_or(Failure::new("ERR invalid cursor"))
}

pub(super) fn parse_count(call: &Call, index: usize) -> Result<usize, Failure> {
    usize::try_from(call.integer(index)?).ok().filter(|&count| count > 0).ok_or(Failure::SYNTAX)
}

struct Search<'a> {
    glob: Glob<'a>,
    kind: Option<&'static str>,
    /// It stops after the bucket in which it has seen this many keys, matching or not.
    count: usize,
}

impl Search<'_> {
    /// Writes the matching keys from `cursor` on. Returns their number, and where to go on.
    fn run(&mut self, call: &mut Call, mut cursor: Cursor) -> Result<(usize, Cursor), Failure> {
        let max_buckets = self.count.saturating_mul(10).max(MIN_BUCKETS);
        let (mut buckets, mut seen, mut matched) = (0, 0, 0);
        loop {
            let (mut too_costly, steps) = (None, self.glob.steps());
            cursor = call.store.scan(call.session.keyspace, cursor, &mut |key, kind| {
                seen += 1;
                call.workspace.work += 1;
                match self.glob.matches(key) {
                    Ok(true) if self.kind.is_none_or(|wanted| wanted == kind_name(kind)) => {
                        matched += 1;
                        call.reply.bulk(key);
                    }
                    Ok(_) => {}
                    Err(error) => too_costly = Some(error),
                }
            })?;
            buckets += 1;
            call.workspace.work += 1 + (self.glob.steps() - steps) / STEPS_PER_WORK;
            too_costly.map_or(Ok(()), Err)?;
            call.reply.sink.check()?;
            if cursor == Cursor::START || seen >= self.count || buckets >= max_buckets {
                return Ok((matched, cursor));
            }
        }
    }
}

pub(super) fn keys(call: &mut Call) -> Outcome {
    let mut search = Search { glob: Glob::new(call.arguments[1]), kind: None, count: usize::MAX };
    let (matched, _) = search.run(call, Cursor::START)?;
    let elements_len = call.reply.sink.len();
    call.reply.array(matched);
    call.reply.sink.move_to_front(elements_len);
    Ok(())
}

pub(super) fn scan(call: &mut Call) -> Outcome {
    let cursor = Cursor(parse_cursor(call.arguments[1])?);
    let mut search = Search { glob: Glob::new(b"*"), kind: None, count: 10 };
    for index in (2..call.arguments.len()).step_by(2) {
        match call.arguments[index..] {
            [option, pattern, ..] if is(option, "match") => search.glob = Glob::new(pattern),
            [option, _, ..] if is(option, "count") => search.count = parse_count(call, index + 1)?,
            [option, name, ..] if is(option, "type") => {
                let unknown = || Failure::quoting("ERR unknown type name '", name, "'");
                let known = TYPE_NAMES.into_iter().find(|known| is(name, known));
                search.kind = Some(known.ok_or_else(unknown)?);
            }
            [option, ..] if is(option, "novalues") => return Err(NO_VALUES),
            [option, ..] if is(option, "noscores") => return Err(NO_SCORES),
            _ => return Err(Failure::SYNTAX),
        }
    }
    let (matched, next) = search.run(call, cursor)?;
    let elements_len = call.reply.sink.len();
    call.reply.array(2);
    call.reply.bulk(Decimal::from(next.0).as_bytes());
    call.reply.array(matched);
    call.reply.sink.move_to_front(elements_len);
    Ok(())
}

pub(super) fn randomkey(call: &mut Call) -> Outcome {
    // It walks past the keys of other databases.
    let own = call.store.count(call.session.keyspace)?.keys;
    call.workspace.work += 64 + call.store.stats().keys.checked_div(own).unwrap_or(0) as usize;
    match call.store.random_key(call.session.keyspace)? {
        Some(key) => call.reply.bulk(key),
        None => call.reply.null(),
    }
    Ok(())
}
