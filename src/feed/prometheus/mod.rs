//! A whole fleet, from a Prometheus server that scrapes `serve` on each host.
//!
//! Each round asks for a few headline metrics of every host, and for all of the host in focus.

mod api;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use self::api::QueryError;
pub use self::api::Server;
use super::liveness::Liveness;
use super::{Command, Deliver, History, Stopped, Update};
use crate::analysis::Analyzer;
use crate::formats::prometheus::Series;
use crate::formats::prometheus::names::{self, FRAME_TIME};
use crate::formats::prometheus::rebuild::Families;
use crate::formats::prometheus::scrapes::Scrapes;
use crate::model::display::printable;
use crate::model::{Error, portable};

/// What the fleet view shows, and what can make a GPU the odd one out.
const HEADLINES: [&str; 12] = [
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
];
const STATE_FAMILIES: [&str; 7] = [
    FRAME_TIME,
    names::AGENT_INFO,
    names::AGENT_STATE,
    names::VERDICT,
    names::FINDING,
    names::FINDING_LOST,
    names::ODD_ONE_OUT,
];
const ALL_FAMILIES: &str = "rocount_.+";
/// Hosts that were seen within the hour and that Prometheus now fails to scrape.
const DOWN_QUERY: &str =
    "last_over_time(rocount_frame_timestamp_seconds[1h]) and on (job, instance) up == 0";
/// The age of the oldest of the hosts' latest scrapes.
const MAX_AGE_QUERY: &str = "max(time() - timestamp(rocount_frame_timestamp_seconds))";
const MAX_PAST_FRAMES: usize = 300;
const FAMILIES_REFRESH: Duration = Duration::from_secs(60);
const MIN_INTERVAL: Duration = Duration::from_millis(250);

