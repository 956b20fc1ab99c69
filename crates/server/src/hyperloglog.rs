//! HyperLogLog sketches, in the format that Redis gives them as strings, with its hash and Otmar
//! Ertl's estimator. `docs/collections.md` describes the bytes. Any client can write any string, so
//! nothing here trusts them.

use std::iter;

pub(crate) const REGISTERS: usize = 1 << INDEX_BITS;
pub(crate) const HEADER_LEN: usize = 16;
pub(crate) const DENSE_LEN: usize = HEADER_LEN + REGISTERS * 6 / 8;

/// No valid sketch is longer.
pub(crate) const MAX_LEN: usize = HEADER_LEN + 2 * REGISTERS;

const INDEX_BITS: u32 = 14;
const RANK_BITS: usize = 64 - INDEX_BITS as usize;
const MAGIC: &[u8; 4] = b"HYLL";

/// Valkey's default for `hll-sparse-max-bytes`.
const MAX_SPARSE_LEN: usize = 3000;
const MAX_SPARSE_RANK: u8 = 32;

/// For each index, the highest rank among the elements that have it.
pub(crate) type Registers = [u8; REGISTERS];

/// The runs of a sparse sketch do not add up to its registers.
pub(crate) struct Corrupt;

#[derive(Clone, Copy)]
pub(crate) struct Header(pub [u8; HEADER_LEN]);

impl Header {
    pub const NEW: Self = Self(*b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\0");

    /// `None` if the string is no sketch.
    pub fn of(sketch: &[u8]) -> Option<Self> {
        let header = Self(*sketch.first_chunk()?);
        let fits = if header.is_dense() { sketch.len() == DENSE_LEN } else { header.0[4] == 1 };
        (fits && sketch.starts_with(MAGIC)).then_some(header)
    }

    pub fn is_dense(self) -> bool {
        self.0[4] == 0
    }

    pub fn cached_count(self) -> Option<i64> {
        Some(i64::from_le_bytes(*self.0.last_chunk()?)).filter(|&count| count >= 0)
    }

    /// With the cached count marked as out of date.
    pub fn stale(mut self) -> Self {
        self.0[HEADER_LEN - 1] |= 0x80;
        self
    }
}

/// Austin Appleby's MurmurHash64A, with Redis's seed.
fn hash(element: &[u8]) -> u64 {
    const M: u64 = 0xc6a4_a793_5bd1_e995;
    let mix = |word: u64| word ^ word >> 47;
    let (words, tail) = element.as_chunks();
    let mut hash =
        words.iter().fold(0xadc8_3b19 ^ M.wrapping_mul(element.len() as u64), |hash, word| {
            (hash ^ mix(u64::from_le_bytes(*word).wrapping_mul(M)).wrapping_mul(M)).wrapping_mul(M)
        });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
            .wrapping_mul(M);
    }
    mix(mix(hash).wrapping_mul(M))
}

