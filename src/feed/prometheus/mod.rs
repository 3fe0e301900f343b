//! A whole fleet, from a Prometheus server that scrapes `serve` on each host.
//!
//! Each round asks for a few headline metrics of every host, and for all of the one in focus.

mod api;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

pub use self::api::Server;
use super::history::History;
use super::liveness::Liveness;
use super::{Deliver, Order, Update};
use crate::analysis::events::Lookout;
use crate::formats::prometheus::names::FRAME_TIME;
use crate::formats::prometheus::rebuild::Families;
use crate::formats::prometheus::scrapes::Scrapes;
use crate::formats::prometheus::{Series, names};
use crate::model::Failure;
use crate::model::display::printable;

/// What the fleet view shows, and what can make a GPU the odd one out.
const HEADLINES: [&str; 12] = [
    "gpu.busy",
    "cu.busy",
    "matrix.busy",
    "vector.busy",
    "mem.busy",
    "vram.used",
    "power.draw",
    "temp.junction",
    "temp.edge",
    "clock.gfx",
    "ecc.uncorrected",
    "throttle.thermal",
];
const STATES: [&str; 5] =
    [FRAME_TIME, names::AGENT_INFO, names::AGENT_STATE, names::VERDICT, names::ODD_ONE_OUT];
const EVERYTHING: &str = "rocount_.+";
/// Hosts that were seen within the hour and that Prometheus now fails to scrape.
const DOWN: &str =
    "last_over_time(rocount_frame_timestamp_seconds[1h]) and on (job, instance) up == 0";
/// How long ago the host that has waited longest was scraped.
const OLDEST: &str = "max(time() - timestamp(rocount_frame_timestamp_seconds))";
const MOST_PAST_FRAMES: usize = 300;
const RELEARNING: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);

/// With `history`, a host has only its headlines until it is in focus, and then that many frames of its past.
pub fn start(
    server: Server,
    interval: Duration,
    history: Option<usize>,
    deliver: Deliver,
) -> Result<Sender<Order>, Failure> {
    let (orders, inbox) = mpsc::channel();
    let mut poller = Poller {
        server,
        interval,
        history,
        deliver,
        families: Families::default(),
        learnt: None,
        hosts: BTreeMap::new(),
        focus: None,
    };
    let thread = thread::Builder::new().name("prometheus".into()).spawn(move || poller.run(&inbox));
    thread.map(|_| orders).map_err(|error| Failure::io("start asking Prometheus", &error))
}

struct Poller {
    server: Server,
    interval: Duration,
    history: Option<usize>,
    deliver: Deliver,
    families: Families,
    learnt: Option<Instant>,
    /// By Prometheus's `instance`.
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
    lookout: Option<Lookout>,
}

impl Poller {
    fn run(&mut self, inbox: &Receiver<Order>) -> Option<()> {
        loop {
            let began = Instant::now();
            let updates = self.round().unwrap_or_else(|cause| {
                let lost = self.hosts.values_mut().map(|host| host.liveness.lost(cause.clone()));
                lost.chain([Update::Round(Some(cause.clone()))]).collect()
            });
            updates.into_iter().all(|update| (self.deliver)(update)).then_some(())?;
            loop {
                match inbox.recv_timeout(self.step().saturating_sub(began.elapsed())) {
                    Ok(Order::SetInterval(interval)) => self.interval = interval,
                    Ok(Order::Focus(name)) => {
                        let instance = self
                            .hosts
                            .iter()
                            .find(|(_, host)| host.name == name)
                            .map(|(instance, _)| instance.clone());
                        break self.focus =
                            instance.map(|instance| Focus { instance, lookout: None });
                    }
                    Ok(_) => {}
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => return None,
                }
            }
        }
    }

    fn step(&self) -> Duration {
        self.interval.max(SHORTEST_INTERVAL)
    }

