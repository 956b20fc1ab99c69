//! The four encodings that pack a small collection into one string.

use sealkv_resp::{Decimal, parse_integer};

/// A packed element.
#[derive(Clone, Copy)]
pub struct Atom<'a>(Form<'a>);

#[derive(Clone, Copy)]
enum Form<'a> {
    Bytes(&'a [u8]),
    Integer(i64, Decimal),
}

impl Atom<'_> {
    fn of(number: i64) -> Self {
        Self(Form::Integer(number, number.into()))
    }

    /// Its bytes. Those of an integer are its decimal text.
    #[must_use]
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Form::Bytes(bytes) => bytes,
            Form::Integer(_, text) => text.as_bytes(),
        }
    }

    pub(crate) fn integer(&self) -> Option<i64> {
        match self.0 {
            Form::Bytes(bytes) => parse_integer(bytes),
            Form::Integer(number, _) => Some(number),
        }
    }
}

impl AsRef<[u8]> for Atom<'_> {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    Zipmap,
    Ziplist,
    Listpack,
    Intset,
}

const END: u8 = 0xff;

/// The elements of a packed string that has been checked to its end.
#[derive(Clone)]
pub(crate) struct Atoms<'a> {
    packing: Packing,
    rest: &'a [u8],
    /// The bytes of each of an intset's integers.
    width: usize,
    /// How many have been read.
    taken: usize,
    /// How many there are in all.
    pub total: usize,
}

impl<'a> Atoms<'a> {
    /// `None` unless all of `bytes` is well formed, and its elements are a multiple of `arity`.
    pub fn open(packing: Packing, bytes: &'a [u8], arity: usize) -> Option<Self> {
        let mut atoms = Self { packing, rest: bytes, width: 0, taken: 0, total: 0 };
        // A count that has outgrown its field is not declared.
        let declared = match packing {
            Packing::Zipmap => Some(2 * atoms.unsigned(1)?).filter(|&count| count < 2 * 254),
            Packing::Intset => {
                atoms.width = atoms.unsigned(4).filter(|width| [2, 4, 8].contains(width))?;
                Some(atoms.unsigned(4)?)
            }
            Packing::Ziplist | Packing::Listpack => {
                atoms.unsigned(4).filter(|&len| len == bytes.len())?;
                atoms.take_bytes(if packing == Packing::Ziplist { 4 } else { 0 })?;
                Some(atoms.unsigned(2)?).filter(|&count| count < 0xffff)
            }
        };
        if packing != Packing::Intset {
            atoms.rest = atoms.rest.strip_suffix(&[END])?;
        }
        let mut all = atoms.clone();
        while !all.rest.is_empty() {
            all.next()?;
        }
        atoms.total = all.taken;
        (declared.is_none_or(|count| count == all.taken) && all.taken.is_multiple_of(arity))
            .then_some(atoms)
    }

    pub fn next_integer(&mut self) -> Option<i64> {
        self.next()?.integer()
    }

    fn take_bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..len)
    }

    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn unsigned(&mut self, width: usize) -> Option<usize> {
        Some(self.take_bytes(width)?.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    fn signed(&mut self, width: usize) -> Option<Atom<'a>> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.take_bytes(width)?);
        Some(Atom::of(i64::from_le_bytes(bytes) >> (64 - 8 * width)))
    }

    fn string(&mut self, len: usize) -> Option<Atom<'a>> {
        Some(Atom(Form::Bytes(self.take_bytes(len)?)))
    }

    /// A zipmap's length, which is also how a ziplist says how long the previous element is.
    fn zip_length(&mut self) -> Option<usize> {
        match self.byte()? {
            END => None,
            254 => self.unsigned(4),
            short => Some(short.into()),
        }
    }

    fn next_of_zipmap(&mut self) -> Option<Atom<'a>> {
        let len = self.zip_length()?;
        let padding = if self.taken % 2 == 1 { self.unsigned(1)? } else { 0 };
        self.string(len).filter(|_| self.take_bytes(padding).is_some())
    }

    fn next_of_ziplist(&mut self) -> Option<Atom<'a>> {
        self.zip_length()?;
        let len = match self.byte()? {
            short @ ..0x40 => short.into(),
            high @ 0x40..0x80 => usize::from(high & 0x3f) << 8 | self.unsigned(1)?,
            0x80..0xc0 => u32::from_be_bytes(self.take_bytes(4)?.try_into().ok()?) as usize,
            0xc0 => return self.signed(2),
            0xd0 => return self.signed(4),
            0xe0 => return self.signed(8),
            0xf0 => return self.signed(3),
            0xfe => return self.signed(1),
            small @ 0xf1..0xfe => return Some(Atom::of((small - 0xf1).into())),
            _ => return None,
        };
        self.string(len)
    }

    fn next_of_listpack(&mut self) -> Option<Atom<'a>> {
        let before = self.rest.len();
        let atom = match self.byte()? {
            small @ ..0x80 => Atom::of(small.into()),
            short @ 0x80..0xc0 => self.string((short & 0x3f).into())?,
            high @ 0xc0..0xe0 => {
                Atom::of((i16::from_be_bytes([high, self.byte()?]) << 3 >> 3).into())
            }
            high @ 0xe0..0xf0 => {
                let len = usize::from(high & 0x0f) << 8 | self.unsigned(1)?;
                self.string(len)?
            }
            0xf0 => self.unsigned(4).and_then(|len| self.string(len))?,
            code @ 0xf1..=0xf3 => self.signed(usize::from(code - 0xf1) + 2)?,
            0xf4 => self.signed(8)?,
            _ => return None,
        };
        // Its length follows, seven bits a byte. For 2^14 - 1 and the like, older servers put a zero first.
        let digits = (before - self.rest.len()).ilog2() as usize / 7 + 1;
        self.take_bytes(digits + usize::from(self.rest.first() == Some(&0)))?;
        Some(atom)
    }
}

impl<'a> Iterator for Atoms<'a> {
    type Item = Atom<'a>;

    fn next(&mut self) -> Option<Atom<'a>> {
        let atom = match self.packing {
            Packing::Zipmap => self.next_of_zipmap(),
            Packing::Ziplist => self.next_of_ziplist(),
            Packing::Listpack => self.next_of_listpack(),
            Packing::Intset => self.signed(self.width),
        }?;
        self.taken += 1;
        Some(atom)
    }
}
