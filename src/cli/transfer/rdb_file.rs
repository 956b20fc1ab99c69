//! An RDB file as a source.

use std::io::Read;

use anyhow::Result;
use sealkv_rdb::file::{self, Reader};

use super::record::{Bytes, Decoded, Name, Record, Sink};

pub fn read(source: &mut dyn Read, len: u64, sink: Sink) -> Result<()> {
    let mut unlimited = |_| true;
    let mut reader = Reader::new(source, len, &mut unlimited)?;
    while let Some(record) = reader.record()? {
        match record {
            file::Record::Key { database, key, expiry, kind } => {
                let value = Decoded::gather(kind, |visit| reader.value(visit))?;
                value.give(Name { database, key: Bytes(key) }, expiry, sink)?;
            }
            file::Record::Library(source) => sink(Record::Library(Bytes(source)))?,
            file::Record::ModuleData(name) => {
                sink(Record::Loss(None, format!("the data of the module {name}")))?
            }
        }
    }
    Ok(())
}
