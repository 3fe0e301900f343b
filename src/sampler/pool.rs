//! Runs jobs that may block, on as few threads as will do.
//!
//! Waking a thread costs more than reading a GPU's sensors, so one thread takes the jobs in turn.
//! Whenever some are kept waiting another thread joins in, so a stuck job holds up nothing else.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

const LONGEST_WAIT: Duration = Duration::from_millis(2);

type Job<T> = Box<dyn FnOnce() -> T + Send>;

pub struct Pool<T> {
    shared: Arc<Shared<T>>,
    /// When to add a thread, if jobs are still waiting then.
    reinforce_at: Option<Instant>,
}

struct Shared<T> {
    queues: Mutex<Queues<T>>,
    drained: Notify,
}

struct Queues<T> {
    waiting: VecDeque<Job<T>>,
    finished: Vec<T>,
}

impl<T: Send + 'static> Pool<T> {
    pub fn new() -> Self {
        let queues = Mutex::new(Queues { waiting: VecDeque::new(), finished: Vec::new() });
        Self { shared: Arc::new(Shared { queues, drained: Notify::new() }), reinforce_at: None }
    }

    /// The job starts once the pool is awaited.
    pub fn submit(&mut self, job: impl FnOnce() -> T + Send + 'static) {
        let mut queues = self.shared.lock();
        if queues.waiting.is_empty() {
            self.reinforce_at = None;
        }
        queues.waiting.push_back(Box::new(job));
    }

    /// Waits for results. Safe to cancel.
    pub async fn finished(&mut self) -> Vec<T> {
        loop {
            let (finished, any_waiting) = {
                let mut queues = self.shared.lock();
                (std::mem::take(&mut queues.finished), !queues.waiting.is_empty())
            };
            if !finished.is_empty() {
                return finished;
            }
            let now = Instant::now();
            if any_waiting && self.reinforce_at.is_none_or(|at| at <= now) {
                let shared = self.shared.clone();
                tokio::task::spawn_blocking(move || shared.drain());
                self.reinforce_at = Some(now + LONGEST_WAIT);
            }
            tokio::select! {
                () = self.shared.drained.notified() => {}
                () = sleep_until(self.reinforce_at.unwrap_or(now)), if any_waiting => {}
            }
        }
    }
}

impl<T> Shared<T> {
    fn drain(&self) {
        let mut next = self.lock().waiting.pop_front();
        while let Some(job) = next {
            let result = job();
            let mut queues = self.lock();
            queues.finished.push(result);
            next = queues.waiting.pop_front();
        }
        self.drained.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, Queues<T>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
