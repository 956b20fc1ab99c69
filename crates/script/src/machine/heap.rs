//! The memory of a Lua state.
//!
//! A state begins in the *home*, a region that never moves. While it fits there, a copy of those
//! bytes is an [`Image`] from which it can be brought back any number of times. What does not fit
//! comes from the system in blocks, which are freed together without a look at the state.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::{self, MaybeUninit};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Stop;

const HOME: usize = 512 * 1024;
const ALIGN: usize = 16;

/// Cells of up to this size are cut from the home or from a chunk, and are reused by size.
const SMALL: usize = 512;
const CHUNK: usize = 32 * 1024;

/// What the system and the list of blocks take for each.
const BLOCK_OVERHEAD: usize = 64;

/// The allowance is asked for this much at a time.
const GRANT: usize = 64 * 1024;

/// Is told how many bytes the interpreter is about to hold in all, and says whether it may.
/// It must agree to fewer than before.
pub type Allowance = Box<dyn FnMut(usize) -> bool + Send>;

/// Where the next cell comes from.
#[derive(Clone, Copy)]
struct Cells {
    next: *mut u8,
    left: usize,
    /// For each size the first free cell, which holds the address of the next.
    free: [*mut u8; SMALL / ALIGN + 1],
}

/// A state at rest.
pub(crate) struct Image {
    heap: u64,
    state: NonNull<c_void>,
    cells: Cells,
    bytes: Box<[MaybeUninit<u8>]>,
}

// SAFETY: Its pointers are followed only by its heap, through `&mut`.
unsafe impl Send for Image {}

impl Image {
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }
}

pub(crate) struct Heap {
    id: u64,
    /// Null until it is first needed.
    home: *mut u8,
    cells: Cells,
    blocks: BTreeMap<*mut u8, usize>,
    /// What this run holds outside the home, the most that it may, and what the allowance covers.
    held: usize,
    limit: usize,
    granted: usize,
    /// The bytes of images, which the allowance covers too.
    kept: usize,
    allowance: Allowance,
}

// SAFETY: It owns all that its pointers lead to.
unsafe impl Send for Heap {}

fn layout(size: usize) -> Layout {
    Layout::from_size_align(size, ALIGN).unwrap_or_else(|_| Stop::Memory.unwind())
}

