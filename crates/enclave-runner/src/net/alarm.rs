//! A way for any thread to have a worker run.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

/// After [`Alarm::sound`], the worker's event loop begins another round. Clones are the same alarm.
#[derive(Clone, Debug, Default)]
pub struct Alarm(Arc<State>);

#[derive(Debug, Default)]
struct State {
    count: AtomicU64,
    sleeper: Mutex<Option<Waker>>,
}

impl Alarm {
    /// It makes a system call only if the loop is asleep.
    pub fn sound(&self) {
        self.0.count.fetch_add(1, SeqCst);
        let sleeper = self.sleeper().take();
        if let Some(task) = sleeper {
            task.wake();
        }
    }

    /// How often it has sounded.
    pub(crate) fn count(&self) -> u64 {
        self.0.count.load(SeqCst)
    }

    /// Has the next sound wake `task`. Returns false if there were more than `heard` already.
    pub(super) fn sleep(&self, heard: u64, task: &Waker) -> bool {
        let mut sleeper = self.sleeper();
        if !sleeper.as_ref().is_some_and(|sleeper| sleeper.will_wake(task)) {
            *sleeper = Some(task.clone());
        }
        self.count() == heard
    }

    fn sleeper(&self) -> MutexGuard<'_, Option<Waker>> {
        self.0.sleeper.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
