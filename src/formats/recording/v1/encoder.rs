use std::collections::HashMap;
use std::sync::Arc;

use super::names::Name;
use super::shape::{have_same_catalogues, have_same_shape};
use super::stacks::{StackNumbers, StackWriter};
use super::{nanoseconds, numbers, pack, wire};
use crate::model::{AgentFrame, Diagnosis, Frame, Metric, since_epoch};

/// Writes each frame as its difference from the one before.
#[derive(Clone, Default)]
pub struct Encoder {
    with_catalogues: bool,
    metrics: MetricTable,
    stacks: StackNumbers,
    previous: Option<Arc<Frame>>,
    /// Each agent's numbers in the previous frame.
    numbers: Vec<Vec<f64>>,
}

impl Encoder {
    /// Also writes all that each agent offers, which only a picker needs.
    pub fn with_catalogues() -> Self {
        Self { with_catalogues: true, ..Self::default() }
    }

    /// Appends one record to `bytes`.
    pub fn encode(&mut self, frame: &Arc<Frame>, bytes: &mut Vec<u8>) {
        let previous = self.previous.replace(frame.clone());
        let mut writer = numbers::Writer::default();
        let mut agents = Vec::new();
        self.numbers.resize(frame.agents.len(), Vec::new());
        for (index, agent) in frame.agents.iter().enumerate() {
            let before = previous.as_ref().and_then(|previous| previous.agents.get(index));
            let record = self.agent_record(agent, before);
            let has_new_shape = record.0.is_some();
            if has_new_shape {
                self.numbers[index].clear();
            }
            writer.write(agent, &mut self.numbers[index]);
            agents.push(record);
        }
        let record = wire::Record(
            nanoseconds(since_epoch(frame.time)),
            nanoseconds(frame.window),
            frame.monitor_cpu,
            self.head(frame, previous.as_deref()),
            self.metrics.unwritten.drain(..).map(|metric| (&*metric).into()).collect(),
            agents,
            frame.events.iter().map(Into::into).collect(),
            writer.finish().into(),
        );
        pack(&record, bytes);
    }

    /// `None` if it would say nothing new.
    fn head(&mut self, frame: &Frame, previous: Option<&Frame>) -> Option<wire::Head> {
        let same_diagnoses = previous.is_some_and(|it| diagnoses(it).eq(diagnoses(frame)));
        let mut writer = StackWriter::new(&mut self.stacks);
        let new = diagnoses(frame).filter(|_| !same_diagnoses);
        let stored = new.map(|(agent, diagnosis)| writer.diagnosis(agent, diagnosis)).collect();
        let stacks = writer.finish(&frame.stacks);
        let facts = |it: &Frame| (it.host.clone(), it.simulated, it.has_gpus, it.dropped_before);
        let is_same = same_diagnoses && previous.map(facts) == Some(facts(frame));
        (!is_same || stacks.is_some()).then(|| wire::Head {
            host: frame.host.clone(),
            simulated: frame.simulated,
            has_gpus: frame.has_gpus,
            dropped_before: frame.dropped_before.try_into().ok(),
            diagnoses: stored,
            same_diagnoses: same_diagnoses && diagnoses(frame).next().is_some(),
            stacks,
        })
    }

    fn agent_record(
        &mut self,
        agent: &AgentFrame,
        before: Option<&AgentFrame>,
    ) -> wire::AgentRecord {
        let is_same_shape = before.is_some_and(|before| have_same_shape(before, agent));
        let shape = (!is_same_shape).then(|| Box::new(wire::Shape::new(agent, &mut self.metrics)));
        let has_new_catalogues = self.with_catalogues
            && !before.is_some_and(|before| have_same_catalogues(before, agent));
        let catalogues = has_new_catalogues.then(|| {
            agent.catalogues.iter().map(|c| wire::Catalogue::new(c, &mut self.metrics)).collect()
        });
        let old_evidence = before.and_then(|before| Some(&before.verdict.as_ref()?.evidence));
        let verdict = agent.verdict.as_ref().map(|verdict| {
            let is_new = old_evidence != Some(&verdict.evidence);
            (Name(verdict.kind), is_new.then(|| verdict.evidence.clone()))
        });
        wire::AgentRecord(shape, catalogues, verdict, agent.outlier.clone().map(Into::into))
    }
}

/// Each with its agent's place in the frame.
fn diagnoses(frame: &Frame) -> impl Iterator<Item = (usize, &Diagnosis)> {
    frame.agents.iter().enumerate().filter_map(|(at, it)| Some((at, it.diagnosis.as_deref()?)))
}

/// Numbers the metrics in the order in which they first appear.
#[derive(Clone, Default)]
pub struct MetricTable {
    /// By their stored bytes, so that equal metrics of different GPUs share a number.
    numbers: HashMap<Vec<u8>, u32>,
    unwritten: Vec<Arc<Metric>>,
}

impl MetricTable {
    pub fn number(&mut self, metric: &Arc<Metric>) -> u32 {
        let key =
            rmp_serde::to_vec(&wire::Metric::from(&**metric)).expect("a metric can be stored");
        let next = self.numbers.len() as u32;
        *self.numbers.entry(key).or_insert_with(|| {
            self.unwritten.push(metric.clone());
            next
        })
    }
}
