//! A whole fleet, from a Prometheus server that scrapes an exporter on each host.
//!
//! Each round asks which hosts have a new scrape, and then for a few headline metrics of those,
//! some hosts at a time. The host in focus gets all of its metrics.

mod address;
mod api;
mod hosts;
mod owners;
mod roster;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

pub use self::address::Address;
use self::api::{QueryError, Server};
use self::hosts::Host;
use self::owners::Owners;
use self::roster::{Roster, Status};
use super::{Command, Deliver, History, Stopped, Update};
use crate::analysis::Analyzer;
use crate::formats::prometheus::names::{self, FRAME_TIME};
use crate::formats::prometheus::other_exporters::{self, ExporterPods};
use crate::formats::prometheus::rebuild::Families;
use crate::formats::prometheus::scrapes::{Scrape, Scrapes};
use crate::formats::prometheus::target::{Exporter, Target, selector, series_of_each};
use crate::model::{Error, Frame, portable};

/// What the fleet view shows, and what can make a GPU the odd one out or a straggler.
const HEADLINES: [&str; 14] = [
    portable::GPU_BUSY,
    portable::CU_BUSY,
    portable::MATRIX_BUSY,
    portable::VECTOR_BUSY,
    portable::MEM_BUSY,
    portable::VRAM_USED,
    portable::POWER_DRAW,
    portable::TEMP_JUNCTION,
    portable::TEMP_EDGE,
    portable::CLOCK_GFX,
    portable::ECC_UNCORRECTED,
    portable::THROTTLE_THERMAL,
    portable::XGMI_TX,
    portable::NVLINK_TX,
];
const STATE_FAMILIES: [&str; 9] = [
    FRAME_TIME,
    names::AGENT_INFO,
    names::AGENT_STATE,
    names::VERDICT,
    names::FINDING,
    names::FINDING_LOST,
    names::ODD_ONE_OUT,
    names::PROCESS_INFO,
    names::POD_INFO,
];
const ALL_FAMILIES: &str = "rocount_.+";
/// In one query, so that an answer stays small however large the fleet is.
const HOSTS_WITH_HEADLINES: usize = 64;
const HOSTS_IN_FULL: usize = 16;
const MAX_PAST_FRAMES: usize = 300;
const FAMILIES_REFRESH: Duration = Duration::from_secs(60);
const MIN_INTERVAL: Duration = Duration::from_millis(250);

/// With `history`, a host has only its headlines until it is in focus, and then that many frames
/// of its past as well. Without, every host has all of its metrics.
pub fn start(
    address: Address,
    interval: Duration,
    history: Option<usize>,
    deliver: Deliver,
) -> Result<Sender<Command>, Error> {
    let (commands, inbox) = mpsc::channel();
    let mut poller = Poller {
        server: Server::new(address),
        interval: interval.max(MIN_INTERVAL),
        history,
        families: Families::default(),
        families_fetched: None,
        exporter_pods: ExporterPods::default(),
        roster: Roster::default(),
        hosts: BTreeMap::new(),
        owners: Owners::default(),
        focus: None,
    };
    thread::Builder::new()
        .name("prometheus".into())
        .spawn(move || poller.run(&inbox, &deliver))
        .map_err(|error| Error::io("start querying Prometheus", error))?;
    Ok(commands)
}

struct Poller {
    server: Server,
    interval: Duration,
    history: Option<usize>,
    families: Families,
    families_fetched: Option<Instant>,
    exporter_pods: ExporterPods,
    roster: Roster,
    hosts: BTreeMap<Target, Host>,
    owners: Owners,
    focus: Option<Focus>,
}

struct Focus {
    target: Target,
    has_past: bool,
}

/// Takes each update as soon as it is made.
type Emit<'a> = &'a mut dyn FnMut(Update);

