//! The sampler's event loop.

use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::pool::Pool;
use super::process_cache::{Counted, Rolls};
use super::registry::Roster;
use super::slot::{Outcome, PATIENCE, Slot, Step};
use super::worker::own_cpu_time;
use super::{Device, Provider, Request, Run, Settings, Source, Totalling};
use crate::analysis::events::Lookout;
use crate::analysis::verdict::Judge;
use crate::model::display::printable;
use crate::model::{Failure, Frame, GapKind, Selection};

const RESCAN_INTERVAL: Duration = Duration::from_millis(3500);
/// A scan waits this long for other work to wake the sampler anyway.
const RESCAN_SLACK: Duration = Duration::from_secs(1);
const FIRST_SCAN_LIMIT: Duration = Duration::from_secs(10);
/// The longest that the live view's first frame is held back for a source.
const FIRST_FRAME_LIMIT: Duration = Duration::from_millis(500);
const CPU_USE_WINDOW: Duration = Duration::from_millis(950);
const CLOSING_LIMIT: Duration = Duration::from_secs(3);

pub enum Command {
    Select(Selection),
    SetInterval(Duration),
    /// Begins a run of totals, which goes on until `End`.
    Begin(Totalling),
    End {
        reports: bool,
    },
    /// The sender is dropped once every source has acted on the commands before it.
    Settle(mpsc::Sender<()>),
    Stop,
}

enum Done {
    Scan(Vec<Box<dyn Provider>>, Vec<Device>),
    Step { slot: u64, outcome: Outcome },
    Census(Counted),
    Close,
}

/// How long a frame waits for its sources.
#[derive(Clone, Copy, PartialEq)]
enum Patience {
    UpTo(Duration),
    /// As long as it takes to tell slow from stuck, and for the census too.
    Full,
}

impl Patience {
    fn with(self, slot: &Slot) -> Duration {
        match self {
            Self::UpTo(limit) => limit,
            Self::Full => slot.allowance(),
        }
    }
}

pub struct Engine {
    roster: Roster,
    rolls: Rolls,
    judge: Judge,
    lookout: Lookout,
    pool: Pool<Done>,
    inbox: UnboundedReceiver<Command>,
    /// `None` while a scan is under way.
    providers: Option<Vec<Box<dyn Provider>>>,
    next_scan: Instant,
    /// Sources that are being dropped, which is when their counters stop.
    closing: usize,
    stopping: bool,
    settling: Option<mpsc::Sender<()>>,
    /// Whether a run of totals is under way.
    is_in_run: bool,
    /// Where scheduled time begins. That time stands still until the first frame is in.
    epoch: Option<Instant>,
    interval: Duration,
    /// The tick that was last begun.
    request: Request,
    /// When our own CPU time was last read, what it was, and the percentage that gave.
    cpu_use: (Instant, Duration, Option<f64>),
    host: Arc<str>,
    simulated: bool,
}

impl Engine {
    pub async fn open(
        mut providers: Vec<Box<dyn Provider>>,
        Settings { interval, selection, defines, agents, thresholds, alerts }: Settings,
        inbox: UnboundedReceiver<Command>,
    ) -> Result<Self, Failure> {
        let simulated_host = providers.iter().find_map(|provider| provider.simulated_host());
        let own_name = || printable(&rustix::system::uname().nodename().to_string_lossy()).into();
        let (host, simulated) =
            (simulated_host.map_or_else(own_name, Arc::from), simulated_host.is_some());
        let now = Instant::now();
        let mut engine = Self {
            roster: Roster::new(agents, defines),
            rolls: Rolls::new(providers.iter_mut().filter_map(|provider| provider.census())),
            judge: Judge::new(thresholds),
            lookout: Lookout::new(alerts),
            pool: Pool::new(),
            inbox,
            providers: Some(providers),
            next_scan: now,
            closing: 0,
            stopping: false,
            settling: None,
            is_in_run: false,
            epoch: None,
            interval,
            request: Request {
                at: Duration::ZERO,
                next_tick: None,
                selection: Arc::new(selection),
                totalling: None,
            },
            cpu_use: (now, Duration::ZERO, None),
            host,
            simulated,
        };
        engine.scan_if_due();
        engine.work_until(now + FIRST_SCAN_LIMIT, |engine| engine.providers.is_some()).await;
        if engine.providers.is_none() {
            return Err(Failure::Other("the kernel did not list its devices within 10s".into()));
        }
        engine.roster.check_watched().map_err(Failure::Usage)?;
        Ok(engine)
    }

    pub async fn survey(&mut self) -> Frame {
        self.tick(Duration::ZERO, None, Patience::Full).await
    }

    /// A survey for which sources offer all that they can.
    pub async fn browse(&mut self) -> Frame {
        let mut browsing = Selection::clone(&self.request.selection);
        browsing.is_browsing = true;
        let selection = std::mem::replace(&mut self.request.selection, Arc::new(browsing));
        let frame = self.survey().await;
        self.request.selection = selection;
        frame
    }

