//! Reading a value in any of its encodings.

use crate::input::{Input, Result};
use crate::packed::{Atoms, Packing};
use crate::{Error, Fault, Piece, Type, Visit, stream};

/// Redis and Valkey give the codes above 21 different meanings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    pub fn of(version: u16) -> Result<Self, Fault> {
        match version {
            // A type that is newer than this reader is refused when it is met.
            1..=15 => Ok(Self::Redis),
            80..=81 => Ok(Self::Valkey),
            _ => Err(Fault::Version(version)),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    pub kind: Type,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// As [`crate::Writer`] writes it.
    Plain,
    Packed(Packing),
    /// A list of packed strings.
    Nodes(Packing),
    TextScores,
    /// Each field comes behind its expiry, which may count from a time at the start.
    ExpiryFirst {
        has_base: bool,
    },
    ExpiryLast,
    /// A listpack of each field, its value and its expiry.
    Triples {
        has_base: bool,
    },
    Stream {
        generation: u8,
    },
}

impl Encoding {
    pub fn of(code: u8, dialect: Dialect) -> Result<Self, Fault> {
        use {Layout::*, Packing::*};
        let (kind, layout) = match (code, dialect) {
            (0, _) => (Type::String, Plain),
            (1, _) => (Type::List, Plain),
            (2, _) => (Type::Set, Plain),
            (3, _) => (Type::SortedSet, TextScores),
            (4, _) => (Type::Hash, Plain),
            (5, _) => (Type::SortedSet, Plain),
            (6, _) => return Err(Fault::Unsupported("a module's value from before Redis 4")),
            (7, _) => (Type::Module, Plain),
            (9, _) => (Type::Hash, Packed(Zipmap)),
            (10, _) => (Type::List, Packed(Ziplist)),
            (11, _) => (Type::Set, Packed(Intset)),
            (12, _) => (Type::SortedSet, Packed(Ziplist)),
            (13, _) => (Type::Hash, Packed(Ziplist)),
            (14, _) => (Type::List, Nodes(Ziplist)),
            (15, _) => (Type::Stream, Stream { generation: 1 }),
            (16, _) => (Type::Hash, Packed(Listpack)),
            (17, _) => (Type::SortedSet, Packed(Listpack)),
            (18, _) => (Type::List, Nodes(Listpack)),
            (19, _) => (Type::Stream, Stream { generation: 2 }),
            (20, _) => (Type::Set, Packed(Listpack)),
            (21, _) => (Type::Stream, Stream { generation: 3 }),
            (22, Dialect::Valkey) => (Type::Hash, ExpiryLast),
            (22 | 24, Dialect::Redis) => (Type::Hash, ExpiryFirst { has_base: code == 24 }),
            (23 | 25, Dialect::Redis) => (Type::Hash, Triples { has_base: code == 25 }),
            (26 | 27, Dialect::Redis) => (Type::Stream, Stream { generation: code - 22 }),
            _ => return Err(Fault::UnknownType(code)),
        };
        Ok(Self { kind, layout })
    }

    pub fn read<E: From<Error>>(self, input: &mut Input, visit: Visit<E>) -> Result<(), E> {
        let mut bytes = Vec::new();
        match (self.kind, self.layout) {
            (Type::String, _) => {
                input.string(&mut bytes)?;
                visit(Piece::String(&bytes))
            }
            (Type::Module, _) => {
                visit(Piece::Foreign(&format!("the module type {}", pass_module(input)?)))
            }
            (_, Layout::Stream { generation }) => stream::read(input, generation, visit),
            (_, Layout::Packed(packing)) => self.read_packed(input, packing, &mut bytes, visit),
            (_, Layout::Triples { has_base }) => {
                has_base.then(|| input.time()).transpose()?;
                self.read_packed(input, Packing::Listpack, &mut bytes, visit)
            }
            (_, Layout::Nodes(packing)) => (0..input.length()?).try_for_each(|_| {
                match if packing == Packing::Listpack { input.length()? } else { 2 } {
                    1 => input.string(&mut bytes).map(|()| visit(Piece::Element(&bytes)))?,
                    2 => self.read_packed(input, packing, &mut bytes, visit),
                    _ => Err(input.damaged("a list's node has no known form").into()),
                }
            }),
            _ => self.read_loose(input, visit),
        }
    }