impl Poller {
    fn run(&mut self, inbox: &Receiver<Command>, deliver: &Deliver) -> Result<(), Stopped> {
        loop {
            let began = Instant::now();
            let mut delivered = Ok(());
            let mut emit = |update| {
                if delivered.is_ok() {
                    delivered = deliver(update);
                }
            };
            let error = match self.poll(&mut emit) {
                Ok(()) => self.hosts.is_empty().then(|| self.no_hosts()),
                Err(error) => {
                    let hosts = self.hosts.values_mut().filter(|host| !host.is_hidden);
                    hosts.for_each(|host| emit(host.liveness.lost(error.to_string())));
                    Some(error.to_string())
                }
            };
            self.server.new_warnings().into_iter().map(Update::Warning).for_each(&mut emit);
            emit(Update::Round(error));
            delivered?;
            self.wait(began, inbox)?;
        }
    }

    fn no_hosts(&self) -> String {
        format!(
            "Prometheus at {} has no metrics of `rocount-top serve`, dcgm-exporter or device-metrics-exporter",
            self.server.address.name
        )
    }

    /// Until the next round is due, or the focus changes.
    fn wait(&mut self, began: Instant, inbox: &Receiver<Command>) -> Result<(), Stopped> {
        loop {
            match inbox.recv_timeout(self.interval.saturating_sub(began.elapsed())) {
                Ok(Command::SetInterval(interval)) => self.interval = interval.max(MIN_INTERVAL),
                Ok(Command::Focus(name)) => {
                    let target = self.hosts.iter().find(|(_, host)| host.name == name);
                    self.focus =
                        target.map(|(it, _)| Focus { target: it.clone(), has_past: false });
                    return Ok(());
                }
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => return Err(Stopped),
            }
        }
    }

    fn poll(&mut self, emit: Emit) -> Result<(), QueryError> {
        self.roster.update(&self.server)?;
        // A new host may have metrics that no other has.
        if hosts::add_new(&mut self.hosts, &self.roster) {
            self.families_fetched = None;
        }
        if self.families_fetched.is_none_or(|at| at.elapsed() > FAMILIES_REFRESH) {
            self.families.learn(&self.server.instant(Families::QUERY)?);
            if self.hosts.keys().any(|target| target.exporter != Exporter::Rocount) {
                self.exporter_pods.learn(&self.server.instant(&ExporterPods::query())?);
            }
            self.families_fetched = Some(Instant::now());
            self.roster.forget_intervals();
        }
        self.fetch_past(emit)?;

        // By exporter, and by whether all metrics are wanted.
        let mut due = BTreeMap::<_, Vec<_>>::new();
        for (target, host) in &mut self.hosts {
            let Status::Current(time) = self.roster.status(target) else {
                if !host.is_hidden {
                    emit(host.liveness.lost(self.roster.absence(target, host.scraped)));
                }
                continue;
            };
            let is_in_focus = self.focus.as_ref().is_some_and(|it| it.target == *target);
            if !is_in_focus && target.exporter == Exporter::Rocount {
                host.analyzer = None;
            }
            match (host.scraped == Some(time)).then(|| host.liveness.repeated()).flatten() {
                Some(update) => emit(update),
                None => {
                    let in_full = is_in_focus || self.history.is_none();
                    due.entry((target.exporter, in_full)).or_default().push((target.clone(), time));
                }
            }
        }
        for ((exporter, in_full), targets) in due {
            let names = self.names(exporter, in_full);
            for part in targets.chunks(if in_full { HOSTS_IN_FULL } else { HOSTS_WITH_HEADLINES }) {
                self.fetch_latest(&names, part, emit)?;
            }
        }
        Ok(())
    }

    /// A pattern for the names of the series to ask for.
    fn names(&self, exporter: Exporter, in_full: bool) -> String {
        match exporter {
            Exporter::Rocount if in_full => ALL_FAMILIES.into(),
            Exporter::Rocount => {
                Vec::from_iter(self.families.of(&HEADLINES).chain(STATE_FAMILIES)).join("|")
            }
            other => other_exporters::names_pattern(other),
        }
    }