    pub async fn run(mut self, run: Run, mut deliver: impl FnMut(Frame)) {
        match run {
            Run::Live => self.sample(Patience::UpTo(FIRST_FRAME_LIMIT), None, &mut deliver).await,
            Run::Measured { windows } => self.sample(Patience::Full, windows, &mut deliver).await,
            Run::OnCommand => {
                while !self.stopping {
                    let is_called = |engine: &mut Self| engine.stopping || engine.is_in_run;
                    self.work_until(Instant::now() + RESCAN_INTERVAL, is_called).await;
                    if self.is_in_run {
                        self.sample(Patience::Full, None, &mut deliver).await;
                    }
                }
            }
        }
        self.close().await;
    }

    /// Ticks until the last of `windows`, the end of a run of totals, or a stop.
    async fn sample(
        &mut self,
        first_patience: Patience,
        mut windows: Option<u64>,
        deliver: &mut impl FnMut(Frame),
    ) {
        let start = self.request.at;
        self.epoch = None;
        let mut frame = self.tick(start, Some(start + self.interval), first_patience).await;
        self.epoch = Instant::now().checked_sub(start);
        // That frame had no rates, so what it suggested must not hold back the first real verdict.
        self.judge.forget();
        while !self.stopping {
            frame.is_last = self.request.next_tick.is_none();
            self.lookout.notice(&mut frame);
            deliver(frame);
            let Some(at) = self.next_tick().await else { break };
            windows = windows.map(|left| left.saturating_sub(1));
            let delay_limit = self.interval.min(PATIENCE);
            frame = if windows == Some(0) || self.has_run_ended() {
                self.tick(at, None, Patience::Full).await
            } else {
                self.tick(at, Some(at + self.interval), Patience::UpTo(delay_limit)).await
            };
        }
    }

    fn has_run_ended(&self) -> bool {
        self.request.totalling.is_some() && !self.is_in_run
    }

    /// Waits for the next tick, passing over any that were missed. `None` when the run is over.
    async fn next_tick(&mut self) -> Option<Duration> {
        loop {
            let due = self.request.next_tick?;
            let is_moved = |engine: &mut Self| engine.request.next_tick != Some(due);
            let is_cut_short = |engine: &mut Self| engine.stopping || engine.has_run_ended();
            self.work_until(self.epoch? + due, |engine| is_cut_short(engine) || is_moved(engine))
                .await;
            if is_cut_short(self) {
                return (!self.stopping).then(|| self.now());
            }
            if !is_moved(self) {
                let missed = self.now().saturating_sub(due).div_duration_f64(self.interval);
                return Some(due + self.interval * missed as u32);
            }
        }
    }

    /// Samples every source, giving each as long to answer as `patience` says.
    async fn tick(&mut self, at: Duration, next: Option<Duration>, patience: Patience) -> Frame {
        let (began, time) = (Instant::now(), SystemTime::now());
        let window = at.saturating_sub(self.request.at);
        (self.request.at, self.request.next_tick) = (at, next);
        self.roster.slots().for_each(|slot| slot.ask(Step::Sample));
        if patience == Patience::Full || self.epoch.is_none() {
            self.dispatch();
            self.take_census(at);
        }
        loop {
            let last = self
                .roster
                .slots()
                .filter(|slot| slot.awaited)
                .map(|slot| patience.with(slot))
                .max();
            let Some(deadline) = last.map(|patience| began + patience) else { break };
            if self.stopping || deadline <= Instant::now() {
                break;
            }
            let awaited = |engine: &mut Self| engine.roster.slots().filter(|s| s.awaited).count();
            let before = awaited(self);
            self.work_until(deadline, |engine| engine.stopping || awaited(engine) < before).await;
        }
        if patience == Patience::Full {
            self.work_until(began + PATIENCE, |engine| {
                engine.stopping || !engine.rolls.is_at_work()
            })
            .await;
        }
        let mut agents = self.roster.frames(&self.request.selection, began);
        agents.iter_mut().for_each(|agent| self.rolls.contribute(agent, at));
        let own_cpu = self.own_cpu().filter(|_| !self.simulated);
        let (simulated, has_gpus) = (self.simulated, self.roster.has_gpus());
        let mut frame = Frame {
            simulated,
            has_gpus,
            own_cpu,
            events: self.roster.take_events(),
            ..Frame::new(time, window, self.host.clone(), agents)
        };
        self.judge.judge(&mut frame);
        frame
    }

    /// Measured over a second or more where there is one, since a worker's time comes in 10 ms steps.
    fn own_cpu(&mut self) -> Option<f64> {
        let (since, used_before, last) = self.cpu_use;
        let elapsed = since.elapsed();
        if self.epoch.is_some() && last.is_some() && elapsed < CPU_USE_WINDOW {
            return last;
        }
        let used = own_cpu_time();
        let percent =
            self.epoch.map(|_| 100.0 * used.saturating_sub(used_before).div_duration_f64(elapsed));
        self.cpu_use = (Instant::now(), used, percent);
        percent
    }

