//! What all handles of a store share: the engine, its clock, and the thread that reclaims expired
//! keys. A store that has never had an expiry runs no thread and reads no clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use sealkv_store_core::{Engine, Locks, NoEffects, Transaction, UnixMillis};

use super::{Error, Result};

/// The pauses between two slices of background work, when little and when much is left to do.
const IDLE_PAUSE: Duration = Duration::from_millis(100);
const BUSY_PAUSE: Duration = Duration::from_millis(1);

pub(super) struct Shared {
    pub engine: Arc<Engine>,
    clock: Clock,
    keeps_time: AtomicBool,
    /// Dropping the sender stops the thread.
    sweeper: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

impl Shared {
    pub fn new(engine: Engine) -> Self {
        let clock = Clock { started: Instant::now(), unix_at_start: Clock::wall() };
        Self {
            engine: Arc::new(engine),
            clock,
            keeps_time: AtomicBool::new(false),
            sweeper: Mutex::new(None),
        }
    }

    #[inline]
    pub fn locked<T>(&self, locks: Locks, work: impl FnOnce(&mut Transaction<'_>) -> T) -> T {
        // A shard remembers the latest time that it was told, so 0 is never a step back.
        let now =
            if self.keeps_time.load(Ordering::Acquire) { self.clock.now() } else { UnixMillis(0) };
        work(&mut self.engine.lock(locks, now, &mut NoEffects))
    }

    /// Call this before anything that depends on the time.
    pub fn keep_time(&self) -> Result<()> {
        if self.keeps_time.load(Ordering::Acquire) {
            return Ok(());
        }
        let mut sweeper = self.sweeper.lock().unwrap_or_else(PoisonError::into_inner);
        if sweeper.is_none() {
            let (engine, clock, (stop, stopped)) =
                (Arc::clone(&self.engine), self.clock, mpsc::channel());
            let sweep = move || {
                let mut pause = IDLE_PAUSE;
                while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    pause = if engine.maintain(clock.now(), &mut NoEffects) {
                        BUSY_PAUSE
                    } else {
                        IDLE_PAUSE
                    };
                }
            };
            let thread = thread::Builder::new().name("sealkv-expiry".into()).spawn(sweep);
            *sweeper = Some((
                stop,
                thread.map_err(|error| Error::io("cannot start the expiry thread", error))?,
            ));
        }
        self.keeps_time.store(true, Ordering::Release);
        Ok(())
    }
}

impl Drop for Shared {
    /// Waits for the thread, so that the arena and its file are free when the last handle is gone.
    fn drop(&mut self) {
        if let Some((stop, thread)) =
            self.sweeper.get_mut().unwrap_or_else(PoisonError::into_inner).take()
        {
            drop(stop);
            thread.join().ok();
        }
    }
}

#[derive(Clone, Copy)]
struct Clock {
    started: Instant,
    unix_at_start: Duration,
}

impl Clock {
    fn wall() -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    /// The wall clock counts time spent suspended, and elapsed time goes on when the wall clock is
    /// set back.
    fn now(self) -> UnixMillis {
        UnixMillis(Self::wall().max(self.unix_at_start + self.started.elapsed()).as_millis() as u64)
    }
}
