//! Reading a key that `DUMP` does not give, a page at a time. A write between two pages shows in part.

use anyhow::{Context, Result};
use sealkv_resp::Reply;

use super::link::{self, Command, Link, Refusal, UNEXPECTED, command};
use super::now;
use super::record::{Bytes, Decoded, Value, lost_ttls};
use super::stream::{Consumer, Entry, Group, Id, Pending, Stream};

const PAGE: usize = 1024;

pub fn read(link: &mut dyn Link, key: &Bytes) -> Result<Decoded> {
    let value = read_value(link, key)?;
    let mut expiring = 0;
    if let Some(Value::Hash(all)) = &value {
        for page in all.chunks(PAGE) {
            let mut command = command!["HPTTL", key, "FIELDS", page.len().to_string()];
            command.extend(page.iter().map(|(field, _)| field.0.clone()));
            match link.ask(command)? {
                Ok(times) => expiring += link::array(times)?.into_iter().filter_map(count).count(),
                // Its fields have no TTLs.
                Err(refusal) if refusal.0.starts_with("ERR unknown") => break,
                Err(refusal) => {
                    let losses = vec![format!("any TTLs of its hash's fields: {refusal}")];
                    return Ok(Decoded { value, losses });
                }
            }
        }
    }
    Ok(Decoded { value, losses: Vec::from_iter(lost_ttls(expiring)) })
}

/// `None` if the key is gone.
fn read_value(link: &mut dyn Link, key: &Bytes) -> Result<Option<Value>> {
    let kind = link::bytes(link.call(command!["TYPE", key])?)?;
    let mut pager = Pager { link, key, count: PAGE };
    Ok(Some(match &kind.0[..] {
        b"none" => return Ok(None),
        b"string" => match pager.link.call(command!["GET", key])? {
            Reply::Null => return Ok(None),
            value => Value::String(link::bytes(value)?),
        },
        b"list" => Value::List(pager.list()?),
        b"set" => Value::Set(pager.scan("SSCAN")?.into_iter().map(|[member]| member).collect()),
        b"hash" => Value::Hash(pager.scan("HSCAN")?.into_iter().map(Into::into).collect()),
        b"zset" => {
            let scored = |[member, score]: [Bytes; 2]| {
                Some((member, str::from_utf8(&score.0).ok()?.parse().ok()?))
            };
            Value::SortedSet(
                pager
                    .scan("ZSCAN")?
                    .into_iter()
                    .map(scored)
                    .collect::<Option<_>>()
                    .context(UNEXPECTED)?,
            )
        }
        b"stream" => Value::Stream(pager.stream()?),
        other => {
            return Err(Refusal(format!("ERR sealkv has no type {}", other.escape_ascii())).into());
        }
    }))
}

struct Pager<'p> {
    link: &'p mut dyn Link,
    key: &'p Bytes,
    /// The elements of a page. It shrinks if the server has no room for so many.
    count: usize,
}

fn id(reply: Reply) -> Result<Id> {
    Id::parse(&link::bytes(reply)?.0).context(UNEXPECTED)
}

fn count(reply: Reply) -> Option<u64> {
    link::integer(reply).ok()?.try_into().ok()
}

/// The time that was this many milliseconds ago.
fn ago(reply: Reply) -> Option<u64> {
    count(reply).map(|millis| now().saturating_sub(millis))
}