    fn round(&mut self) -> Result<Vec<Update>, String> {
        if self.learnt.is_none_or(|at| at.elapsed() > RELEARNING) {
            self.families.learn(&self.server.instant(Families::QUERY)?);
            self.learnt = Some(Instant::now());
        }
        let headlines = Vec::from_iter(self.families.of(&HEADLINES).chain(STATES)).join("|");
        let oldest = self.server.instant(OLDEST)?;
        let (mut series, mut updates) = (Vec::new(), Vec::new());
        if let Some((now, age)) = oldest.iter().flat_map(Series::points).next() {
            let (wanted, span) =
                (if self.history.is_some() { &headlines } else { EVERYTHING }, age + 0.01);
            series = self.server.raw(&selector(wanted, None), span, now)?;
            if let Some(instance) = self.focus.as_ref().map(|focus| focus.instance.clone()) {
                series.retain(|series| series.label("instance") != Some(&instance));
                series.extend(self.server.raw(
                    &selector(EVERYTHING, Some(&instance)),
                    span,
                    now,
                )?);
                updates.extend(self.past(&instance, now)?);
            }
        }
        let down = self.server.instant(DOWN)?;
        self.admit(series.iter().filter(|series| series.name() == FRAME_TIME).chain(&down));

        let by_instance = Scrapes::by_instance(&series);
        let (down, window): (HashSet<_>, _) =
            (down.iter().filter_map(|series| series.label("instance")).collect(), self.step());
        for (instance, host) in &mut self.hosts {
            let frame = by_instance
                .get(&**instance)
                .and_then(|scrapes| self.families.frame(scrapes.latest()?, window));
            updates.push(match frame.filter(|_| !down.contains(&**instance)) {
                Some(mut frame) => {
                    let focus = self.focus.as_mut().filter(|focus| focus.instance == *instance);
                    focus
                        .into_iter()
                        .flat_map(|focus| &mut focus.lookout)
                        .for_each(|lookout| lookout.notice(&mut frame));
                    host.liveness.heard(frame)
                }
                None => {
                    host.liveness.lost(format!("Prometheus cannot scrape {}", printable(instance)))
                }
            });
        }
        let complaint =
            || format!("Prometheus at {} has no metrics of `rocount-top serve`", self.server.name);
        updates.push(Update::Round(self.hosts.is_empty().then(complaint)));
        Ok(updates)
    }

    /// A host goes by its own name, unless another target has that too.
    fn admit<'s>(&mut self, stamps: impl Iterator<Item = &'s Series> + Clone) {
        let named = stamps.filter_map(|series| {
            Some((series.label("instance").unwrap_or_default(), series.label("host")?))
        });
        for (instance, host) in named.clone() {
            if !self.hosts.contains_key(instance) {
                let is_shared = named.clone().any(|other| other.1 == host && other.0 != instance)
                    || self.hosts.values().any(|other| *other.name == *host);
                let name: Arc<str> =
                    printable(&if is_shared { format!("{host} {instance}") } else { host.into() })
                        .into();
                self.hosts
                    .insert(instance.into(), Host { liveness: Liveness::of(name.clone()), name });
                // It may have metrics that no other has.
                self.learnt = None;
            }
        }
    }

    /// The past of the host in focus, unless it has been fetched.
    fn past(&mut self, instance: &str, now: f64) -> Result<Option<Update>, String> {
        let (step, Some(capacity)) = (self.step(), self.history) else { return Ok(None) };
        let (Some(Focus { lookout: lookout @ None, .. }), Some(host)) =
            (&mut self.focus, self.hosts.get(instance))
        else {
            return Ok(None);
        };
        let (count, seconds) = (capacity.min(MOST_PAST_FRAMES), step.as_secs_f64());
        let series = self.server.raw(
            &selector(EVERYTHING, Some(instance)),
            seconds * (count + 1) as f64,
            now,
        )?;
        let scrapes = Scrapes::by_instance(&series).remove(instance).unwrap_or_default();
        let (mut history, lookout) = (History::new(capacity), lookout.insert(Lookout::default()));
        for samples in scrapes.at_each((1..=count).rev().map(|back| now - seconds * back as f64)) {
            let frame =
                samples.and_then(|samples| self.families.frame(samples, step)).map(|mut frame| {
                    frame.host = host.name.clone();
                    lookout.notice(&mut frame);
                    frame
                });
            let frame = frame.or_else(|| {
                Some(history.shown()?.gone_stale(step, "Prometheus has nothing from then"))
            });
            frame.into_iter().for_each(|frame| history.push(Arc::new(frame)));
        }
        Ok(Some(Update::Past(Box::new(history))))
    }
}

/// JSON's escapes are PromQL's too.
fn selector(families: &str, instance: Option<&str>) -> String {
    let instance = instance
        .map(|instance| format!(",instance={}", serde_json::Value::from(instance)))
        .unwrap_or_default();
    format!("{{__name__=~\"{families}\"{instance}}}")
}
