//! The calls that an enclave makes to its host, one at a time, on the stream named [`STREAM`].
//!
//! A frame is a little-endian 32-bit length, and at most [`MAX_FRAME`] bytes. The enclave sends a
//! [`Call`]: a word with its kind, and its fields in their order. The host sends one [`Answer`] in
//! the same way. Numbers are little-endian words. Text is UTF-8 and ends the frame.

use std::io::{self, Read, Write};
use std::net::SocketAddr;

use sealkv_store_core::{EvictionPolicy, MemoryLimit};

use crate::Violation;
use crate::wire::{self, Reader};

/// The stream's name.
pub const STREAM: &str = "control";

/// The version of all the boundary's formats. A host serves only an image of its own version.
pub const VERSION: u64 = 1;

/// The most bytes in a frame. A quote with its certificates takes about 5 KiB.
pub const MAX_FRAME: usize = 16 * 1024;

/// The bytes of an SGX `TARGETINFO`.
pub const TARGET_INFO_LEN: usize = 512;

/// The bytes of an SGX `REPORT`, with its key id and MAC.
pub const REPORT_LEN: usize = 432;

/// What an enclave asks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    /// 1: the first call, with the image's [`VERSION`]. The answer is [`Answer::Start`].
    Hello(u64),
    /// 2: this worker's [`mailbox`](crate::mailbox), as an [`Answer::Memory`].
    Mailbox(u64),
    /// 3: make an arena at least this long. The answer is [`Answer::Memory`]: where it is now, and
    /// its length, which is too short if the host has no more. Arenas are numbered from 0, and the
    /// first call about one makes it.
    Grow {
        /// Which arena.
        arena: u64,
        /// Its new length in bytes.
        len: u64,
    },
    /// 4: the host may take this part of an arena back, before it answers.
    Discard {
        /// Which arena.
        arena: u64,
        /// Where the part starts, in words.
        offset: u64,
        /// Its length in bytes.
        len: u64,
    },
    /// 5: the quoting enclave's `TARGETINFO`, as [`Answer::Bytes`].
    QuotingTarget,
    /// 6: a DCAP quote for this report, as [`Answer::Bytes`].
    Quote(Box<[u8; REPORT_LEN]>),
    /// 7: every worker is serving its mailbox.
    Ready,
    /// 8: the enclave will not start, or cannot go on, for this reason.
    Fail(String),
}

/// What the host answers. None of it is believed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// 64: there is nothing to say.
    Done,
    /// 65: the settings.
    Start(Start),
    /// 66: a range of host memory.
    Memory {
        /// Its first byte.
        address: u64,
        /// Its length in bytes.
        len: u64,
    },
    /// 67: what was asked for.
    Bytes(Vec<u8>),
    /// 68: why the host cannot do it.
    Refused(String),
}

/// How the host wants the server started, in any mode. An owner's policy overrides the limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Start {
    /// Whether SGX is emulated. A host that lies gets evidence that clients refuse, or none.
    pub emulated: bool,
    /// Whether to serve nothing but attestation until an owner arrives.
    pub await_init: bool,
    /// Whether a worker in an enclave should poll for a while before it sleeps.
    pub poll: bool,
    /// The number of workers.
    pub threads: usize,
    /// The engine's budget, in bytes.
    pub trusted_memory: usize,
    /// The connections' budget, in bytes.
    pub buffer_memory: usize,
    /// The most connections.
    pub max_connections: usize,
    /// The host's process id, for display.
    pub process_id: u32,
    /// Where the host listens, for display.
    pub address: SocketAddr,
    /// The cap on the arena: a word with the bytes (0 for none), and the policy's name.
    pub limit: MemoryLimit,
}

impl Start {
    /// The fields in their order.
    #[must_use]
    pub fn encode(&self) -> Vec<u8> {
        let switches = [self.emulated, self.await_init, self.poll].map(u64::from);
        let sizes = [self.threads, self.trusted_memory, self.buffer_memory, self.max_connections];
        [
            wire::words(&switches),
            wire::words(&sizes.map(|size| size as u64)),
            wire::words(&[self.process_id.into()]),
            wire::address(self.address),
            wire::words(&[self.limit.max_bytes.unwrap_or(0)]),
            self.limit.policy.name().into(),
        ]
        .concat()
    }

