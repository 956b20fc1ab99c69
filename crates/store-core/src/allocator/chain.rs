//! The allocator's chains: cells whose bodies start with the reference to the next.

use super::slabs::{RECORD_LEN, Slab};
use crate::cell::{CellBuffer, CellRef, Cells, Role, buffer_len};
use crate::error::Result;

type Buffer = CellBuffer<{ buffer_len(RECORD_LEN) }>;

pub(super) fn check(cells: &mut Cells, mut cell: CellRef) -> Result<()> {
    let mut buffer = Buffer::new();
    while !cell.is_null() {
        cells.open(Role::Allocator, cell, &mut buffer)?;
        cell = CellRef::decode(buffer.body());
    }
    Ok(())
}

/// Seals every cell anew. Each pins the next, so the last must be sealed first, and the way to it
/// is kept in the cells themselves: the chain is reversed, and reversed again.
///
/// Damage meanwhile leaves `top` leading to a cell that fails its check, like any other damage.
pub(super) fn reseal(cells: &mut Cells, top: &mut CellRef) -> Result<()> {
    let reversed = reverse(cells, *top)?;
    *top = reverse(cells, reversed)?;
    Ok(())
}

fn reverse(cells: &mut Cells, mut cell: CellRef) -> Result<CellRef> {
    let (mut buffer, mut previous) = (Buffer::new(), CellRef::NULL);
    while !cell.is_null() {
        cells.open(Role::Allocator, cell, &mut buffer)?;
        let next = CellRef::decode(buffer.body());
        buffer.body_mut()[..CellRef::LEN].copy_from_slice(&previous.encode());
        previous = cells.seal(Slab::containing(cell.place).owner(), cell.place, &mut buffer);
        cell = next;
    }
    Ok(previous)
}