    fn read_loose<E: From<Error>>(self, input: &mut Input, visit: Visit<E>) -> Result<(), E> {
        let (mut name, mut value) = (Vec::new(), Vec::new());
        let has_base = self.layout == Layout::ExpiryFirst { has_base: true };
        let base = if has_base { input.time()?.unwrap_or(0) } else { 1 };
        for _ in 0..input.length()? {
            let mut expiry = None;
            if let Layout::ExpiryFirst { .. } = self.layout {
                expiry = input.length()?.checked_sub(1).map(|after| base.saturating_add(after));
            }
            input.string(&mut name)?;
            visit(match self.kind {
                Type::SortedSet => Piece::Scored(&name, self.read_score(input, &mut value)?),
                Type::Hash => {
                    input.string(&mut value)?;
                    let is_last = self.layout == Layout::ExpiryLast;
                    Piece::Field(&name, &value, if is_last { input.time()? } else { expiry })
                }
                _ => Piece::Element(&name),
            })?;
        }
        Ok(())
    }

    fn read_score(self, input: &mut Input, text: &mut Vec<u8>) -> Result<f64> {
        let score = match self.layout {
            Layout::Plain => Some(f64::from_le_bytes(input.array()?)).filter(|it| !it.is_nan()),
            _ => match input.byte()? {
                253 => None,
                254 => Some(f64::INFINITY),
                255 => Some(f64::NEG_INFINITY),
                len => input.bytes(len.into(), text).map(|()| parse_score(text))?,
            },
        };
        score.ok_or_else(|| input.damaged(NO_SCORE))
    }

    fn read_packed<E: From<Error>>(
        self,
        input: &mut Input,
        packing: Packing,
        bytes: &mut Vec<u8>,
        visit: Visit<E>,
    ) -> Result<(), E> {
        let arity = match (self.kind, self.layout) {
            (_, Layout::Triples { .. }) => 3,
            (Type::Hash | Type::SortedSet, _) => 2,
            _ => 1,
        };
        input.string(bytes)?;
        let broken = || input.damaged("a packed collection is not well formed");
        let mut atoms = Atoms::open(packing, bytes, arity).ok_or_else(broken)?;
        while let Some(name) = atoms.next() {
            if arity == 1 {
                visit(Piece::Element(name.bytes()))?;
                continue;
            }
            let second = atoms.next().ok_or_else(broken)?;
            let expiry = if arity == 3 { atoms.next_integer().ok_or_else(broken)? } else { 0 };
            visit(if self.kind == Type::Hash {
                Piece::Field(name.bytes(), second.bytes(), (expiry > 0).then_some(expiry as u64))
            } else {
                let score = parse_score(second.bytes()).ok_or_else(|| input.damaged(NO_SCORE))?;
                Piece::Scored(name.bytes(), score)
            })?;
        }
        Ok(())
    }
}

const NO_SCORE: &str = "a score is not a number";

fn parse_score(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok().filter(|score: &f64| !score.is_nan())
}

/// Passes over what a module wrote, and returns the name of its type.
pub(crate) fn pass_module(input: &mut Input) -> Result<String> {
    const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let (id, mut bytes) = (input.length()?, Vec::new());
    loop {
        match input.length()? {
            0 => break,
            1 | 2 => drop(input.length()?),
            3 => drop(input.array::<4>()?),
            4 => drop(input.array::<8>()?),
            5 => input.string(&mut bytes)?,
            _ => return Err(input.damaged("a module's data has no known form")),
        }
    }
    Ok((0..9).map(|at| char::from(LETTERS[(id >> (58 - 6 * at)) as usize % 64])).collect())
}
