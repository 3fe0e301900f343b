//! The sampler's event loop: it keeps time, runs the scheduler's jobs and takes commands.

use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::monitor_cpu::MonitorCpu;
use super::pool::ThreadPool;
use super::scheduler::{JobResult, Scheduler};
use super::slot::{READ_TIMEOUT, Slot};
use super::{Run, TotalsRequest};
use crate::model::{Error, Frame, Selection};

const RESCAN_INTERVAL: Duration = Duration::from_millis(3500);
/// A due scan waits this long for other work to wake the sampler anyway.
const RESCAN_SLACK: Duration = Duration::from_secs(1);
const FIRST_SCAN_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest that the live view's first frame waits for a source.
const FIRST_FRAME_TIMEOUT: Duration = Duration::from_millis(500);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

pub enum Command {
    Select(Selection),
    SetInterval(Duration),
    /// Begins a run of totals, which goes on until `End`.
    Begin(TotalsRequest),
    End {
        reports: bool,
    },
    /// The sender is dropped once every source has acted on the commands before it.
    Settle(mpsc::Sender<()>),
    Stop,
}

/// How long a frame waits for its sources.
#[derive(Clone, Copy, PartialEq)]
enum Timeout {
    After(Duration),
    /// Long enough to tell slow from stuck. The frame waits for the process scan too.
    Full,
}

impl Timeout {
    fn for_slot(self, slot: &Slot) -> Duration {
        match self {
            Self::After(timeout) => timeout,
            Self::Full => slot.full_timeout(),
        }
    }
}

pub struct Engine {
    scheduler: Scheduler,
    pool: ThreadPool<JobResult>,
    inbox: UnboundedReceiver<Command>,
    next_scan: Instant,
    /// Where scheduled time begins. That time stands still until the first frame is in.
    epoch: Option<Instant>,
    is_stopping: bool,
    /// Whether a run of totals is under way.
    is_in_run: bool,
    settling: Option<mpsc::Sender<()>>,
}

impl Engine {
    pub fn new(scheduler: Scheduler, inbox: UnboundedReceiver<Command>) -> Self {
        Self {
            scheduler,
            pool: ThreadPool::new(),
            inbox,
            next_scan: Instant::now(),
            epoch: None,
            is_stopping: false,
            is_in_run: false,
            settling: None,
        }
    }

    pub async fn find_devices(&mut self) -> Result<(), Error> {
        self.schedule();
        let deadline = Instant::now() + FIRST_SCAN_TIMEOUT;
        self.serve_until(deadline, |engine| !engine.scheduler.is_scanning_devices()).await;
        if self.scheduler.is_scanning_devices() {
            return Err(Error::Other("the kernel did not list its devices within 10s".into()));
        }
        if let Some(gap) = &self.scheduler.scan_failure {
            return Err(Error::Other(format!("the devices are not known: {}", gap.reason())));
        }
        Ok(self.scheduler.check_watched()?)
    }

    pub async fn survey(&mut self) -> Frame {
        self.tick(Duration::ZERO, None, Timeout::Full).await
    }

    pub async fn full_survey(&mut self) -> Frame {
        let selection = self.scheduler.request.selection.clone();
        self.scheduler.request.selection =
            Arc::new(Selection { is_listing: true, ..Selection::clone(&selection) });
        let frame = self.survey().await;
        self.scheduler.request.selection = selection;
        frame
    }

    pub async fn run(mut self, run: Run, mut deliver: impl FnMut(Frame)) {
        match run {
            Run::Live => self.sample(Timeout::After(FIRST_FRAME_TIMEOUT), None, &mut deliver).await,
            Run::Measured { windows } => self.sample(Timeout::Full, windows, &mut deliver).await,
            Run::OnCommand => {
                while !self.is_stopping {
                    if self.is_in_run {
                        self.sample(Timeout::Full, None, &mut deliver).await;
                    } else {
                        self.serve_once(Instant::now() + RESCAN_INTERVAL).await;
                    }
                }
            }
        }
        self.close().await;
    }

    /// Ticks until the last of `windows`, the end of a run of totals, or a stop.
    async fn sample(
        &mut self,
        first_timeout: Timeout,
        mut windows: Option<u64>,
        deliver: &mut impl FnMut(Frame),
    ) {
        let start = self.scheduler.request.at;
        self.epoch = None;
        let mut frame =
            self.tick(start, Some(start + self.scheduler.interval), first_timeout).await;
        self.epoch = Instant::now().checked_sub(start);
        let mut cpu = MonitorCpu::start();
        while !self.is_stopping {
            frame.is_last = self.scheduler.request.next_tick.is_none();
            deliver(frame);
            let Some(at) = self.wait_for_tick().await else { break };
            let interval = self.scheduler.interval;
            windows = windows.map(|left| left.saturating_sub(1));
            frame = if windows == Some(0) || self.has_run_ended() {
                self.tick(at, None, Timeout::Full).await
            } else {
                self.tick(at, Some(at + interval), Timeout::After(interval.min(READ_TIMEOUT))).await
            };
            if !frame.simulated {
                frame.monitor_cpu = cpu.percent();
            }
        }
    }

