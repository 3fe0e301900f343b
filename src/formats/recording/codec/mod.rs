//! Frames as bytes, without loss: for history, recordings and other hosts.
//!
//! A record holds only what differs from the frame before it, so records decode in order, from the
//! first that an encoder made. `docs/recordings.md` gives the format. The model's own types are in
//! it by the names of their fields and variants: those can be added to, and never renamed.

mod numbers;
mod record;
mod shape;
#[cfg(test)]
pub mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::record::{AgentRecord, Head, Record};
use self::shape::{Offer, Shape};
use crate::model::{AgentFrame, Frame, Metric, Verdict};

/// The most bytes in one record.
pub const LARGEST_RECORD: usize = 8 << 20;
const MOST_METRICS: usize = 100_000;
const DEEPEST: usize = 16;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("a frame is damaged: {0}")]
pub struct Damage(String);

impl Damage {
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

pub fn pack(value: &impl Serialize, bytes: &mut Vec<u8>) {
    rmp_serde::encode::write_named(bytes, value).expect("writing to memory succeeds");
}

/// Takes one value off the front of `bytes`.
pub fn unpack<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, Damage> {
    let mut reader = rmp_serde::Deserializer::new(bytes);
    reader.set_max_depth(DEEPEST);
    Deserialize::deserialize(&mut reader).map_err(Damage::new)
}

pub fn nanoseconds(time: SystemTime) -> u64 {
    saturated(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

pub fn time_at(nanoseconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds)
}

fn saturated(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[derive(Clone, Default)]
pub struct Encoder {
    /// Whether all that each agent offers goes along, which only a picker needs.
    with_catalogues: bool,
    metrics: Metrics,
    last: Option<Arc<Frame>>,
    /// Each agent's numbers in the last frame.
    numbers: Vec<Vec<f64>>,
}

/// Numbers the metrics in the order in which they are first met.
#[derive(Clone, Default)]
struct Metrics {
    known: HashMap<Vec<u8>, u32>,
    new: Vec<Arc<Metric>>,
}

impl Metrics {
    fn number(&mut self, metric: &Arc<Metric>) -> u32 {
        let (mut key, next) = (Vec::new(), self.known.len() as u32);
        rmp_serde::encode::write(&mut key, metric).expect("writing to memory succeeds");
        *self.known.entry(key).or_insert_with(|| {
            self.new.push(metric.clone());
            next
        })
    }
}

impl Encoder {
    pub fn with_catalogues() -> Self {
        Self { with_catalogues: true, ..Self::default() }
    }

    pub fn encode(&mut self, frame: &Arc<Frame>, bytes: &mut Vec<u8>) {
        let (last, mut writer) = (self.last.replace(frame.clone()), numbers::Writer::default());
        self.numbers.resize(frame.agents.len(), Vec::new());
        let agents =
            frame.agents.iter().zip(&mut self.numbers).enumerate().map(|(nth, (agent, past))| {
                let before = last.as_ref().and_then(|last| last.agents.get(nth));
                let is_reshaped = before.is_none_or(|before| !shape::is_same(before, agent));
                let shape = is_reshaped.then(|| Box::new(Shape::of(agent, &mut self.metrics)));
                let offers_anew = self.with_catalogues
                    && before.is_none_or(|b| !shape::offers_the_same(b, agent));
                let offers = offers_anew.then(|| {
                    agent.catalogues.iter().map(|c| Offer::of(c, &mut self.metrics)).collect()
                });
                if is_reshaped {
                    past.clear();
                }
                writer.write(agent, past);
                let verdict = agent.verdict.as_ref().map(|Verdict { kind, evidence }| {
                    let is_new = before
                        .and_then(|b| b.verdict.as_ref())
                        .is_none_or(|old| old.evidence != *evidence);
                    (*kind, is_new.then(|| evidence.clone()))
                });
                AgentRecord(shape, offers, verdict, agent.oddity.clone())
            });
        let agents = agents.collect();
        let head = Some(Head::of(frame))
            .filter(|head| last.as_deref().map(Head::of).as_ref() != Some(head));
        let (time, window) = (nanoseconds(frame.time), saturated(frame.window));
        let (metrics, events) = (std::mem::take(&mut self.metrics.new), frame.events.clone());
        pack(
            &Record(
                time,
                window,
                frame.own_cpu,
                head,
                metrics,
                agents,
                events,
                writer.finish().into(),
            ),
            bytes,
        );
    }
}

/// Of no more use once it has met damage.
#[derive(Default)]
pub struct Decoder {
    metrics: Vec<Arc<Metric>>,
    head: Option<Head>,
    /// Each agent as it last was, and its numbers.
    agents: Vec<(AgentFrame, Vec<f64>)>,
}

impl Decoder {
    /// Takes one record off the front of `bytes`.
    pub fn decode(&mut self, bytes: &mut &[u8]) -> Result<Frame, Damage> {
        let Record(time, window, own_cpu, head, metrics, agents, events, numbers) = unpack(bytes)?;
        self.metrics.extend(metrics);
        if self.metrics.len() > MOST_METRICS {
            return Err(Damage::new("it has too many metrics"));
        }
        self.head = head.or(self.head.take());
        let Head { host, simulated, has_gpus } =
            self.head.clone().ok_or_else(lacks_its_beginning)?;
        let (mut reader, mut known) =
            (numbers::Reader::new(&numbers), std::mem::take(&mut self.agents).into_iter());
        for record in agents {
            let (mut agent, mut past) = self.update(record, known.next())?;
            reader.read(&mut agent, &mut past)?;
            self.agents.push((agent, past));
        }
        let agents = self.agents.iter().map(|(agent, _)| agent.clone()).collect();
        let frame = Frame::new(time_at(time), Duration::from_nanos(window), host, agents);
        Ok(Frame { simulated, has_gpus, own_cpu, events, ..frame })
    }

    fn update(
        &self,
        AgentRecord(shape, offers, verdict, oddity): AgentRecord,
        before: Option<(AgentFrame, Vec<f64>)>,
    ) -> Result<(AgentFrame, Vec<f64>), Damage> {
        let (mut agent, past) = match (shape, before) {
            (None, before) => before.ok_or_else(lacks_its_beginning)?,
            (Some(shape), before) => {
                let (catalogues, verdict) =
                    before.map(|(old, _)| (old.catalogues, old.verdict)).unwrap_or_default();
                (AgentFrame { catalogues, verdict, ..shape.into_blank(&self.metrics)? }, Vec::new())
            }
        };
        if let Some(offers) = offers {
            let catalogues = offers.into_iter().map(|offer| offer.into_catalogue(&self.metrics));
            agent.catalogues = catalogues.collect::<Result<_, _>>()?;
        }
        let earlier = agent.verdict.take().map(|verdict| verdict.evidence);
        agent.verdict = verdict.map(|(kind, evidence)| Verdict {
            kind,
            evidence: evidence.or(earlier).unwrap_or_default(),
        });
        Ok((AgentFrame { oddity, ..agent }, past))
    }
}

fn lacks_its_beginning() -> Damage {
    Damage::new("it builds on one that is missing")
}
