//! A whole RDB file, read or written a key at a time.

use std::io::{self, Read, Write};

use crate::input::{Input, Result};
use crate::value::{Dialect, Encoding, pass_module};
use crate::{CRC, Error, FUNCTION, Fault, Room, Type, VERSION, Visit, Writer};

/// Valkey's slot migration, or the data that a Redis module attaches to a key.
const ATTACHMENT: u8 = 243;
const SLOT_INFO: u8 = 244;
const DRAFT_FUNCTION: u8 = 246;
const MODULE_DATA: u8 = 247;
const IDLE_TIME: u8 = 248;
const FREQUENCY: u8 = 249;
const NOTE: u8 = 250;
const TABLE_SIZES: u8 = 251;
const EXPIRY_MILLIS: u8 = 252;
const EXPIRY_SECONDS: u8 = 253;
const DATABASE: u8 = 254;
const END: u8 = 255;

/// Whether a file that starts like this is meant as RDB.
#[must_use]
pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"REDIS") || start.starts_with(b"VALKEY")
}

/// What a file holds, besides notes on the server that wrote it.
pub enum Record {
    /// A key. Its value is next, for [`Reader::value`].
    Key {
        /// Its database.
        database: u64,
        /// Its bytes.
        key: Vec<u8>,
        /// When it expires, in Unix milliseconds.
        expiry: Option<u64>,
        /// The type of its value.
        kind: Type,
    },
    /// The source of a library of functions.
    Library(Vec<u8>),
    /// Data of the module with this name that belongs to no key. It has been passed over.
    ModuleData(String),
}

/// Reads a file. It is whole only once [`Reader::record`] has answered `None`.
pub struct Reader<'i> {
    input: Input<'i>,
    version: u16,
    dialect: Dialect,
    database: u64,
    unread: Option<Encoding>,
}

impl<'i> Reader<'i> {
    /// Starts on `source`, which has `len` bytes and should be buffered.
    ///
    /// # Errors
    /// It is not an RDB file of a known version.
    pub fn new(source: &'i mut dyn Read, len: u64, room: Room<'i>) -> Result<Self> {
        let mut input = Input::new(source, len, room);
        let header: [u8; 9] = input.array()?;
        let digits = header.strip_prefix(b"REDIS").or(header.strip_prefix(b"VALKEY"));
        let version = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        let version = version.ok_or_else(|| input.fault(Fault::NotRdb))?;
        let dialect = Dialect::of(version).map_err(|fault| input.fault(fault))?;
        Ok(Self { input, version, dialect, database: 0, unread: None })
    }

    /// How many bytes have been read.
    #[must_use]
    pub fn offset(&self) -> u64 {
        self.input.offset
    }

    /// The next record, behind any value that was not read. `None` after the checksum has matched.
    ///
    /// # Errors
    /// The file is damaged, or holds something that cannot be passed over.
    pub fn record(&mut self) -> Result<Option<Record>> {
        self.value(&mut |_| Ok::<(), Error>(()))?;
        let (input, mut expiry, mut bytes) = (&mut self.input, None, Vec::new());
        loop {
            let unsupported = match input.byte()? {
                END => return self.finish().map(|()| None),
                FUNCTION => return input.string(&mut bytes).map(|()| Some(Record::Library(bytes))),
                MODULE_DATA => return Ok(Some(Record::ModuleData(pass_module(input)?))),
                DRAFT_FUNCTION => "functions from a release candidate of Redis 7",
                ATTACHMENT if self.dialect == Dialect::Valkey => "an unfinished migration of slots",
                ATTACHMENT => "a module's data on a key",
                code @ (SLOT_INFO | IDLE_TIME..END) => {
                    match code {
                        DATABASE => self.database = input.length()?,
                        EXPIRY_SECONDS => {
                            expiry = Some(1000 * u64::from(u32::from_le_bytes(input.array()?)))
                        }
                        EXPIRY_MILLIS => expiry = Some(input.time()?.unwrap_or(0)),
                        NOTE => (0..2).try_for_each(|_| input.string(&mut bytes))?,
                        FREQUENCY => drop(input.byte()?),
                        IDLE_TIME => drop(input.length()?),
                        TABLE_SIZES => (0..2).try_for_each(|_| input.length().map(drop))?,
                        _ => (0..3).try_for_each(|_| input.length().map(drop))?,
                    }
                    continue;
                }
                code => {
                    let encoding =
                        Encoding::of(code, self.dialect).map_err(|it| input.fault(it))?;
                    input.string(&mut bytes)?;
                    self.unread = Some(encoding);
                    let (database, kind) = (self.database, encoding.kind);
                    return Ok(Some(Record::Key { database, key: bytes, expiry, kind }));
                }
            };
            return Err(input.fault(Fault::Unsupported(unsupported)));
        }
    }

    /// Gives the pieces of the last key's value to `visit`, once.
    ///
    /// # Errors
    /// Those of `visit`, or the value is damaged. The reader cannot go on.
    pub fn value<E: From<Error>>(&mut self, visit: Visit<E>) -> Result<(), E> {
        self.unread.take().map_or(Ok(()), |encoding| encoding.read(&mut self.input, visit))
    }

    fn finish(&mut self) -> Result<()> {
        let checksum = self.input.checksum();
        // A server with `rdbchecksum no` writes zero.
        if self.version >= 5 && ![0, checksum].contains(&u64::from_le_bytes(self.input.array()?)) {
            return Err(self.input.fault(Fault::Checksum));
        }
        self.input.end("more follows its end, as the commands of an append-only file do")
    }
}

/// Writes a file.
pub struct Builder<W> {
    out: W,
    digest: crc::Digest<'static, u64, crc::Table<16>>,
    database: Option<u64>,
    pending: Writer<Vec<u8>>,
}

impl<W: Write> Builder<W> {
    /// Starts a file.
    pub fn new(out: W) -> Self {
        let pending = Writer(format!("REDIS{VERSION:04}").into_bytes());
        Self { out, digest: CRC.digest(), database: None, pending }
    }

    /// Adds a key, whose `value` writes what follows the code of `kind`.
    ///
    /// # Errors
    /// Those of the output, as for every call.
    pub fn key(
        &mut self,
        database: u64,
        key: &[u8],
        expiry: Option<u64>,
        kind: Type,
        value: impl FnOnce(&mut Writer<Vec<u8>>),
    ) -> io::Result<()> {
        if self.database.replace(database) != Some(database) {
            self.pending.0.push(DATABASE);
            self.pending.length(database);
        }
        if let Some(expiry) = expiry {
            self.pending.0.push(EXPIRY_MILLIS);
            self.pending.0.extend(expiry.to_le_bytes());
        }
        self.pending.0.push(kind.code());
        self.pending.string(key);
        value(&mut self.pending);
        self.flush()
    }

    /// Adds a library of functions.
    pub fn library(&mut self, source: &[u8]) -> io::Result<()> {
        self.pending.library(source);
        self.flush()
    }

    /// Ends the file, and returns the output.
    pub fn finish(mut self) -> io::Result<W> {
        self.pending.0.push(END);
        self.flush()?;
        self.out.write_all(&self.digest.finalize().to_le_bytes())?;
        Ok(self.out)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.digest.update(&self.pending.0);
        self.out.write_all(&self.pending.0)?;
        self.pending.0.clear();
        Ok(())
    }
}
