//! What the C code calls. It runs only below [`super::execute`], which is what makes each
//! `Run::current` here safe, and it passes strings that end in a zero.

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;

use super::{BYTES_PER_STEP, CREDIT, Run, Stop};
use crate::numerals;
use crate::printf::Format;

/// Unwinding takes about as long as this many steps.
const THROW_STEPS: usize = 5000;

/// A Lua error on its way to a `pcall`. Its value is on Lua's stack.
struct Thrown;

fn run<'r>() -> &'r Run<'r> {
    // SAFETY: See the head of this module. No caller keeps the reference.
    unsafe { Run::current() }
}

/// The compiler calls this from every basic block.
#[unsafe(no_mangle)]
extern "C-unwind" fn sealkv_step() {
    let credit = CREDIT.load(Relaxed) - 1;
    CREDIT.store(credit, Relaxed);
    if credit < 0 {
        run().check_limits();
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sealkv_charge(steps: usize) {
    run().charge(steps);
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sealkv_fault() -> ! {
    Stop::Fault.unwind()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sealkv_throw() -> ! {
    run().charge(THROW_STEPS);
    resume_unwind(Box::new(Thrown))
}

/// Catches Lua's errors, and lets a [`Stop`] pass.
#[unsafe(no_mangle)]
extern "C-unwind" fn sealkv_try(
    body: extern "C-unwind" fn(*mut c_void, *mut c_void),
    state: *mut c_void,
    data: *mut c_void,
) {
    match catch_unwind(AssertUnwindSafe(|| body(state, data))) {
        Err(cause) if !cause.is::<Thrown>() => resume_unwind(cause),
        _ => {}
    }
}

pub(super) unsafe extern "C-unwind" fn allocate(
    _: *mut c_void,
    old: *mut u8,
    old_size: usize,
    size: usize,
) -> *mut u8 {
    run().charge(4 + size.min(1 << 26) / BYTES_PER_STEP);
    // SAFETY: Lua passes what it was given, with its size.
    unsafe { run().heap.borrow_mut().resize(old, old_size, size) }
}

/// A hash of all bytes. It need not resist collisions, since walking a chain is metered.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sealkv_hash(bytes: *const u8, len: usize) -> u32 {
    run().charge(len / BYTES_PER_STEP);
    // SAFETY: Lua passes a string with its length.
    let bytes = unsafe { std::slice::from_raw_parts(bytes, len) };
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let (words, rest) = bytes.as_chunks();
    let hash = words.iter().map(|word| u64::from_le_bytes(*word)).fold(len as u64, mix);
    (mix(rest.iter().map(|&byte| byte.into()).fold(hash, mix), 0) >> 32) as u32
}

#[unsafe(no_mangle)]
extern "C" fn sealkv_floor(number: f64) -> f64 {
    number.floor()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sealkv_pow(base: f64, exponent: f64) -> f64 {
    run().charge(20);
    base.powf(exponent)
}

/// Reads a number from the start of `text`, and says in `end` where it stopped.
unsafe fn scan<T>(
    text: *const c_char,
    end: *mut *const c_char,
    read: impl FnOnce(&[u8]) -> (T, usize),
) -> T {
    // SAFETY: The string ends in a zero.
    let bytes = unsafe { CStr::from_ptr(text) }.to_bytes();
    run().charge(numerals::steps(bytes.len()));
    let (number, len) = read(bytes);
    // SAFETY: Lua always passes a place for the end.
    unsafe { end.write(text.wrapping_add(len)) };
    number
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sealkv_strtod(text: *const c_char, end: *mut *const c_char) -> f64 {
    // SAFETY: The arguments are those of `strtod`.
    unsafe { scan(text, end, numerals::read_double) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sealkv_strtoul(
    text: *const c_char,
    end: *mut *const c_char,
    base: c_int,
) -> c_ulong {
    // SAFETY: The arguments are those of `strtoul`.
    unsafe { scan(text, end, |text| numerals::read_unsigned(text, base as u32)) }
}

/// Like `snprintf` for one value.
unsafe fn print(
    (out, room): (*mut u8, usize),
    format: *const c_char,
    print: impl FnOnce(Format) -> Vec<u8>,
) {
    // SAFETY: The string ends in a zero.
    let format = Format::parse(unsafe { CStr::from_ptr(format) }.to_bytes());
    let text = print(format);
    run().charge(format.steps(text.len()));
    let len = text.len().min(room - 1);
    // SAFETY: `out` is an array of `room` bytes.
    unsafe {
        out.copy_from_nonoverlapping(text.as_ptr(), len);
        out.add(len).write(0);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sealkv_print_integer(
    out: *mut u8,
    room: usize,
    format: *const c_char,
    value: i64,
) {
    // SAFETY: The arguments are those of `snprintf`.
    unsafe { print((out, room), format, |format| format.integer(value)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sealkv_print_double(
    out: *mut u8,
    room: usize,
    format: *const c_char,
    value: f64,
) {
    // SAFETY: The arguments are those of `snprintf`.
    unsafe { print((out, room), format, |format| format.double(value)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sealkv_print_string(
    out: *mut u8,
    room: usize,
    format: *const c_char,
    value: *const u8,
) {
    // SAFETY: No byte behind the string's zero is read.
    let bytes = (0..room).map(|at| unsafe { value.add(at).read() }).take_while(|&byte| byte != 0);
    // SAFETY: The arguments are those of `snprintf`.
    unsafe { print((out, room), format, |format| format.string(bytes)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sealkv_print_pointer(
    out: *mut u8,
    room: usize,
    format: *const c_char,
    value: *const c_void,
) {
    let label = run().heap.borrow().label(value);
    let text = if value.is_null() { "(nil)".into() } else { format!("{label:#010x}") };
    // SAFETY: The arguments are those of `snprintf`.
    unsafe { print((out, room), format, |_| text.into_bytes()) }
}
