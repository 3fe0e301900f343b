//! Chrome's JSON trace format, which Perfetto opens: a process for each agent, a counter track for
//! each metric. A track keeps showing its last value, so each gap is also drawn as a slice.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use serde_json::{Value, json};

use super::json::Number;
use crate::model::display::event_line;
use crate::model::{AgentId, Frame, GapKind, Reading, since_epoch};

/// A pause between frames that is longer than this, and than a window, is drawn as a gap.
const MIN_PAUSE_MICROS: u64 = 1_000_000;
/// Past this many tracks of ended processes, they are forgotten. Their last slices then stay open,
/// which viewers draw up to the end.
const MAX_ENDED_TRACKS: usize = 10_000;
const ENDED_AFTER_FRAMES: u64 = 10;
const BEGIN: &str = "b";
const END: &str = "e";

/// All times are in microseconds since 1970.
#[derive(Default)]
pub struct Trace {
    /// The pid in the trace for each agent of each host, and for the host itself.
    pids: BTreeMap<(String, Option<AgentId>), usize>,
    /// Of the host whose frame is being written. It is in `hosts` between frames.
    host: HostTracks,
    hosts: BTreeMap<Arc<str>, HostTracks>,
    tracks_begun: usize,
    output: Vec<u8>,
    has_entries: bool,
}

#[derive(Default)]
struct HostTracks {
    tracks: BTreeMap<TrackKey, Track>,
    last_frame_time: u64,
    last_window: u64,
    frame_count: u64,
}

/// The pid, and the track's name.
type TrackKey = (usize, String);

#[derive(Clone, Copy)]
struct Track {
    id: usize,
    value: Result<f64, GapKind>,
    /// The `frame_count` when it was last set.
    last_seen: u64,
}

impl Trace {
    pub fn frame(&mut self, frame: &Frame) -> Vec<u8> {
        self.host = self.hosts.remove(&frame.host).unwrap_or_default();
        // A value is the mean over the window that ends at its frame, so it is drawn from the start.
        let window = frame.window.as_micros() as u64;
        let end = since_epoch(frame.time).as_micros() as u64;
        let previous_end = mem::replace(&mut self.host.last_frame_time, end);
        let start = end.saturating_sub(window).max(previous_end.min(end));
        self.host.frame_count += 1;
        self.host.last_window = window;
        if start.saturating_sub(previous_end) > window.max(MIN_PAUSE_MICROS) {
            self.end_unseen_tracks(previous_end);
        }
        for agent in &frame.agents {
            let pid = self.pid(frame, Some(agent.id()));
            self.add_readings(pid, "", &agent.readings, start);
            for process in &agent.processes.list {
                let prefix = format!("{}: ", process.info.title());
                self.add_readings(pid, &prefix, &process.readings, start);
            }
        }
        self.end_unseen_tracks(start);
        self.forget_ended_tracks();
        for event in &frame.events {
            let pid = self.pid(frame, event.agent);
            let time = since_epoch(event.time).as_micros() as u64;
            let severity = event.severity;
            let args =
                json!({"message": event_line(event), "severity": severity, "count": event.count});
            self.write(&json!({
                "ph": "i", "s": "p", "pid": pid, "tid": pid, "ts": time,
                "name": event.kind.name(), "args": args,
            }));
        }
        self.hosts.insert(frame.host.clone(), mem::take(&mut self.host));
        mem::take(&mut self.output)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        let end = self.hosts.values().map(|host| host.last_frame_time).max().unwrap_or(0);
        for host in mem::take(&mut self.hosts).into_values() {
            let own_end = host.last_frame_time;
            let has_ended_early = end - own_end > host.last_window.max(MIN_PAUSE_MICROS);
            self.host = host;
            if has_ended_early {
                self.host.frame_count += 1;
                self.end_unseen_tracks(own_end);
            }
            for (key, track) in mem::take(&mut self.host.tracks) {
                let time = if track.value.is_ok() { own_end } else { end };
                self.write(&track.entry(&key, END, time));
            }
        }
        self.output.extend(if self.has_entries { "\n]\n" } else { "[]\n" }.bytes());
        mem::take(&mut self.output)
    }

