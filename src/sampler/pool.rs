//! Runs jobs that may block, on as few threads as will do.
//!
//! Waking a thread costs more than reading a GPU's sensors, so one thread takes the jobs in turn.
//! Whenever some are kept waiting another thread joins in, so a stuck job holds up nothing else.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

const MAX_WAIT: Duration = Duration::from_millis(2);

type Job<T> = Box<dyn FnOnce() -> T + Send>;

pub struct ThreadPool<T> {
    shared: Arc<Shared<T>>,
    /// When to add a thread, if jobs are still waiting then.
    add_thread_at: Option<Instant>,
}

struct Shared<T> {
    queues: Mutex<Queues<T>>,
    drained: Notify,
}

struct Queues<T> {
    waiting: VecDeque<Job<T>>,
    finished: Vec<T>,
}

impl<T: Send + 'static> ThreadPool<T> {
    pub fn new() -> Self {
        let queues = Mutex::new(Queues { waiting: VecDeque::new(), finished: Vec::new() });
        Self { shared: Arc::new(Shared { queues, drained: Notify::new() }), add_thread_at: None }
    }

    /// The jobs start once the pool is awaited.
    pub fn submit(&mut self, jobs: Vec<Job<T>>) {
        let mut queues = self.shared.queues.lock();
        if queues.waiting.is_empty() {
            self.add_thread_at = None;
        }
        queues.waiting.extend(jobs);
    }

    /// Waits for results. Safe to cancel.
    pub async fn finished(&mut self) -> Vec<T> {
        loop {
            let finished = std::mem::take(&mut self.shared.queues.lock().finished);
            if !finished.is_empty() {
                return finished;
            }
            let any_waiting = !self.shared.queues.lock().waiting.is_empty();
            let now = Instant::now();
            if any_waiting && self.add_thread_at.is_none_or(|at| at <= now) {
                let shared = self.shared.clone();
                tokio::task::spawn_blocking(move || shared.drain());
                self.add_thread_at = Some(now + MAX_WAIT);
            }
            tokio::select! {
                () = self.shared.drained.notified() => {}
                () = sleep_until(self.add_thread_at.unwrap_or(now)), if any_waiting => {}
            }
        }
    }
}

impl<T> Shared<T> {
    fn drain(&self) {
        let mut next = self.queues.lock().waiting.pop_front();
        while let Some(job) = next {
            let result = job();
            let mut queues = self.queues.lock();
            queues.finished.push(result);
            next = queues.waiting.pop_front();
        }
        self.drained.notify_one();
    }
}
