//! JSON Lines, with one key on each line. `docs/migration.md` gives the format.
//!
//! serde's messages quote what they refuse, so none of them is passed on.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::marker::PhantomData;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

use super::now;
use super::record::{Bytes, Name, Record, Sink, Value};
use super::stream::Stream;

const VERSION: u64 = 1;
const FIELDS: [&str; 8] =
    ["key", "value", "type", "db", "expires_at_ms", "ttl", "ttl_ms", "version"];
const TEXT: &str = r#"a string, a number or {"base64": "..."}"#;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Binary {
    base64: String,
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => text.serialize(serializer),
            Err(_) => Binary { base64: BASE64_STANDARD.encode(&self.0) }.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Bytes {
    /// A number stands for its digits, just as they are written.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let bytes = match text.as_bytes() {
            [b'-' | b'0'..=b'9', ..] => Some(text.into()),
            [b'{', ..] => serde_json::from_str(text)
                .ok()
                .and_then(|it: Binary| BASE64_STANDARD.decode(it.base64).ok()),
            _ => serde_json::from_str(text).ok().map(String::into_bytes),
        };
        bytes.map(Self).ok_or(de::Error::custom(TEXT))
    }
}

/// Names with values, in order: an object, or an array of pairs if a name is not text.
struct Pairs<T>(T);

impl<V: Serialize> Serialize for Pairs<&[(Bytes, V)]> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.iter().all(|(name, _)| str::from_utf8(&name.0).is_ok()) {
            serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Pairs<Vec<(Bytes, V)>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Pairs(PhantomData)).map(Pairs)
    }
}

impl<'de, V: Deserialize<'de>> de::Visitor<'de> for Pairs<PhantomData<V>> {
    type Value = Vec<(Bytes, V)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("pairs")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut all: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| all.next_element().transpose()).collect()
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut all: A) -> Result<Self::Value, A::Error> {
        let entries = std::iter::from_fn(|| all.next_entry::<String, V>().transpose());
        entries.map(|entry| entry.map(|(name, value)| (Bytes(name.into()), value))).collect()
    }
}

/// JSON has no infinite numbers.
struct Score(f64);

impl Serialize for Score {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() {
            self.0.serialize(serializer)
        } else {
            serializer.collect_str(&self.0)
        }
    }
}