    /// Also names the process in the trace, the first time.
    fn pid(&mut self, frame: &Frame, agent: Option<AgentId>) -> usize {
        let next = self.pids.len() + 1;
        let pid = *self.pids.entry((frame.host.to_string(), agent)).or_insert(next);
        if pid == next {
            let agent = agent.map(|id| format!(" {id}")).unwrap_or_default();
            let simulated = if frame.simulated { " (SIMULATED)" } else { "" };
            let args = json!({"name": format!("{}{agent}{simulated}", frame.host)});
            self.write(&json!({"ph": "M", "pid": pid, "name": "process_name", "args": args}));
        }
        pid
    }

    fn add_readings(&mut self, pid: usize, prefix: &str, readings: &[Reading], time: u64) {
        for Reading { metric, value, .. } in readings {
            let key = (pid, format!("{prefix}{} [{}]", metric.name, metric.unit.name()));
            // A track begins with its first value.
            if value.is_ok() || self.host.tracks.contains_key(&key) {
                self.set(key, value.as_ref().copied().map_err(|gap| gap.kind), time);
            }
        }
    }

    /// Begins a gap on each track that the current frame has not set.
    fn end_unseen_tracks(&mut self, time: u64) {
        let is_unseen =
            |track: &Track| track.value.is_ok() && track.last_seen < self.host.frame_count;
        let unseen = self.host.tracks.iter().filter(|(_, track)| is_unseen(track));
        for key in Vec::from_iter(unseen.map(|(key, _)| key.clone())) {
            self.set(key, Err(GapKind::NotScheduled), time);
        }
    }

    fn forget_ended_tracks(&mut self) {
        let has_ended =
            |track: &Track| track.last_seen + ENDED_AFTER_FRAMES < self.host.frame_count;
        if self.host.tracks.values().filter(|track| has_ended(track)).count() > MAX_ENDED_TRACKS {
            self.host.tracks.retain(|_, track| !has_ended(track));
        }
    }

    /// Only a change is written.
    fn set(&mut self, key: TrackKey, value: Result<f64, GapKind>, time: u64) {
        let before = self.host.tracks.get(&key).copied();
        let id = before.map_or(self.tracks_begun, |track| track.id);
        self.tracks_begun += usize::from(before.is_none());
        let track = Track { id, value, last_seen: self.host.frame_count };
        if before.is_none_or(|before| before.value != value) {
            if let Some(gap) = before.filter(|before| before.value.is_err()) {
                self.write(&gap.entry(&key, END, time));
            }
            self.write(&track.entry(&key, BEGIN, time));
        }
        self.host.tracks.insert(key, track);
    }

    fn write(&mut self, entry: &Value) {
        self.output.extend(if self.has_entries { b",\n" } else { b"[\n" });
        self.output.extend(entry.to_string().bytes());
        self.has_entries = true;
    }
}

impl Track {
    /// A value is a point on the counter track. A gap is one end of a slice, as `phase` says.
    fn entry(&self, (pid, name): &TrackKey, phase: &str, time: u64) -> Value {
        match self.value {
            Ok(value) => json!({
                "ph": "C", "pid": pid, "ts": time, "name": name, "args": {"value": Number(value)},
            }),
            Err(gap) => json!({
                "ph": phase, "pid": pid, "tid": pid, "ts": time, "cat": "gap",
                "id2": {"local": format!("{:#x}", self.id)},
                "name": format!("no value: {name}"), "args": {"gap": gap.name()},
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::frame_with_processes;

    #[test]
    fn the_tracks_of_ended_processes_do_not_pile_up() {
        let mut trace = Trace::default();
        for first in (0..30_000).step_by(300) {
            trace.frame(&frame_with_processes(first..first + 300));
        }
        assert!(
            trace.tracks_begun == 30_000 && trace.hosts.values().all(|it| it.tracks.len() < 15_000)
        );
    }
}
