//! `LCS`, by the bit-parallel method of Crochemore, Iliopoulos, Pinzon and Reid: its table has one bit
//! for each pair of bytes, and is filled 64 at a time.

use std::iter;

use sealkv_store_core::Kind;

use super::call::{BYTES_PER_WORK, Lookup, is, read_whole};
use super::collection::write_counted;
use super::{Call, Failure, Outcome};
use crate::budget::Lease;
use crate::buffer::Buffer;

/// The most that Valkey takes by default.
const MAX_PAIRS: usize = 1 << 27;

/// For each start of `a`, the places in `b` at which the common subsequence does not get longer.
struct Table<'t> {
    a: &'t [u8],
    b: &'t [u8],
    rows: Vec<u64>,
}

/// Bytes that are adjacent in both strings.
#[derive(Clone, Copy)]
struct Match {
    starts: [usize; 2],
    len: usize,
}

impl<'t> Table<'t> {
    /// The most bytes that [`Table::new`] allocates.
    fn size(a: &[u8], b: &[u8]) -> usize {
        (a.len() + 1 + a.len().min(256)) * b.len().div_ceil(64) * size_of::<u64>()
    }

    fn new(a: &'t [u8], b: &'t [u8]) -> Self {
        // For each distinct byte of `a`, the places where `b` has it.
        let (words, mut slots, mut distinct) = (b.len().div_ceil(64), [None; 256], 0);
        for &byte in a {
            slots[usize::from(byte)].get_or_insert_with(|| {
                distinct += 1;
                (distinct - 1) * words
            });
        }
        let mut places = vec![0u64; distinct * words];
        for (index, &byte) in b.iter().enumerate() {
            if let Some(slot) = slots[usize::from(byte)] {
                places[slot + index / 64] |= 1 << (index % 64);
            }
        }
        let mut rows = Vec::with_capacity((a.len() + 1) * words);
        rows.resize(words, u64::MAX);
        for slot in a.iter().filter_map(|&byte| slots[usize::from(byte)]) {
            let mut carry = false;
            for equal in &places[slot..][..words] {
                let (above, sum): (u64, _);
                above = rows[rows.len() - words];
                (sum, carry) = above.carrying_add(above & equal, carry);
                rows.push(sum | above & !equal);
            }
        }
        Self { a, b, rows }
    }

    /// The parts of the subsequence that Valkey would choose, from the last.
    fn matches(&self) -> impl Iterator<Item = Match> {
        let (mut i, mut j, words) = (self.a.len(), self.b.len(), self.b.len().div_ceil(64));
        iter::from_fn(move || {
            while self.a[..i].last()? != self.b[..j].last()? {
                let needs_byte_of_b =
                    self.rows[i * words + (j - 1) / 64] >> ((j - 1) % 64) & 1 == 0;
                if needs_byte_of_b { i -= 1 } else { j -= 1 }
            }
            let pairs = self.a[..i].iter().rev().zip(self.b[..j].iter().rev());
            let len = pairs.take_while(|(a, b)| a == b).count();
            (i, j) = (i - len, j - len);
            Some(Match { starts: [i, j], len })
        })
    }
}

pub(super) fn lcs(call: &mut Call) -> Outcome {
    let mut lens = [0; 2];
    for (key, len) in call.keys.iter().zip(&mut lens) {
        let found = call.find(key, Lookup::Read, |found, _| Ok((found.kind(), found.len())))?;
        let (Kind::STRING, its_len) = found.unwrap_or((Kind::STRING, 0)) else {
            return Err(Failure::new("ERR The specified keys must contain string values"));
        };
        *len = its_len;
    }
    let (mut wants_len, mut wants_places, mut with_lens, mut least) = (false, false, false, 0);
    let mut index = 3;
    while let [option, rest @ ..] = &call.arguments[index..] {
        match rest {
            _ if is(option, "len") => wants_len = true,
            _ if is(option, "idx") => wants_places = true,
            _ if is(option, "withmatchlen") => with_lens = true,
            [_, ..] if is(option, "minmatchlen") => {
                index += 1;
                least = call.integer(index)?.max(0) as usize;
            }
            _ => return Err(Failure::SYNTAX),
        }
        index += 1;
    }
    if wants_len && wants_places {
        return Err(Failure::new(
            "ERR If you want both the length and indexes, please just use IDX.",
        ));
    } else if (lens[0] + 1) * (lens[1] + 1) > MAX_PAIRS {
        return Err(Failure::because(format!(
            "String too long for LCS: the product of the lengths is limited to {MAX_PAIRS}"
        )));
    }
    let mut strings = [(); 2].map(|()| Buffer::new(&call.shared.budget));
    for (key, string) in call.keys.iter().zip(&mut strings) {
        call.find(key, Lookup::Quiet, |mut found, _| read_whole(&mut found, string))?;
    }
    let [a, b] = strings.each_ref().map(Buffer::as_slice);
    let lease = Lease::fixed(&call.shared.budget, Table::size(a, b))?;
    call.workspace.work += (lease.bytes() + 8 * (a.len() + b.len())) / BYTES_PER_WORK;
    let table = Table::new(a, b);
    let len = table.matches().map(|part| part.len).sum();
    if wants_len {
        return call.reply_count(len);
    } else if !wants_places {
        let mut common = Buffer::new(&call.shared.budget);
        common.resize(len)?;
        table.matches().fold(len, |end, Match { starts: [start, _], len }| {
            common.as_mut_slice()[end - len..end].copy_from_slice(&a[start..][..len]);
            end - len
        });
        call.reply.bulk(common.as_slice());
        return Ok(());
    }
    call.reply.map(2);
    call.reply.bulk("matches");
    write_counted(&mut call.reply, |reply| {
        let mut written = 0;
        for Match { starts, len } in table.matches().filter(|part| part.len >= least) {
            reply.array(2 + usize::from(with_lens));
            for start in starts {
                reply.array(2);
                [start, start + len - 1].into_iter().for_each(|at| reply.integer(at as i64));
            }
            if with_lens {
                reply.integer(len as i64);
            }
            written += 1;
        }
        Ok(written)
    })?;
    call.reply.bulk("len");
    call.reply_count(len)
}