/// With `history`, a host has only its headlines until it is in focus, and then that many frames
/// of its past as well. Without, every host has all of its metrics.
pub fn start(
    server: Server,
    interval: Duration,
    history: Option<usize>,
    deliver: Deliver,
) -> Result<Sender<Command>, Error> {
    let (commands, inbox) = mpsc::channel();
    let mut poller = Poller {
        server,
        interval: interval.max(MIN_INTERVAL),
        history,
        families: Families::default(),
        families_fetched: None,
        hosts: BTreeMap::new(),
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
    /// By Prometheus's `instance` label.
    hosts: BTreeMap<String, Host>,
    focus: Option<Focus>,
}

struct Host {
    name: Arc<str>,
    liveness: Liveness,
}

struct Focus {
    instance: String,
    /// `None` until its past has been fetched.
    analyzer: Option<Analyzer>,
}

impl Poller {
    fn run(&mut self, inbox: &Receiver<Command>, deliver: &Deliver) -> Result<(), Stopped> {
        loop {
            let began = Instant::now();
            let updates = self.poll().unwrap_or_else(|error| self.lose_all(&error.to_string()));
            for update in updates {
                deliver(update)?;
            }
            self.wait(began, inbox)?;
        }
    }

    /// Until the next round is due, or the focus changes.
    fn wait(&mut self, began: Instant, inbox: &Receiver<Command>) -> Result<(), Stopped> {
        loop {
            match inbox.recv_timeout(self.interval.saturating_sub(began.elapsed())) {
                Ok(Command::SetInterval(interval)) => self.interval = interval.max(MIN_INTERVAL),
                Ok(Command::Focus(name)) => {
                    let host = self.hosts.iter().find(|(_, host)| host.name == name);
                    self.focus = host
                        .map(|(instance, _)| Focus { instance: instance.clone(), analyzer: None });
                    return Ok(());
                }
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => return Err(Stopped),
            }
        }
    }

    fn lose_all(&mut self, cause: &str) -> Vec<Update> {
        let lost = self.hosts.values_mut().map(|host| host.liveness.lost(cause.into()));
        lost.chain([Update::Round(Some(cause.into()))]).collect()
    }

    fn poll(&mut self) -> Result<Vec<Update>, QueryError> {
        if self.families_fetched.is_none_or(|at| at.elapsed() > FAMILIES_REFRESH) {
            self.families.learn(&self.server.instant(Families::QUERY)?);
            self.families_fetched = Some(Instant::now());
        }
        let mut series = Vec::new();
        let mut updates = Vec::new();
        let max_age = self.server.instant(MAX_AGE_QUERY)?;
        if let Some((now, age)) = max_age.iter().flat_map(Series::points).next() {
            series = self.fetch_latest(now, age + 0.01)?;
            updates.extend(self.fetch_past(now)?);
        }
        let down = self.server.instant(DOWN_QUERY)?;
        self.add_hosts(series.iter().filter(|series| series.name() == FRAME_TIME).chain(&down));
        let down: HashSet<_> = down.iter().filter_map(|series| series.label("instance")).collect();

        let scrapes = Scrapes::by_instance(&series);
        for (instance, host) in &mut self.hosts {
            let latest = scrapes
                .get(&**instance)
                .and_then(Scrapes::latest)
                .filter(|_| !down.contains(&**instance));
            let Some(mut frame) =
                latest.and_then(|samples| self.families.frame(samples, self.interval))
            else {
                updates.push(
                    host.liveness.lost(format!("Prometheus cannot scrape {}", printable(instance))),
                );
                continue;
            };
            match &mut self.focus {
                Some(Focus { instance: focused, analyzer: Some(analyzer) })
                    if focused == instance =>
                {
                    analyzer.analyze_classified(&mut frame);
                }
                _ => Analyzer::add_evidence(&mut frame),
            }
            updates.push(host.liveness.received(frame));
        }
        let no_hosts =
            || format!("Prometheus at {} has no metrics of `rocount-top serve`", self.server.name);
        updates.push(Update::Round(self.hosts.is_empty().then(no_hosts)));
        Ok(updates)
    }

    /// The samples of the `span` seconds before `now`.
    fn fetch_latest(&self, now: f64, span: f64) -> Result<Vec<Series>, QueryError> {
        let families = match self.history {
            Some(_) => {
                self.families.of(&HEADLINES).chain(STATE_FAMILIES).collect::<Vec<_>>().join("|")
            }
            None => ALL_FAMILIES.into(),
        };
        let mut series = self.server.raw(&selector(&families, None), span, now)?;
        if let Some(Focus { instance, .. }) = &self.focus {
            series.retain(|series| series.label("instance") != Some(instance));
            series.extend(self.server.raw(&selector(ALL_FAMILIES, Some(instance)), span, now)?);
        }
        Ok(series)
    }

    /// The past of the host in focus, unless it has been fetched already.
    fn fetch_past(&mut self, now: f64) -> Result<Option<Update>, QueryError> {
        let (Some(capacity), Some(Focus { instance, analyzer: analyzer @ None })) =
            (self.history, &mut self.focus)
        else {
            return Ok(None);
        };
        let Some(host) = self.hosts.get(instance) else { return Ok(None) };
        let count = capacity.min(MAX_PAST_FRAMES);
        let step = self.interval.as_secs_f64();
        let series = self.server.raw(
            &selector(ALL_FAMILIES, Some(instance)),
            step * (count + 1) as f64,
            now,
        )?;
        let scrapes = Scrapes::by_instance(&series).remove(&**instance).unwrap_or_default();

        let analyzer = analyzer.insert(Analyzer::default());
        let mut history = History::new(capacity);
        for samples in scrapes.at_each((1..=count).rev().map(|back| now - step * back as f64)) {
            if let Some(mut frame) =
                samples.and_then(|samples| self.families.frame(samples, self.interval))
            {
                frame.host = host.name.clone();
                analyzer.analyze_classified(&mut frame);
                history.push(Arc::new(frame));
            } else if let Some(last) = history.shown() {
                history.push(Arc::new(
                    last.stale_after(self.interval, "Prometheus has nothing from then"),
                ));
            }
        }
        Ok(Some(Update::Past(Box::new(history))))
    }

    /// A host is shown by its own name, and by its instance too if another has that name.
    fn add_hosts<'s>(&mut self, series: impl Iterator<Item = &'s Series> + Clone) {
        let targets = series.filter_map(|series| {
            Some((series.label("instance").unwrap_or_default(), series.label("host")?))
        });
        for (instance, host) in targets.clone() {
            if self.hosts.contains_key(instance) {
                continue;
            }
            let is_shared = targets.clone().any(|other| other.1 == host && other.0 != instance)
                || self.hosts.values().any(|other| *other.name == *host);
            let name = if is_shared { format!("{host} {instance}") } else { host.into() };
            let name: Arc<str> = printable(&name).into();
            self.hosts.insert(instance.into(), Host { liveness: Liveness::of(name.clone()), name });
            // It may have metrics that no other host has.
            self.families_fetched = None;
        }
    }
}

fn selector(families: &str, instance: Option<&str>) -> String {
    // JSON's string escapes are PromQL's too.
    let instance =
        instance.map(|instance| format!(",instance={}", serde_json::Value::from(instance)));
    format!("{{__name__=~\"{families}\"{}}}", instance.unwrap_or_default())
}
