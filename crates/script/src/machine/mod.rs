//! The interpreter in C, behind a safe interface.
//!
//! The compiler makes each basic block of the C code call the meter, which counts it as a *step* and
//! watches the stack. So no loop or recursion escapes the limits: not the parser's, the collector's,
//! a pattern's or a hash chain's. A limit unwinds past every `pcall` to [`execute`], and the state,
//! which may then be inconsistent, is never entered again.

mod heap;
mod imports;
mod stack;
mod text;

use std::cell::{Cell, RefCell, RefMut};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

pub use heap::Allowance;
pub(crate) use heap::{Heap, Image};
use sealkv_resp::Protocol;
pub(crate) use stack::{GLOBALS, Index, Lua, Native, REGISTRY, Type, UPVALUE};
pub(crate) use text::Text;

use crate::Host;

#[cfg(not(panic = "unwind"))]
compile_error!("Lua's errors unwind, so this crate cannot be built with panic = \"abort\"");

/// How much of its thread's stack a run may take. An enclave's threads have 1 MiB, and the rest is
/// for the commands that a script calls.
const STACK_LIMIT: usize = 640 * 1024;

/// The limits are checked after this many steps, in which the stack grows by less than 64 KiB.
const CHECK_INTERVAL: i64 = 256;

/// Moving this many bytes counts as a step.
pub(crate) const BYTES_PER_STEP: usize = 16;

/// The C code can have no thread-local storage in an enclave, so runs take turns with these statics.
static TURN: Mutex<()> = Mutex::new(());
static CURRENT: AtomicPtr<Run<'static>> = AtomicPtr::new(ptr::null_mut());
/// The steps until the next check.
static CREDIT: AtomicI64 = AtomicI64::new(0);

/// Why a run was ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Steps,
    Memory,
    /// Its [`Allowance`] was refused.
    Budget,
    Stack,
    Killed,
    /// Lua's API was used wrongly.
    Fault,
}

impl Stop {
    fn unwind(self) -> ! {
        resume_unwind(Box::new(self))
    }
}

/// What a run has outside its Lua state.
pub(crate) struct Run<'r> {
    heap: RefCell<&'r mut Heap>,
    host: RefCell<Option<&'r mut dyn Host>>,
    is_killed: Option<&'r AtomicBool>,
    most_steps: u64,
    steps: Cell<u64>,
    stack_floor: usize,
    /// The protocol in which commands answer the script.
    pub protocol: Cell<Protocol>,
    /// The state of `math.random`, once it has one.
    pub random: Cell<Option<u64>>,
}

/// Runs `body` on a copy of `image`, or on a new state, and then frees the state. Also returns the
/// steps that it took.
pub(crate) fn execute<T>(
    heap: &mut Heap,
    image: Option<&Image>,
    most_steps: u64,
    client: Option<(&mut dyn Host, &AtomicBool)>,
    body: impl FnOnce(&mut Lua<'_>) -> T,
) -> (Result<T, Stop>, u64) {
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let Ok(state) = heap.begin(image) else { return (Err(Stop::Budget), 0) };
    let (host, is_killed) = client.unzip();
    let run = Run {
        heap: RefCell::new(&mut *heap),
        host: RefCell::new(host.map(|host| host as &mut dyn Host)),
        is_killed,
        most_steps,
        steps: Cell::new(0),
        stack_floor: stack_position().saturating_sub(STACK_LIMIT),
        protocol: Cell::default(),
        random: Cell::new(None),
    };
    CURRENT.store(ptr::from_ref(&run).cast_mut().cast(), Relaxed);
    CREDIT.store(CHECK_INTERVAL, Relaxed);
    // SAFETY: The run is current, and the state is one that its heap has just restored.
    let outcome = catch_unwind(AssertUnwindSafe(|| body(&mut unsafe { Lua::enter(state) })));
    CURRENT.store(ptr::null_mut(), Relaxed);
    let steps = run.steps();
    heap.end();
    drop(turn);
    (outcome.map_err(|cause| *cause.downcast().unwrap_or_else(|panic| resume_unwind(panic))), steps)
}

#[inline(never)]
fn stack_position() -> usize {
    let local = 0u8;
    std::hint::black_box(&raw const local).addr()
}

impl<'r> Run<'r> {
    /// # Safety
    /// The caller is below [`execute`], and keeps the reference no longer than that runs.
    unsafe fn current() -> &'r Self {
        // SAFETY: `execute` has stored a run on its own stack, and keeps other threads out.
        unsafe { &*CURRENT.load(Relaxed).cast() }
    }

    /// Counts work that was not done in C.
    #[inline]
    pub fn charge(&self, steps: usize) {
        let credit = CREDIT.load(Relaxed) - steps.min(u32::MAX as usize) as i64;
        CREDIT.store(credit, Relaxed);
        if credit < 0 {
            self.check_limits();
        }
    }

    pub fn steps(&self) -> u64 {
        self.steps.get() + CHECK_INTERVAL.abs_diff(CREDIT.load(Relaxed))
    }

    #[cold]
    #[inline(never)]
    fn check_limits(&self) {
        self.steps.set(self.steps());
        CREDIT.store(CHECK_INTERVAL, Relaxed);
        if self.steps.get() > self.most_steps {
            Stop::Steps.unwind();
        } else if stack_position() < self.stack_floor {
            Stop::Stack.unwind();
        } else if self.is_killed.is_some_and(|is_killed| is_killed.load(Relaxed)) {
            Stop::Killed.unwind();
        }
    }

    /// Counts memory of Rust's against the run's limit, until the run ends.
    pub fn hold(&self, bytes: usize) {
        self.heap.borrow_mut().hold(bytes);
    }

    /// Code that runs without a host is given no function that asks for one.
    pub fn host(&self) -> RefMut<'_, dyn Host + 'r> {
        RefMut::map(self.host.borrow_mut(), |host| match host {
            Some(host) => &mut **host,
            None => Stop::Fault.unwind(),
        })
    }
}