impl Pager<'_> {
    fn page(&mut self, command: impl Fn(usize) -> Command) -> Result<Reply> {
        loop {
            match self.link.ask(command(self.count))? {
                Err(refusal) if refusal.is_particular() && self.count > 1 => self.count /= 4,
                answer => return Ok(answer?),
            }
        }
    }

    fn list(&mut self) -> Result<Vec<Bytes>> {
        let (mut all, key) = (Vec::new(), self.key);
        loop {
            let first = all.len();
            all.extend(link::strings(self.page(|count| {
                command!["LRANGE", key, first.to_string(), (first + count - 1).to_string()]
            })?)?);
            if all.len() < first + self.count {
                return Ok(all);
            }
        }
    }

    /// Each name once, with the strings that follow it.
    fn scan<const N: usize>(&mut self, name: &str) -> Result<Vec<[Bytes; N]>> {
        let (mut all, key, mut cursor) = (Vec::<[Bytes; N]>::new(), self.key, Bytes(b"0".into()));
        loop {
            let [next, page] = link::tuple(
                self.page(|count| command![name, key, cursor, "COUNT", count.to_string()])?,
            )?;
            all.extend_from_slice(link::strings(page)?.as_chunks().0);
            cursor = link::bytes(next)?;
            if cursor.0 == b"0" {
                all.sort_by(|a, b| a[0].cmp(&b[0]));
                all.dedup_by(|a, b| a[0] == b[0]);
                return Ok(all);
            }
        }
    }

    /// The rows of a range of ids, each of which starts with its id.
    fn by_id<const N: usize>(
        &mut self,
        command: impl Fn(&[u8], String) -> Command,
    ) -> Result<Vec<[Reply; N]>> {
        let (mut all, mut start) = (Vec::new(), b"-".to_vec());
        loop {
            let page = link::array(self.page(|count| command(&start, count.to_string()))?)?;
            let is_last = page.len() < self.count;
            all.extend(page.into_iter().map(link::tuple).collect::<Result<Vec<[Reply; N]>>>()?);
            match all.last() {
                Some(last) if !is_last => {
                    start = [&b"("[..], &id(last[0].clone())?.text()].concat()
                }
                _ => return Ok(all),
            }
        }
    }

    fn stream(&mut self) -> Result<Stream> {
        let key = self.key;
        let entries =
            self.by_id(|start, count| command!["XRANGE", key, start, "+", "COUNT", count])?;
        let entry = |[first, fields]: [Reply; 2]| {
            Ok(Entry { id: id(first)?, fields: link::strings(fields)? })
        };
        let groups = link::array(self.link.call(command!["XINFO", "GROUPS", key])?)?;
        let groups = groups
            .into_iter()
            .map(|about| self.group(&link::array(about)?))
            .collect::<Result<_>>()?;
        let about = link::array(self.link.call(command!["XINFO", "STREAM", key])?)?;
        let mut stream = Stream {
            entries: entries.into_iter().map(entry).collect::<Result<_>>()?,
            last_id: id(link::field(&about, "last-generated-id"))?,
            max_deleted_id: id(link::field(&about, "max-deleted-entry-id")).unwrap_or_default(),
            entries_added: count(link::field(&about, "entries-added")).unwrap_or(0),
            groups,
        };
        stream.settle().map(|()| stream)
    }

    fn group(&mut self, about: &[Reply]) -> Result<Group> {
        let (key, name, mut consumers) =
            (self.key, link::bytes(link::field(about, "name"))?, Vec::new());
        let pending =
            self.by_id(|start, count| command!["XPENDING", key, name, start, "+", count])?;
        for about in link::array(self.link.call(command!["XINFO", "CONSUMERS", key, name])?)? {
            let about = link::array(about)?;
            let [name, idle, inactive] =
                ["name", "idle", "inactive"].map(|it| link::field(&about, it));
            let (name, seen_ms) = (link::bytes(name)?, ago(idle).context(UNEXPECTED)?);
            consumers.push(Consumer {
                name,
                seen_ms,
                active_ms: ago(inactive),
                pending: Vec::new(),
            });
        }
        consumers.sort_by(|a, b| a.name.cmp(&b.name));
        for [first, owner, idle, deliveries] in pending {
            let (owner, times) = (link::bytes(owner)?, ago(idle).zip(count(deliveries)));
            let (delivered_ms, deliveries) = times.context(UNEXPECTED)?;
            // A consumer that was deleted meanwhile took its entries along.
            if let Ok(at) = consumers.binary_search_by(|it| it.name.cmp(&owner)) {
                consumers[at].pending.push(Pending { id: id(first)?, delivered_ms, deliveries });
            }
        }
        let (last_id, entries_read) = (
            id(link::field(about, "last-delivered-id"))?,
            count(link::field(about, "entries-read")),
        );
        Ok(Group { name, last_id, entries_read, consumers })
    }
}