    /// Reads what [`Start::encode`] wrote.
    ///
    /// # Errors
    /// It is anything else.
    pub fn decode(bytes: &[u8]) -> Result<Self, Violation> {
        let mut reader = Reader(bytes);
        Ok(Self {
            emulated: reader.word()? != 0,
            await_init: reader.word()? != 0,
            poll: reader.word()? != 0,
            threads: reader.number()?,
            trusted_memory: reader.number()?,
            buffer_memory: reader.number()?,
            max_connections: reader.number()?,
            process_id: reader.number()?,
            address: reader.address()?,
            limit: MemoryLimit {
                max_bytes: Some(reader.word()?).filter(|&bytes| bytes != 0),
                policy: reader.text()?.parse::<EvictionPolicy>().map_err(|_| Violation::Message)?,
            },
        })
    }
}

impl Call {
    /// Sends its frame.
    ///
    /// # Errors
    /// The stream failed, or the frame would be too long.
    pub fn write(&self, stream: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Hello(version) => write_frame(stream, &[1, *version], &[]),
            Self::Mailbox(worker) => write_frame(stream, &[2, *worker], &[]),
            Self::Grow { arena, len } => write_frame(stream, &[3, *arena, *len], &[]),
            Self::Discard { arena, offset, len } => {
                write_frame(stream, &[4, *arena, *offset, *len], &[])
            }
            Self::QuotingTarget => write_frame(stream, &[5], &[]),
            Self::Quote(report) => write_frame(stream, &[6], &report[..]),
            Self::Ready => write_frame(stream, &[7], &[]),
            Self::Fail(reason) => write_frame(stream, &[8], reason.as_bytes()),
        }
    }

    /// Waits for the next call.
    ///
    /// # Errors
    /// The stream failed or ended, or the frame is not a call.
    pub fn read(stream: &mut dyn Read) -> io::Result<Self> {
        read_frame(stream, |reader| {
            Ok(match reader.word()? {
                1 => Self::Hello(reader.word()?),
                2 => Self::Mailbox(reader.word()?),
                3 => Self::Grow { arena: reader.word()?, len: reader.word()? },
                4 => Self::Discard {
                    arena: reader.word()?,
                    offset: reader.word()?,
                    len: reader.word()?,
                },
                5 => Self::QuotingTarget,
                6 => Self::Quote(Box::new(reader.array()?)),
                7 => Self::Ready,
                8 => Self::Fail(reader.text()?),
                _ => return Err(Violation::Message),
            })
        })
    }
}

impl Answer {
    /// Sends its frame.
    ///
    /// # Errors
    /// The stream failed, or the frame would be too long.
    pub fn write(&self, stream: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Done => write_frame(stream, &[64], &[]),
            Self::Start(start) => write_frame(stream, &[65], &start.encode()),
            Self::Memory { address, len } => write_frame(stream, &[66, *address, *len], &[]),
            Self::Bytes(bytes) => write_frame(stream, &[67], bytes),
            Self::Refused(reason) => write_frame(stream, &[68], reason.as_bytes()),
        }
    }

    /// Waits for the next answer.
    ///
    /// # Errors
    /// The stream failed or ended, or the frame is not an answer.
    pub fn read(stream: &mut dyn Read) -> io::Result<Self> {
        read_frame(stream, |reader| {
            Ok(match reader.word()? {
                64 => Self::Done,
                65 => Self::Start(Start::decode(reader.rest())?),
                66 => Self::Memory { address: reader.word()?, len: reader.word()? },
                67 => Self::Bytes(reader.rest().to_vec()),
                68 => Self::Refused(reader.text()?),
                _ => return Err(Violation::Message),
            })
        })
    }
}

fn write_frame(stream: &mut dyn Write, words: &[u64], rest: &[u8]) -> io::Result<()> {
    let len = size_of_val(words) + rest.len();
    if len > MAX_FRAME {
        return Err(io::Error::other(Violation::Length));
    }
    stream.write_all(&[&(len as u32).to_le_bytes()[..], &wire::words(words), rest].concat())
}

fn read_frame<T>(
    stream: &mut dyn Read,
    decode: impl FnOnce(&mut Reader<'_>) -> Result<T, Violation>,
) -> io::Result<T> {
    let mut len = [0; 4];
    stream.read_exact(&mut len)?;
    let len = u32::from_le_bytes(len) as usize;
    if len > MAX_FRAME {
        return Err(io::Error::other(Violation::Length));
    }
    let mut frame = vec![0; len];
    stream.read_exact(&mut frame)?;
    let mut reader = Reader(&frame);
    decode(&mut reader).and_then(|value| reader.finish(value)).map_err(io::Error::other)
}
