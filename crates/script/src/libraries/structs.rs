//! `struct`: packs values as a C program on x86-64 lays them out.

use super::{Functions, give};
use crate::machine::{BYTES_PER_STEP, Index, Lua, Text};
use crate::numerals::truncate;
use crate::replies::c_string;

pub(super) const FUNCTIONS: Functions = &[("pack", pack), ("size", size), ("unpack", unpack)];

const MAX_INTEGER_SIZE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// So many bytes. With a size of 0, a whole string, or as many as the number before says.
    Bytes,
    /// A string and a zero.
    Terminated,
}

struct Field {
    kind: Kind,
    size: usize,
    /// Where it starts, once it is aligned.
    offset: usize,
}

/// Reads a format.
struct Fields<'f> {
    rest: &'f [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'f> Fields<'f> {
    fn new(format: &'f [u8]) -> Self {
        Self { rest: c_string(format), is_big_endian: false, alignment: 1 }
    }

    fn number(&mut self, lua: &Lua<'_>, default: usize) -> usize {
        let len = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        lua.run.charge(len);
        let add = |sum: i32, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        match self.rest.split_off(..len).unwrap_or_default().iter().try_fold(0, add) {
            _ if len == 0 => default,
            Some(number) => number as usize,
            None => lua.fail("integral size overflow"),
        }
    }

    /// The next field, which follows `offset` bytes.
    fn next(&mut self, lua: &Lua<'_>, offset: usize) -> Option<Field> {
        loop {
            lua.run.charge(4);
            let option = *self.rest.split_off_first()?;
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.number(lua, 4) {
                    size @ ..=MAX_INTEGER_SIZE => (integer, size),
                    size => lua.fail(format!("integral size {size} is larger than limit of 32")),
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Bytes, self.number(lua, 1)),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.configure(lua, option);
                    continue;
                }
            };
            let mask = if kind == Kind::Bytes { 0 } else { size.clamp(1, self.alignment) - 1 };
            return Some(Field {
                kind,
                size,
                offset: offset + ((mask + 1 - (offset & mask)) & mask),
            });
        }
    }

    fn configure(&mut self, lua: &Lua<'_>, option: u8) {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => match self.number(lua, 8) {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                alignment => lua.fail(format!("alignment {alignment} is not a power of 2")),
            },
            _ => {
                lua.refuse_argument(1, [b"invalid format option '", &[option, b'\''][..]].concat())
            }
        }
    }

    /// Turns bytes from little-endian order to the format's, or back.
    fn reorder(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.reverse();
        }
    }
}

fn pack(lua: &mut Lua<'_>) -> Index {
    let (format, mut out) = (lua.text_argument(1), Text::new(lua.run));
    let (mut fields, mut at) = (Fields::new(&format), 1);
    // So the first missing value is reported as nil.
    lua.push_nil();
    while let Some(Field { kind, size, offset }) = fields.next(lua, out.len()) {
        out.push_zeros(offset - out.len());
        at += Index::from(kind != Kind::Padding);
        let bits = match kind {
            Kind::Padding => 0,
            Kind::Float if size == 4 => (lua.number_argument(at) as f32).to_bits().into(),
            Kind::Float => lua.number_argument(at).to_bits(),
            Kind::Signed | Kind::Unsigned => match lua.number_argument(at) {
                number if number >= u64::MAX as f64 => 0,
                number @ 0.0.. => number as u64,
                number => truncate(number) as u64,
            },
            Kind::Bytes | Kind::Terminated => {
                let bytes = lua.bytes_argument(at);
                let bytes = if size == 0 { Some(bytes) } else { bytes.get(..size) };
                out.push(bytes.unwrap_or_else(|| lua.refuse_argument(at + 1, "string too short")));
                out.push_zeros((kind == Kind::Terminated).into());
                continue;
            }
        };
        let mut bytes = [0; MAX_INTEGER_SIZE];
        bytes[..8].copy_from_slice(&bits.to_le_bytes());
        fields.reorder(&mut bytes[..size]);
        out.push(&bytes[..size]);
    }
    lua.push_bytes(&*out);
    1
}

fn unpack(lua: &mut Lua<'_>) -> Index {
    let format = lua.text_argument(1);
    lua.bytes_argument(2);
    let mut position = match lua.optional_number(3).map_or(1, truncate) {
        0 => lua.refuse_argument(3, "offset must be 1 or greater"),
        start => usize::try_from(start).map_or(usize::MAX / 2, |start| start - 1),
    };
    let (mut fields, arguments) = (Fields::new(&format), lua.top());
    while let Some(Field { kind, mut size, offset }) = fields.next(lua, position) {
        if !lua.has_room(4) {
            lua.fail("stack overflow (too many results)");
        }
        let too_short = |lua: &Lua<'_>| -> ! { lua.refuse_argument(2, "data string too short") };
        if kind == Kind::Bytes && size == 0 && offset <= lua.bytes_argument(2).len() {
            let before = lua.number(-1).filter(|_| lua.top() > arguments);
            let before = before.unwrap_or_else(|| lua.fail("format 'c0' needs a previous size"));
            size = truncate(before) as usize;
            lua.pop(1);
        }
        let rest = lua.bytes_argument(2).get(offset..).unwrap_or_else(|| too_short(lua));
        let bytes = rest.get(..size).unwrap_or_else(|| too_short(lua));
        match kind {
            Kind::Padding => {}
            Kind::Bytes => lua.push_bytes(bytes),
            Kind::Terminated => {
                size = c_string(rest).len() + 1;
                lua.run.charge(size * 4 / BYTES_PER_STEP);
                if size > rest.len() {
                    lua.fail("unfinished string in data");
                }
                lua.push_bytes(&rest[..size - 1]);
            }
            _ => lua.push_number(read_number(&fields, kind, bytes)),
        }
        position = offset + size;
    }
    give(lua, position as f64 + 1.0);
    lua.top() - arguments
}

fn read_number(fields: &Fields<'_>, kind: Kind, bytes: &[u8]) -> f64 {
    let mut ordered = [0; MAX_INTEGER_SIZE];
    ordered[..bytes.len()].copy_from_slice(bytes);
    fields.reorder(&mut ordered[..bytes.len()]);
    let bits = u64::from_le_bytes(std::array::from_fn(|at| ordered[at]));
    let unused = 64 - 8 * bytes.len().clamp(1, 8);
    match kind {
        Kind::Float if bytes.len() == 4 => f32::from_bits(bits as u32).into(),
        Kind::Float => f64::from_bits(bits),
        Kind::Signed => ((bits << unused) as i64 >> unused) as f64,
        _ => bits as f64,
    }
}

fn size(lua: &mut Lua<'_>) -> Index {
    let format = lua.text_argument(1);
    let (mut fields, mut total) = (Fields::new(&format), 0);
    while let Some(Field { kind, size, offset }) = fields.next(lua, total) {
        match (kind, size) {
            (Kind::Terminated, _) => lua.refuse_argument(1, "option 's' has no fixed size"),
            (Kind::Bytes, 0) => lua.refuse_argument(1, "option 'c0' has no fixed size"),
            _ => total = offset + size,
        }
    }
    give(lua, total as f64)
}
