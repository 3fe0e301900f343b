//! Which targets Prometheus has, and whether their latest scrapes are current.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use strum::VariantArray;

use super::api::{QueryError, Server};
use crate::formats::prometheus::Series;
use crate::formats::prometheus::scrapes::Scrapes;
use crate::formats::prometheus::target::{Exporter, Target, selector, series_of_each};
use crate::model::display::{printable, short_duration};

/// In seconds. Samples that reach a server through others may all be this late.
const MAX_DELAY: f64 = 30.0;
/// A target is late after this many intervals plus [`SLACK`] seconds, since a scrape may itself
/// take a whole interval.
const LATE_INTERVALS: f64 = 3.0;
const SLACK: f64 = 2.0;
/// As long as an instant query looks back.
const LOOK_BACK: f64 = 300.0;
/// In one round. Past that, a target is taken to have the interval of its job.
const MAX_INTERVAL_QUERIES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Status {
    /// The time of its latest scrape, in seconds.
    Current(f64),
    /// Prometheus tries, and fails.
    Down,
    /// It has left the config, or its page is empty. It has the time of the last values, if known.
    Dropped(Option<f64>),
}

#[derive(Default)]
pub struct Roster {
    /// By the server's clock, in seconds. VictoriaMetrics sets it back until its samples are complete.
    pub now: f64,
    listed: BTreeMap<Target, Status>,
    /// The `up` series that are 0, by `instance`.
    failing: HashMap<String, Vec<Series>>,
    /// The seconds between scrapes.
    intervals: BTreeMap<Target, f64>,
    intervals_of_jobs: HashMap<String, f64>,
}

impl Roster {
    pub fn update(&mut self, server: &Server) -> Result<(), QueryError> {
        let number = |query| Ok(server.instant(query)?.first().and_then(Series::value));
        let is_first = self.now == 0.0;
        let now = number("vector(time())")?.unwrap_or_default();
        let newest = number("max(timestamp(up))")?.unwrap_or(now).max(now - MAX_DELAY);
        self.failing.clear();
        for up in server.instant("up == 0")? {
            self.failing
                .entry(up.label("instance").unwrap_or_default().into())
                .or_default()
                .push(up);
        }
        self.listed.clear();
        if is_first && !self.failing.is_empty() {
            self.add_those_down(server)?;
        }
        let mut queries_left = MAX_INTERVAL_QUERIES;
        for &exporter in Exporter::VARIANTS {
            let times = exporter.for_each_target(|marker| format!("timestamp({marker})"));
            for series in server.instant(&times)? {
                let (target, Some(time)) = (Target::of(exporter, &series), series.value()) else {
                    continue;
                };
                let status = if self.is_failing(&target) {
                    Status::Down
                } else if self.is_late(server, &target, time, newest - time, &mut queries_left)? {
                    Status::Dropped(Some(time))
                } else {
                    Status::Current(time)
                };
                self.listed.insert(target, status);
            }
        }
        self.now = now;
        Ok(())
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> + Clone {
        self.listed.keys()
    }

    pub fn status(&self, target: &Target) -> Status {
        match self.listed.get(target) {
            Some(&status) => status,
            None if self.is_failing(target) => Status::Down,
            None => Status::Dropped(None),
        }
    }

    /// Why a target has no current scrape. `last_seen` is the time of the last that we know of.
    pub fn absence(&self, target: &Target, last_seen: Option<f64>) -> String {
        let instance = printable(target.instance());
        let Status::Dropped(time) = self.status(target) else {
            return format!("Prometheus cannot scrape {instance}");
        };
        let age = time.or(last_seen).and_then(|it| Duration::try_from_secs_f64(self.now - it).ok());
        match age {
            Some(age) => {
                format!("Prometheus has had no values from {instance} for {}", short_duration(age))
            }
            None => format!("Prometheus has no values from {instance}"),
        }
    }

    /// For when the scrape config may have changed.
    pub fn forget_intervals(&mut self) {
        self.intervals.clear();
        self.intervals_of_jobs.clear();
    }

    /// Those that were seen within the hour, and that Prometheus now fails to scrape.
    fn add_those_down(&mut self, server: &Server) -> Result<(), QueryError> {
        for &exporter in Exporter::VARIANTS {
            let seen = exporter.for_each_target(|marker| format!("last_over_time({marker}[1h])"));
            for series in server.instant(&format!("{seen} and on (job, instance) up == 0"))? {
                let target = Target::of(exporter, &series);
                if self.is_failing(&target) {
                    self.listed.insert(target, Status::Down);
                }
            }
        }
        Ok(())
    }

    fn is_failing(&self, target: &Target) -> bool {
        self.failing.get(target.instance()).into_iter().flatten().any(|up| target.is_subject_of(up))
    }

    /// After Prometheus restarts without a target, its last values stay for five minutes.
    fn is_late(
        &mut self,
        server: &Server,
        target: &Target,
        time: f64,
        age: f64,
        queries_left: &mut usize,
    ) -> Result<bool, QueryError> {
        let is_late = |interval: &f64| age > LATE_INTERVALS * interval + SLACK;
        let job = target.label("job");
        let may_be_late = self.intervals_of_jobs.get(job).map_or(age > SLACK, is_late);
        if may_be_late && !self.intervals.contains_key(target) && *queries_left > 0 {
            *queries_left -= 1;
            if let Some(interval) = interval_of(server, target, time)? {
                self.intervals.insert(target.clone(), interval);
                self.intervals_of_jobs.entry(job.into()).or_insert(interval);
            }
        }
        Ok(self.intervals.get(target).or(self.intervals_of_jobs.get(job)).is_some_and(is_late))
    }
}

/// The usual seconds between its scrapes up to `time`. `None` if there was only one.
fn interval_of(server: &Server, target: &Target, time: f64) -> Result<Option<f64>, QueryError> {
    let answer =
        server.raw(&selector(&target.exporter.marker_pattern(), &[target]), LOOK_BACK, time)?;
    let scrapes = Scrapes::of(target.exporter, series_of_each(&[target], &answer).concat());
    Ok(scrapes.usual_interval_millis().map(|millis| millis as f64 / 1e3))
}