/// Writes a key or a library.
pub fn write(out: &mut impl Write, record: Record) -> io::Result<()> {
    fn field(out: &mut impl Write, before: &str, value: &impl Serialize) -> io::Result<()> {
        out.write_all(before.as_bytes())?;
        Ok(serde_json::to_writer(out, value)?)
    }
    match record {
        Record::Loss(..) => return Ok(()),
        Record::Library(source) => field(out, r#"{"type":"function","value":"#, &source)?,
        Record::Key(name, expiry, value) => {
            field(out, r#"{"db":"#, &name.database)?;
            field(out, r#","key":"#, &name.key)?;
            expiry.map(|expiry| field(out, r#","expires_at_ms":"#, &expiry)).transpose()?;
            match value {
                Value::String(bytes) => field(out, r#","type":"string","value":"#, &bytes),
                Value::List(all) => field(out, r#","type":"list","value":"#, &all),
                Value::Set(all) => field(out, r#","type":"set","value":"#, &all),
                Value::Hash(all) => field(out, r#","type":"hash","value":"#, &Pairs(&all[..])),
                Value::Stream(stream) => field(out, r#","type":"stream","value":"#, &stream),
                Value::SortedSet(all) => {
                    let all: Vec<_> =
                        all.into_iter().map(|(name, score)| (name, Score(score))).collect();
                    field(out, r#","type":"zset","value":"#, &Pairs(&all[..]))
                }
            }?;
        }
    }
    writeln!(out, r#","version":{VERSION}}}"#)
}

pub fn read(source: &mut dyn Read, sink: Sink) -> Result<()> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let mut offset = 0;
    for (number, line) in (1_u64..).zip(BufReader::new(text).split(b'\n')) {
        let line = line?;
        // Files that were joined keep their byte order marks.
        let trimmed = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii_end();
        if !trimmed.is_empty() {
            sink(
                parse_line(trimmed)
                    .with_context(|| format!("line {number}, at offset {offset}"))?,
            )?;
        }
        offset += line.len() + 1;
    }
    Ok(())
}

/// The fields of one line.
struct Line<'l>(Vec<(Bytes, &'l RawValue)>);

impl<'l> Line<'l> {
    /// A field that is null is not there.
    fn raw(&self, name: &str) -> Option<&'l str> {
        let field = self.0.iter().find(|(it, _)| it.0.eq_ignore_ascii_case(name.as_bytes()));
        field.map(|(_, value)| value.get()).filter(|value| *value != "null")
    }

    fn get<T: Deserialize<'l>>(&self, name: &str, wanted: &str) -> Result<T> {
        let raw = self.raw(name).with_context(|| format!("\"{name}\" is missing"))?;
        serde_json::from_str(raw).map_err(|_| anyhow!("\"{name}\" must be {wanted}"))
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        // Tools for tables write whole numbers with a point.
        let text = self.raw(name).map(|raw| raw.trim_matches('"'));
        let number = text.map(|text| text.strip_suffix(".0").unwrap_or(text).parse());
        number
            .transpose()
            .map_err(|_| anyhow!("\"{name}\" must be a whole number within its range"))
    }

    fn check_names(&self) -> Result<()> {
        for (index, (Bytes(name), _)) in self.0.iter().enumerate() {
            let is_it = |other: &[u8]| other.eq_ignore_ascii_case(name);
            let (name, is_known) =
                (name.escape_ascii(), FIELDS.iter().any(|it| is_it(it.as_bytes())));
            ensure!(is_known, "the field \"{name}\" is none of {}", FIELDS.join(", "));
            ensure!(
                !self.0[..index].iter().any(|(it, _)| is_it(&it.0)),
                "\"{name}\" is given twice"
            );
        }
        Ok(())
    }

    /// As in Redis's replies, a TTL of -1 is none.
    fn expiry(&self) -> Result<Option<u64>> {
        let mut given = Vec::new();
        for (name, base, unit) in
            [("expires_at_ms", 0, 1), ("ttl", now(), 1000), ("ttl_ms", now(), 1)]
        {
            let Some(count) = self.number::<i64>(name)?.filter(|&count| count != -1) else {
                continue;
            };
            ensure!(count > 0, "\"{name}\" must be above 0, or -1 for a key that stays");
            let time = count.checked_mul(unit).and_then(|it| it.checked_add_unsigned(base));
            given.push(time.with_context(|| format!("\"{name}\" is too far ahead"))? as u64);
        }
        ensure!(given.len() < 2, "give just one of \"expires_at_ms\", \"ttl\" and \"ttl_ms\"");
        Ok(given.pop())
    }

    fn value(&self, kind: &str) -> Result<Value> {
        let (elements, pairs) = (
            format!("an array, each element {TEXT}"),
            format!("an object or an array of pairs, each value {TEXT}"),
        );
        Ok(match kind {
            "string" => Value::String(self.get("value", TEXT)?),
            "list" => Value::List(self.get("value", &elements)?),
            "set" => Value::Set(self.get("value", &elements)?),
            "hash" => Value::Hash(self.get::<Pairs<_>>("value", &pairs)?.0),
            "zset" => {
                let Pairs(all) = self.get::<Pairs<Vec<(_, Bytes)>>>(
                    "value",
                    "an object of members and their scores",
                )?;
                let score = |text: Bytes| {
                    str::from_utf8(&text.0).ok()?.parse().ok().filter(|it: &f64| !it.is_nan())
                };
                let all = all.into_iter().map(|(member, text)| Some((member, score(text)?)));
                Value::SortedSet(all.collect::<Option<_>>().context("a score is not a number")?)
            }
            "stream" => {
                let mut stream: Stream =
                    self.get("value", "a stream, as `sealkv export` writes one")?;
                stream.settle()?;
                Value::Stream(stream)
            }
            _ => bail!("\"type\" must be string, list, set, zset, hash, stream or function"),
        })
    }
}

fn parse_line(text: &[u8]) -> Result<Record> {
    match text.trim_ascii_start() {
        [b'{', ..] => {}
        [b'[', ..] => {
            bail!("it is a JSON array, not one object on each line; `jq -c '.[]'` converts it")
        }
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            bail!("it is compressed; unpack it first")
        }
        _ => bail!("it is neither a JSON object nor the start of an RDB file"),
    }
    let text = str::from_utf8(text).map_err(|it| {
        anyhow!("column {} is not UTF-8; save the file as UTF-8", it.valid_up_to() + 1)
    })?;
    let Pairs(fields) = serde_json::from_str(text).map_err(|error| match error.is_eof() {
        true => anyhow!("its object does not end on this line; `jq -c .` puts each on one"),
        false => anyhow!("it is not JSON from column {} on", error.column()),
    })?;
    let line = Line(fields);
    let version = line.number("version")?.unwrap_or(VERSION);
    ensure!(version == VERSION, "it is of version {version}, which a newer sealkv wrote");
    let kind = match line.raw("value").unwrap_or_default().as_bytes() {
        _ if line.raw("type").is_some() => {
            line.get::<String>("type", "a string")?.to_ascii_lowercase()
        }
        [b'[', ..] => "list".into(),
        [b'{', ..] if line.get::<Binary>("value", "").is_err() => "hash".into(),
        _ => "string".into(),
    };
    if kind == "function" {
        line.check_names()?;
        return Ok(Record::Library(line.get("value", "the library's source")?));
    }
    let name = Name { key: line.get("key", TEXT)?, database: line.number("db")?.unwrap_or(0) };
    line.check_names()?;
    Ok(Record::Key(name, line.expiry()?, line.value(&kind)?))
}