    /// `part` has each target with the time of its latest scrape.
    fn fetch_latest(
        &mut self,
        names: &str,
        part: &[(Target, f64)],
        emit: Emit,
    ) -> Result<(), QueryError> {
        let times = part.iter().map(|&(_, time)| time);
        let (first, last) = (times.clone().fold(f64::MAX, f64::min), times.fold(0.0, f64::max));
        let targets = Vec::from_iter(part.iter().map(|(target, _)| target));
        let series = self.server.raw(&selector(names, &targets), last - first, last)?;
        for ((target, time), own) in part.iter().zip(series_of_each(&targets, &series)) {
            let scrapes = Scrapes::of(target.exporter, own);
            let mut frame = scrapes.latest().and_then(|it| self.frame(target.exporter, it));
            if let Some(frame) = &mut frame {
                self.owners.settle(target, frame, &mut self.hosts, &self.roster);
            }
            let Some(host) = self.hosts.get_mut(target).filter(|it| !it.is_hidden) else {
                continue;
            };
            let Some(mut frame) = frame else {
                emit(host.liveness.lost("its latest scrape is incomplete".into()));
                continue;
            };
            if target.exporter != Exporter::Rocount {
                if frame.agents.is_empty() {
                    emit(host.liveness.lost("its GPUs are shown under another host".into()));
                    continue;
                }
                other_exporters::add_missing_gpus(&mut frame, host.liveness.last_frame());
            }
            let since = host.scraped.replace(*time).map(|earlier| time - earlier);
            let since = since.and_then(|it| Duration::try_from_secs_f64(it).ok());
            frame.window = since.filter(|it| !it.is_zero()).unwrap_or(self.interval);
            analyze(target.exporter, &mut host.analyzer, &mut frame);
            emit(host.liveness.received(Frame { window: self.interval, ..frame }));
        }
        Ok(())
    }

    fn frame(&self, exporter: Exporter, scrape: Scrape) -> Option<Frame> {
        match exporter {
            Exporter::Rocount => self.families.frame(scrape.samples, self.interval),
            other => {
                let mut frame = other_exporters::frame(other, scrape, self.interval);
                self.exporter_pods.remove_from(&mut frame);
                Some(frame)
            }
        }
    }

    /// The past of the host in focus, unless it has been fetched already.
    fn fetch_past(&mut self, emit: Emit) -> Result<(), QueryError> {
        let (Some(capacity), Some(Focus { target, has_past: false })) = (self.history, &self.focus)
        else {
            return Ok(());
        };
        let Some(host) = self.hosts.get(target) else { return Ok(()) };
        let (count, step) = (capacity.min(MAX_PAST_FRAMES), self.interval.as_secs_f64());
        let (exporter, now) = (target.exporter, self.roster.now);
        let selector = selector(&self.names(exporter, true), &[target]);
        let series = self.server.raw(&selector, step * (count + 1) as f64, now)?;
        let scrapes = Scrapes::of(exporter, series_of_each(&[target], &series).concat());

        let mut analyzer = Some(Box::default());
        let mut history = History::new(capacity);
        for scrape in scrapes.at_each((1..=count).rev().map(|back| now - step * back as f64)) {
            if let Some(mut frame) = scrape.and_then(|scrape| self.frame(exporter, scrape)) {
                frame.host = host.name.clone();
                analyze(exporter, &mut analyzer, &mut frame);
                history.push(Arc::new(frame));
            } else if let Some(last) = history.shown() {
                let gap = last.stale_after(self.interval, "Prometheus has nothing from then");
                history.push(Arc::new(gap));
            }
        }
        emit(Update::Past(Box::new(history)));
        if let Some(host) = self.hosts.get_mut(target) {
            // Its latest frame has only the headlines, and must be fetched again.
            (host.analyzer, host.scraped) = (analyzer, None);
        }
        self.focus.iter_mut().for_each(|focus| focus.has_past = true);
        Ok(())
    }
}

fn analyze(exporter: Exporter, analyzer: &mut Option<Box<Analyzer>>, frame: &mut Frame) {
    match (exporter, analyzer) {
        (Exporter::Rocount, None) => Analyzer::add_evidence(frame),
        (Exporter::Rocount, Some(analyzer)) => analyzer.analyze_classified(frame),
        (_, analyzer) => analyzer.get_or_insert_default().analyze_sparse(frame),
    }
}
