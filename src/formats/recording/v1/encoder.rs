use std::collections::HashMap;
use std::sync::Arc;

use super::names::Name;
use super::shape::{have_same_catalogues, have_same_shape};
use super::{nanoseconds, numbers, pack, wire};
use crate::model::{AgentFrame, Frame, Metric, since_epoch};

/// Writes each frame as its difference from the one before.
#[derive(Clone, Default)]
pub struct Encoder {
    with_catalogues: bool,
    metrics: MetricTable,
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
        let is_same_head = previous.is_some_and(|previous| head(&previous) == head(frame));
        let record = wire::Record(
            nanoseconds(since_epoch(frame.time)),
            nanoseconds(frame.window),
            frame.monitor_cpu,
            (!is_same_head).then(|| head(frame)),
            self.metrics.unwritten.drain(..).map(|metric| (&*metric).into()).collect(),
            agents,
            frame.events.iter().map(Into::into).collect(),
            writer.finish().into(),
        );
        pack(&record, bytes);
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

fn head(frame: &Frame) -> wire::Head {
    let agents = frame.agents.iter().enumerate();
    let diagnoses =
        agents.filter_map(|(at, it)| Some(wire::Diagnosis::new(at, it.diagnosis.as_ref()?)));
    wire::Head {
        diagnoses: diagnoses.collect(),
        host: frame.host.clone(),
        simulated: frame.simulated,
        has_gpus: frame.has_gpus,
        dropped_before: frame.dropped_before.try_into().ok(),
    }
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