    async fn close(&mut self) {
        let deadline = Instant::now() + CLOSING_LIMIT;
        self.stopping = true;
        self.work_until(deadline, |engine| !engine.roster.slots().any(|s| s.is_working())).await;
        let sources = self.roster.slots().filter_map(|slot| slot.retire(GapKind::Stale.into()));
        let sources = sources.collect();
        self.dispose_of(sources);
        self.work_until(deadline, |engine| engine.closing == 0).await;
    }

    /// Serves commands, turns and scans until `deadline`, or until `is_done`.
    async fn work_until(&mut self, deadline: Instant, is_done: impl Fn(&mut Self) -> bool) {
        while !is_done(self) && Instant::now() < deadline {
            let wake = if self.stopping { deadline } else { self.dispatch().min(deadline) };
            tokio::select! {
                biased;
                finished = self.pool.finished() => finished.into_iter().for_each(|done| self.accept(done)),
                Some(command) = self.inbox.recv() => self.obey(command),
                () = sleep_until(wake) => {}
            }
        }
    }

    /// Sends off all work that is due, and returns when more will be.
    fn dispatch(&mut self) -> Instant {
        let now = self.now();
        self.scan_if_due();
        let mut wake = self.next_scan + RESCAN_SLACK;
        for slot in self.roster.slots() {
            match slot.next_turn().zip(self.epoch).filter(|_| self.request.next_tick.is_some()) {
                Some((due, _)) if due <= now => slot.ask(Step::Adjust),
                Some((due, epoch)) => wake = wake.min(epoch + due),
                None => {}
            }
            if let Some(step) = slot.owed() {
                let at = if step == Step::Sample { self.request.at } else { now };
                let (id, job) =
                    (slot.id, slot.depart(step, Request { at, ..self.request.clone() }));
                self.pool.submit(move || Done::Step { slot: id, outcome: job() });
            }
        }
        let census = self.request.next_tick.and_then(|tick| self.rolls.due(tick, self.interval));
        match census.zip(self.epoch) {
            Some((due, _)) if due <= now => self.take_census(due),
            Some((due, epoch)) => wake = wake.min(epoch + due),
            None => {}
        }
        if self.settling.is_some() && !self.roster.slots().any(|slot| slot.is_working()) {
            self.settling = None;
        }
        wake
    }

    fn take_census(&mut self, at: Duration) {
        for job in self.rolls.begin(at) {
            self.pool.submit(move || Done::Census(job()));
        }
    }

    fn scan_if_due(&mut self) {
        let now = Instant::now();
        if now < self.next_scan {
            return;
        }
        self.next_scan = now + RESCAN_INTERVAL;
        if let Some(mut providers) = self.providers.take() {
            self.pool.submit(move || {
                let devices = providers.iter_mut().flat_map(|provider| provider.scan()).collect();
                Done::Scan(providers, devices)
            });
        }
    }

    fn accept(&mut self, done: Done) {
        match done {
            Done::Scan(providers, devices) => {
                self.providers = Some(providers);
                let retired = self.roster.update(devices);
                self.dispose_of(retired);
            }
            Done::Step { slot: id, outcome } => {
                let slot = self.roster.slots().find(|slot| slot.id == id);
                let unwanted = match slot {
                    Some(slot) => slot.arrive(outcome),
                    None => outcome.ok().map(|(source, _)| source),
                };
                self.dispose_of(unwanted.into_iter().collect());
            }
            Done::Census(counted) => self.rolls.arrive(counted),
            Done::Close => self.closing -= 1,
        }
    }

    /// Stopping a counter can block like any other call.
    fn dispose_of(&mut self, sources: Vec<Box<dyn Source>>) {
        for source in sources {
            self.closing += 1;
            self.pool.submit(move || {
                drop(source);
                Done::Close
            });
        }
    }

    pub fn obey(&mut self, command: Command) {
        match command {
            Command::Stop => self.stopping = true,
            Command::Settle(done) => self.settling = Some(done),
            Command::End { reports } => {
                self.request.totalling.iter_mut().for_each(|totalling| totalling.reports = reports);
                return self.is_in_run = false;
            }
            Command::Begin(totalling) => {
                self.request.totalling = Some(totalling);
                return self.is_in_run = true;
            }
            Command::Select(selection) => self.request.selection = Arc::new(selection),
            Command::SetInterval(interval) => {
                self.interval = interval;
                let next = (self.request.at + interval).max(self.now());
                self.request.next_tick = self.request.next_tick.map(|_| next);
            }
        }
        self.roster.slots().for_each(|slot| slot.ask(Step::Adjust));
    }

    fn now(&self) -> Duration {
        self.epoch.map_or(self.request.at, |epoch| epoch.elapsed())
    }
}
