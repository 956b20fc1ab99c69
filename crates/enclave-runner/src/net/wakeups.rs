//! Which connections tokio has found ready.
//!
//! One task serves all of a worker's connections, so that it can batch them. Each connection polls
//! its socket with a waker of its own, which notes its number here and wakes that task.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

use sealkv_actors::ConnectionId;

#[derive(Clone, Default)]
pub(super) struct Wakeups(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    woken: Vec<ConnectionId>,
    sleeper: Option<Waker>,
}

impl Wakeups {
    pub(super) fn waker_for(&self, connection: ConnectionId) -> Waker {
        Arc::new(ConnectionWaker { connection, wakeups: self.clone() }).into()
    }

    /// Passes each connection that was woken to `visit`. It may name one twice, or a closed one.
    pub(super) fn drain(&self, visit: impl FnMut(ConnectionId)) {
        self.state().woken.drain(..).for_each(visit);
    }

    /// Has the next wakeup wake `task`. Returns false if one is waiting already.
    pub(super) fn sleep(&self, task: &Waker) -> bool {
        let mut state = self.state();
        state.sleeper = Some(task.clone());
        state.woken.is_empty()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct ConnectionWaker {
    connection: ConnectionId,
    wakeups: Wakeups,
}

impl Wake for ConnectionWaker {
    fn wake(self: Arc<Self>) {
        let mut state = self.wakeups.state();
        state.woken.push(self.connection);
        let sleeper = state.sleeper.take();
        drop(state);
        if let Some(task) = sleeper {
            task.wake();
        }
    }
}
