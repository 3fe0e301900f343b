//! Chrome's JSON trace format, which Perfetto opens: a process for each agent, a counter track for
//! each metric. A track holds its last value, so each gap is also a slice beside it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::json::Number;
use crate::model::display::event_line;
use crate::model::{AgentId, Frame, GapKind, Reading, since_epoch};

#[derive(Default)]
pub struct Trace {
    /// The trace's pid for each host's agents, and for the host itself.
    processes: BTreeMap<(String, Option<AgentId>), usize>,
    tracks: BTreeMap<(usize, String), Track>,
    /// Of the last frame, in microseconds.
    time: u64,
    frames: u64,
    output: Vec<u8>,
    has_begun: bool,
}

struct Track {
    number: usize,
    value: Result<f64, GapKind>,
    last_seen: u64,
}

impl Trace {
    pub fn frame(&mut self, frame: &Frame) -> Vec<u8> {
        // A value is the mean of the window that ends at its frame.
        let (end, before) = (since_epoch(frame.time).as_micros() as u64, self.time);
        let start = end.saturating_sub(frame.window.as_micros() as u64).max(before.min(end));
        if start.saturating_sub(before) > (frame.window.as_micros() as u64).max(1_000_000) {
            self.end_tracks(before, |_| true);
        }
        (self.time, self.frames) = (end, self.frames + 1);
        for agent in &frame.agents {
            let pid = self.process(frame, Some(agent.id()));
            agent.readings.iter().for_each(|reading| self.reading(pid, "", reading, start));
            for process in &agent.processes.list {
                let owner = format!("{}: ", process.info.title());
                process
                    .readings
                    .iter()
                    .for_each(|reading| self.reading(pid, &owner, reading, start));
            }
        }
        let now = self.frames;
        self.end_tracks(start, |track| track.last_seen < now);
        for event in &frame.events {
            let (pid, time) =
                (self.process(frame, event.agent), since_epoch(event.time).as_micros() as u64);
            let details = json!({"message": event_line(event), "severity": event.kind.severity(), "count": event.count});
            self.add(&json!({"ph": "i", "s": "p", "pid": pid, "tid": pid, "ts": time, "name": event.kind.name(), "args": details}));
        }
        std::mem::take(&mut self.output)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        for ((pid, name), track) in std::mem::take(&mut self.tracks) {
            self.mark(pid, &name, &track, "e", self.time);
        }
        self.output.extend(if self.has_begun { "\n]\n" } else { "[]\n" }.bytes());
        std::mem::take(&mut self.output)
    }

    fn process(&mut self, frame: &Frame, agent: Option<AgentId>) -> usize {
        let next = self.processes.len() + 1;
        let pid = *self.processes.entry((frame.host.to_string(), agent)).or_insert(next);
        if pid == next {
            let parts = [
                Some(frame.host.to_string()),
                agent.map(|id| id.to_string()),
                frame.simulated.then(|| "(SIMULATED)".into()),
            ];
            let name = Vec::from_iter(parts.into_iter().flatten()).join(" ");
            self.add(
                &json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}}),
            );
        }
        pid
    }

    fn reading(&mut self, pid: usize, owner: &str, reading: &Reading, time: u64) {
        let value = reading.value.as_ref().copied().map_err(|gap| gap.kind);
        let key = (pid, format!("{owner}{} [{}]", reading.metric.name, reading.metric.unit.name()));
        // A track begins with its first value.
        if value.is_ok() || self.tracks.contains_key(&key) {
            self.set(key, value, time);
        }
    }

    fn end_tracks(&mut self, time: u64, is_over: impl Fn(&Track) -> bool) {
        let over = self.tracks.iter().filter(|(_, track)| track.value.is_ok() && is_over(track));
        for key in Vec::from_iter(over.map(|(key, _)| key.clone())) {
            self.set(key, Err(GapKind::NotScheduled), time);
        }
    }

    /// Only a change is written.
    fn set(&mut self, key: (usize, String), value: Result<f64, GapKind>, time: u64) {
        let (before, count) = (self.tracks.remove(&key), self.tracks.len());
        let track = Track {
            number: before.as_ref().map_or(count, |track| track.number),
            value,
            last_seen: self.frames,
        };
        if before.as_ref().is_none_or(|before| before.value != value) {
            before
                .iter()
                .filter(|before| before.value.is_err())
                .for_each(|gap| self.mark(key.0, &key.1, gap, "e", time));
            self.mark(key.0, &key.1, &track, "b", time);
        }
        self.tracks.insert(key, track);
    }

    /// A value as a point of its counter track, or with `phase` one end of a gap.
    fn mark(&mut self, pid: usize, name: &str, track: &Track, phase: &str, time: u64) {
        self.add(&match track.value {
            Ok(value) => json!({"ph": "C", "pid": pid, "ts": time, "name": name, "args": {"value": Number(value)}}),
            Err(gap) => {
                let (name, id) = (format!("no value: {name}"), json!({"local": format!("{:#x}", track.number)}));
                json!({"ph": phase, "pid": pid, "tid": pid, "ts": time, "cat": "gap", "id2": id, "name": name, "args": {"gap": gap.name()}})
            }
        });
    }

    fn add(&mut self, entry: &Value) {
        let separator = if std::mem::replace(&mut self.has_begun, true) { ",\n" } else { "[\n" };
        self.output.extend(separator.bytes().chain(entry.to_string().into_bytes()));
    }
}