impl Heap {
    pub fn new(limit: usize, allowance: Allowance) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            home: ptr::null_mut(),
            cells: Cells { next: ptr::null_mut(), left: 0, free: [ptr::null_mut(); _] },
            blocks: BTreeMap::new(),
            held: 0,
            limit,
            granted: 0,
            kept: 0,
            allowance,
        }
    }

    /// Says between runs how many bytes the images take. Returns whether they may.
    pub fn keep(&mut self, bytes: usize) -> bool {
        let is_allowed = (self.allowance)(HOME + bytes);
        self.kept = if is_allowed { bytes } else { self.kept };
        is_allowed
    }

    /// Brings back an image's state, or makes room for a new one.
    pub(super) fn begin(&mut self, image: Option<&Image>) -> Result<Option<NonNull<c_void>>, Stop> {
        if self.home.is_null() && self.keep(0) {
            // SAFETY: The size is not zero.
            self.home = unsafe { alloc::alloc(layout(HOME)) };
        }
        if self.home.is_null() {
            return Err(Stop::Budget);
        }
        let Some(image) = image else {
            self.cells = Cells { next: self.home, left: HOME, free: [ptr::null_mut(); _] };
            return Ok(None);
        };
        assert_eq!(image.heap, self.id);
        // SAFETY: The bytes were copied from this home, to which nothing refers between runs.
        unsafe { self.home.copy_from(image.bytes.as_ptr().cast(), image.bytes.len()) };
        self.cells = image.cells;
        Ok(Some(image.state))
    }

    pub(super) fn end(&mut self) {
        for (block, size) in mem::take(&mut self.blocks) {
            // SAFETY: It was allocated with this size, and its state is never entered again.
            unsafe { alloc::dealloc(block, layout(size)) };
        }
        self.held = 0;
        if mem::take(&mut self.granted) > 0 {
            self.keep(self.kept);
        }
    }

    /// `None` if the state has outgrown the home.
    pub(super) fn image(&mut self, state: NonNull<c_void>) -> Option<Image> {
        self.blocks.is_empty().then(|| {
            let len = HOME - self.cells.left;
            self.hold(len);
            let mut bytes = Box::new_uninit_slice(len);
            // SAFETY: Without blocks, `cells` counts what is left of the home.
            unsafe { self.home.copy_to(bytes.as_mut_ptr().cast(), len) };
            Image { heap: self.id, state, cells: self.cells, bytes }
        })
    }

    /// Counts memory before it is allocated, or ends the run.
    pub(super) fn hold(&mut self, bytes: usize) {
        let held = self.held.saturating_add(bytes);
        if held.saturating_add(HOME) > self.limit {
            Stop::Memory.unwind();
        }
        if held > self.granted {
            let granted = held.next_multiple_of(GRANT);
            if !(self.allowance)(HOME + self.kept + granted) {
                Stop::Budget.unwind();
            }
            self.granted = granted;
        }
        self.held = held;
    }

    pub(super) fn release(&mut self, bytes: usize) {
        self.held -= bytes;
    }

    /// A number for an object that does not give its address away.
    pub(super) fn label(&self, object: *const c_void) -> u32 {
        object.addr().wrapping_sub(self.home.addr()) as u32
    }

    /// Like `realloc`, but it ends the run instead of failing.
    ///
    /// # Safety
    /// `old` is null with a size of 0, or a live cell of this run with its size.
    #[inline]
    pub(super) unsafe fn resize(&mut self, old: *mut u8, old_size: usize, size: usize) -> *mut u8 {
        let round = |size: usize| size.min(usize::MAX / 4).next_multiple_of(ALIGN);
        let (old_size, size) = (round(old_size), round(size));
        if size == old_size {
            return old;
        }
        let new = if size == 0 { ptr::null_mut() } else { self.allocate(size) };
        if old_size > 0 {
            // SAFETY: Both cells have the bytes that are copied, and the caller gives `old` up.
            unsafe {
                if size > 0 {
                    new.copy_from_nonoverlapping(old, size.min(old_size));
                }
                self.free(old, old_size);
            }
        }
        new
    }

    #[inline]
    fn allocate(&mut self, size: usize) -> *mut u8 {
        if let Some(first) = self.cells.free.get_mut(size / ALIGN).filter(|it| !it.is_null()) {
            // SAFETY: A free cell is aligned, and holds the address of the next.
            return mem::replace(first, unsafe { first.cast::<*mut u8>().read() });
        }
        let is_at_home = self.cells.next.addr().wrapping_sub(self.home.addr()) < HOME;
        if size > SMALL && (size > self.cells.left || !is_at_home) {
            return self.allocate_block(size);
        }
        if size > self.cells.left {
            (self.cells.next, self.cells.left) = (self.allocate_block(CHUNK), CHUNK);
        }
        let cell = self.cells.next;
        (self.cells.next, self.cells.left) = (cell.wrapping_add(size), self.cells.left - size);
        cell
    }

    fn allocate_block(&mut self, size: usize) -> *mut u8 {
        self.hold(size + BLOCK_OVERHEAD);
        // SAFETY: The size is not zero.
        let block = unsafe { alloc::alloc(layout(size)) };
        if block.is_null() {
            Stop::Budget.unwind();
        }
        self.blocks.insert(block, size);
        block
    }

    /// A large cell in the home is not reused.
    #[inline]
    unsafe fn free(&mut self, cell: *mut u8, size: usize) {
        if let Some(first) = self.cells.free.get_mut(size / ALIGN) {
            // SAFETY: The cell is aligned, has room for an address, and is no longer in use.
            unsafe { cell.cast::<*mut u8>().write(mem::replace(first, cell)) };
        } else if let Some(size) = self.blocks.remove(&cell) {
            // SAFETY: It was allocated with this size.
            unsafe { alloc::dealloc(cell, layout(size)) };
            self.release(size + BLOCK_OVERHEAD);
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        if !self.home.is_null() {
            // SAFETY: It was allocated with this size, and no run is under way.
            unsafe { alloc::dealloc(self.home, layout(HOME)) };
        }
    }
}