    fn has_run_ended(&self) -> bool {
        self.scheduler.request.totals.is_some() && !self.is_in_run
    }

    /// Returns the next tick's time, skipping any that were missed. `None` if there is none.
    async fn wait_for_tick(&mut self) -> Option<Duration> {
        loop {
            let due = self.scheduler.request.next_tick.filter(|_| !self.is_stopping)?;
            let now = self.now();
            if self.has_run_ended() {
                return Some(now);
            }
            if now >= due {
                let interval = self.scheduler.interval;
                let missed = (now - due).div_duration_f64(interval) as u32;
                return Some(due + interval * missed);
            }
            self.serve_once(self.epoch? + due).await;
        }
    }

    async fn tick(&mut self, at: Duration, next: Option<Duration>, timeout: Timeout) -> Frame {
        let began = Instant::now();
        let time = SystemTime::now();
        self.scheduler.begin_tick(at, next);
        if timeout == Timeout::Full || self.epoch.is_none() {
            // The sources go first, so that the scan does not delay them.
            self.schedule();
            self.scheduler.scan_processes(at);
        }
        while let Some(wait) = self.scheduler.awaited().map(|slot| timeout.for_slot(slot)).max()
            && !self.is_stopping
            && Instant::now() < began + wait
        {
            self.serve_once(began + wait).await;
        }
        if timeout == Timeout::Full {
            let is_done =
                |engine: &Self| engine.is_stopping || !engine.scheduler.is_scanning_processes();
            self.serve_until(began + READ_TIMEOUT, is_done).await;
        }
        self.scheduler.finish_tick(time, began)
    }

    async fn close(&mut self) {
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        self.is_stopping = true;
        self.serve_until(deadline, |engine| !engine.scheduler.is_source_busy()).await;
        self.scheduler.close_all();
        self.serve_until(deadline, |engine| !engine.scheduler.is_closing()).await;
    }

    async fn serve_until(&mut self, deadline: Instant, is_done: impl Fn(&Self) -> bool) {
        while !is_done(self) && Instant::now() < deadline {
            self.serve_once(deadline).await;
        }
    }

    /// Starts the work that is due, and waits for results, a command, more work or `deadline`.
    async fn serve_once(&mut self, deadline: Instant) {
        let wake = if self.is_stopping { deadline } else { self.schedule().min(deadline) };
        self.pool.submit(self.scheduler.take_jobs());
        tokio::select! {
            biased;
            results = self.pool.finished() => {
                for result in results {
                    self.scheduler.accept(result);
                }
            }
            Some(command) = self.inbox.recv() => self.handle(command),
            () = sleep_until(wake) => {}
        }
    }

    /// Queues the work that is due, and returns when more will be.
    fn schedule(&mut self) -> Instant {
        if Instant::now() >= self.next_scan {
            self.next_scan = Instant::now() + RESCAN_INTERVAL;
            self.scheduler.scan_devices();
        }
        let next_due = self.scheduler.schedule(self.epoch.map(|epoch| epoch.elapsed()));
        if self.settling.is_some() && !self.scheduler.is_source_busy() {
            self.settling = None;
        }
        let next_scan = self.next_scan + RESCAN_SLACK;
        self.epoch.zip(next_due).map_or(next_scan, |(epoch, due)| next_scan.min(epoch + due))
    }

    pub fn handle(&mut self, command: Command) {
        match command {
            Command::Select(selection) => self.scheduler.select(selection),
            Command::SetInterval(interval) => self.scheduler.set_interval(interval, self.now()),
            Command::Begin(totals) => {
                self.scheduler.request.totals = Some(totals);
                self.is_in_run = true;
            }
            Command::End { reports } => {
                if let Some(totals) = &mut self.scheduler.request.totals {
                    totals.reports = reports;
                }
                self.is_in_run = false;
            }
            Command::Settle(done) => self.settling = Some(done),
            Command::Stop => self.is_stopping = true,
        }
    }

    fn now(&self) -> Duration {
        self.epoch.map_or(self.scheduler.request.at, |epoch| epoch.elapsed())
    }
}