/// An element's index and rank.
pub(crate) fn place(element: &[u8]) -> (usize, u8) {
    let hash = hash(element);
    (hash as usize % REGISTERS, (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() as u8 + 1)
}

fn unpack([a, b, c]: [u8; 3]) -> [u8; 4] {
    [0, 6, 12, 18].map(|shift| (u32::from_le_bytes([a, b, c, 0]) >> shift) as u8 & 63)
}

fn pack(ranks: [u8; 4]) -> [u8; 3] {
    let [a, b, c, _] =
        ranks.iter().rfold(0, |bits, &rank| bits << 6 | u32::from(rank)).to_le_bytes();
    [a, b, c]
}

/// Raises a register of a dense sketch to `rank`. Returns where three bytes changed, if any did.
pub(crate) fn raise_dense(sketch: &mut [u8], (index, rank): (usize, u8)) -> Option<usize> {
    let at = HEADER_LEN + index / 4 * 3;
    let packed = sketch.get_mut(at..)?.first_chunk_mut()?;
    let mut ranks = unpack(*packed);
    (ranks[index % 4] < rank).then(|| {
        ranks[index % 4] = rank;
        *packed = pack(ranks);
        at
    })
}

/// Raises `registers` to those of a sketch that has a valid header.
pub(crate) fn merge(registers: &mut Registers, sketch: &[u8]) -> Result<(), Corrupt> {
    let (header, mut body) = (Header::of(sketch).ok_or(Corrupt)?, &sketch[HEADER_LEN..]);
    if header.is_dense() {
        for (four, packed) in registers.as_chunks_mut::<4>().0.iter_mut().zip(body.as_chunks().0) {
            four.iter_mut().zip(unpack(*packed)).for_each(|(own, rank)| *own = rank.max(*own));
        }
        return Ok(());
    }
    let mut rest = &mut registers[..];
    while let Some(&code) = body.split_off_first() {
        let (rank, less_one) = match code {
            ..0x40 => (0, usize::from(code)),
            0x40..0x80 => {
                let low = *body.split_off_first().ok_or(Corrupt)?;
                (0, u16::from_be_bytes([code & 0x3f, low]).into())
            }
            0x80.. => ((code >> 2 & 0x1f) + 1, usize::from(code & 3)),
        };
        let run = rest.split_off_mut(..=less_one).ok_or(Corrupt)?;
        run.iter_mut().for_each(|own| *own = rank.max(*own));
    }
    if rest.is_empty() { Ok(()) } else { Err(Corrupt) }
}

/// A sketch of `registers`, in at most [`DENSE_LEN`] bytes. It is sparse if it may be and is small.
pub(crate) fn encode(mut header: Header, registers: &Registers, may_be_sparse: bool) -> Vec<u8> {
    let mut sketch = Vec::with_capacity(DENSE_LEN);
    sketch.extend(header.0);
    if !may_be_sparse || append_sparse(&mut sketch, registers).is_none() {
        header.0[4] = 0;
        sketch.clear();
        sketch.extend(header.0);
        sketch.extend(registers.as_chunks().0.iter().flat_map(|ranks| pack(*ranks)));
    }
    sketch
}

fn append_sparse(sketch: &mut Vec<u8>, registers: &Registers) -> Option<()> {
    for run in registers.chunk_by(|a, b| a == b) {
        match (run[0], run.len() - 1) {
            (0, less_one @ ..0x40) => sketch.push(less_one as u8),
            (0, less_one) => sketch.extend((0x4000 | less_one as u16).to_be_bytes()),
            (rank @ ..=MAX_SPARSE_RANK, _) => {
                sketch.extend(
                    run.chunks(4).map(|run| 0x80 | (rank - 1) << 2 | (run.len() - 1) as u8),
                );
            }
            _ => return None,
        }
        if sketch.len() > MAX_SPARSE_LEN {
            return None;
        }
    }
    Some(())
}

/// Adds terms to `sum` until they no longer change it.
fn converge(mut sum: f64, terms: impl Iterator<Item = f64>) -> f64 {
    for term in terms {
        if sum + term == sum {
            break;
        }
        sum += term;
    }
    sum
}

/// Ertl's correction for the share of registers that are zero.
fn sigma(share: f64) -> f64 {
    let steps = iter::successors(Some((share * share, 1.0)), |(x, y)| Some((x * x, y + y)));
    if share == 1.0 { f64::INFINITY } else { converge(share, steps.map(|(x, y)| x * y)) }
}

/// Ertl's correction for the share of registers that are not at the highest rank.
fn tau(share: f64) -> f64 {
    let steps = iter::successors(Some((share.sqrt(), 0.5)), |(x, y)| Some((x.sqrt(), y * 0.5)));
    let terms = steps.map(|(x, y)| -(1.0 - x) * (1.0 - x) * y);
    if share == 0.0 { 0.0 } else { converge(1.0 - share, terms) / 3.0 }
}

pub(crate) fn estimate(registers: &Registers) -> i64 {
    let (mut histogram, m) = ([0u32; 64], REGISTERS as f64);
    registers.iter().for_each(|&rank| histogram[usize::from(rank % 64)] += 1);
    let histogram = histogram.map(f64::from);
    let highest = m * tau((m - histogram[RANK_BITS + 1]) / m);
    let sum = histogram[1..=RANK_BITS].iter().rfold(highest, |sum, count| (sum + count) * 0.5);
    let alpha = std::f64::consts::LOG2_E / 2.0;
    libm::round(alpha * m * m / (sum + m * sigma(histogram[0] / m))) as i64
}
