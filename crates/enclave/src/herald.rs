//! How the trusted side tells its host what happens, and wakes its own workers.

use std::io;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::Thread;

use sealkv_actors::control::{News, Task};
use sealkv_actors::mailbox::ALARM;
use sealkv_journal::{Observer, Progress};

use crate::Stream;
use crate::host::Host;

/// The host's ear. Any thread may call it.
pub trait Herald: Send + Sync {
    /// Passes `news` on, in order.
    fn tell(&self, news: News);

    /// Has every worker begin a run after this call, and soon.
    fn wake(&self);
}

/// The journal's observer, in every mode.
pub(crate) struct Relay {
    pub herald: Arc<dyn Herald>,
    pub task: Task,
    /// The thread that waits for a restore to end.
    pub watcher: OnceLock<Thread>,
}

impl Observer for Relay {
    fn wake(&self) {
        self.herald.wake();
        self.watcher.get().inspect(|watcher| watcher.unpark());
    }

    fn notice(&self, text: &str) {
        self.herald.tell(News::Notice(text.into()));
    }

    /// Whoever asked a running store for a job is shown its progress, and the host is not.
    fn progress(&self, Progress { done, total, job }: Progress) {
        if job.is_none() || self.task != Task::Serve {
            let permille = (u128::from(done) * 1000).checked_div(total.into()).unwrap_or(1000);
            self.herald.tell(News::Progress(permille.min(1000) as u64));
        }
    }
}

/// Whether a worker in an enclave will run again without a message from the host.
#[derive(Default)]
pub(crate) struct Attention(AtomicU8);

impl Attention {
    const RESTING: u8 = 0;
    const RUNNING: u8 = 1;
    const WANTED: u8 = 2;

    pub fn begin_run(&self) {
        self.0.swap(Self::RUNNING, SeqCst);
    }

    /// False if it was wanted since its run began, and so must run again.
    pub fn may_rest(&self) -> bool {
        self.0.compare_exchange(Self::RUNNING, Self::RESTING, SeqCst, SeqCst).is_ok()
    }

    /// Returns whether it takes a message to start the next run, and none is on its way.
    fn want(&self) -> bool {
        self.0.swap(Self::WANTED, SeqCst) == Self::RESTING
    }
}

/// An enclave's herald. Waking leaves the enclave only for workers that are resting.
pub(crate) struct HostHerald {
    host: Arc<Host>,
    workers: Vec<Arc<Attention>>,
    alarm: Mutex<Box<dyn Stream>>,
}

impl HostHerald {
    pub fn new(host: &Arc<Host>, workers: usize) -> io::Result<Self> {
        Ok(Self {
            host: Arc::clone(host),
            workers: (0..workers).map(|_| Arc::default()).collect(),
            alarm: Mutex::new(host.machine.connect(ALARM)?),
        })
    }

    pub fn attention(&self, worker: usize) -> Arc<Attention> {
        Arc::clone(&self.workers[worker])
    }
}

impl Herald for HostHerald {
    fn tell(&self, news: News) {
        self.host.tell(news);
    }

    fn wake(&self) {
        let resting = (0..=u8::MAX).zip(&self.workers).filter(|(_, worker)| worker.want());
        let resting: Vec<_> = resting.map(|(number, _)| number).collect();
        if !resting.is_empty() {
            // A host that does not answer the alarm only delays the replies.
            let _ = self.alarm.lock().unwrap_or_else(PoisonError::into_inner).write_all(&resting);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Attention;

    #[test]
    fn a_wake_during_a_run_repeats_it_and_one_after_it_sounds_one_alarm() {
        let worker = Attention::default();
        worker.begin_run();
        assert!(!worker.want() && !worker.may_rest());
        worker.begin_run();
        assert!(worker.may_rest());
        assert!(worker.want() && !worker.want());
    }
}
