//! Redis's settings for its encodings. Applications and tools set them, so they are kept and shown,
//! but sealkv has no such encodings and they change no result.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use sealkv_resp::parse_integer;

#[derive(Clone, Copy)]
enum Unit {
    Count,
    Bytes,
    /// A 32-bit number from this one on.
    From(i32),
}

pub(crate) struct Knob {
    /// Its name, and any older one.
    pub names: &'static [&'static str],
    unit: Unit,
    value: AtomicI64,
}

pub(crate) struct Tunables(pub [Knob; 12]);

impl Default for Tunables {
    fn default() -> Self {
        let knob = |names, unit, value| Knob { names, unit, value: AtomicI64::new(value) };
        Self([
            knob(&["hash-max-listpack-entries", "hash-max-ziplist-entries"], Unit::Count, 512),
            knob(&["hash-max-listpack-value", "hash-max-ziplist-value"], Unit::Bytes, 64),
            knob(&["hll-sparse-max-bytes"], Unit::Bytes, 3000),
            knob(&["list-compress-depth"], Unit::From(0), 0),
            knob(&["list-max-listpack-size", "list-max-ziplist-size"], Unit::From(i32::MIN), -2),
            knob(&["set-max-intset-entries"], Unit::Count, 512),
            knob(&["set-max-listpack-entries"], Unit::Count, 128),
            knob(&["set-max-listpack-value"], Unit::Count, 64),
            knob(&["stream-node-max-bytes"], Unit::Bytes, 4096),
            knob(&["stream-node-max-entries"], Unit::Count, 100),
            knob(&["zset-max-listpack-entries", "zset-max-ziplist-entries"], Unit::Count, 128),
            knob(&["zset-max-listpack-value", "zset-max-ziplist-value"], Unit::Bytes, 64),
        ])
    }
}

impl Knob {
    pub fn get(&self) -> i64 {
        self.value.load(Relaxed)
    }

    pub fn set(&self, value: i64) {
        self.value.store(value, Relaxed);
    }

    /// The value that `text` stands for, or what is wrong with it.
    pub fn parse(&self, text: &[u8]) -> Result<i64, String> {
        let (least, most) = match self.unit {
            Unit::Bytes => {
                let size = str::from_utf8(text).ok().and_then(|text| crate::size::parse(text).ok());
                let size = size.and_then(|size| i64::try_from(size).ok());
                return Ok(size.ok_or("argument must be a memory value")?);
            }
            Unit::Count => (0, i64::MAX),
            Unit::From(least) => (least.into(), i32::MAX.into()),
        };
        match parse_integer(text) {
            Some(value) if (least..=most).contains(&value) => Ok(value),
            Some(_) => Err(format!("argument must be between {least} and {most} inclusive")),
            None => Err("argument couldn't be parsed into an integer".into()),
        }
    }
}
