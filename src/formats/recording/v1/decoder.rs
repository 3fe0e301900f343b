use std::sync::Arc;
use std::time::Duration;

use super::names::Name;
use super::stacks::StackReader;
use super::{Damage, numbers, unpack, wire};
use crate::model::{
    AgentFrame, Diagnosis, Frame, Metric, ProcessStacks, Verdict, from_epoch_nanos,
};

const MAX_METRICS: usize = 100_000;

/// Reads the records of one [`Encoder`](super::Encoder), in order. It cannot go on after an error.
#[derive(Default)]
pub struct Decoder {
    metrics: Vec<Arc<Metric>>,
    head: Option<wire::Head>,
    stacks: StackReader,
    diagnoses: Vec<(usize, Arc<Diagnosis>)>,
    agents: Vec<AgentState>,
}

/// An agent as of the last record.
struct AgentState {
    frame: AgentFrame,
    numbers: Vec<f64>,
}

impl Decoder {
    /// Takes one record off the front of `bytes`.
    pub fn decode(&mut self, bytes: &mut &[u8]) -> Result<Frame, Damage> {
        let wire::Record(time, window, monitor_cpu, head, metrics, agents, events, numbers) =
            unpack(bytes)?;
        self.metrics.extend(metrics.into_iter().map(|metric| Arc::new(metric.into())));
        if self.metrics.len() > MAX_METRICS {
            return Err(Damage::new("it has too many metrics"));
        }
        let stacks = head.map(|head| self.read_head(head)).transpose()?.unwrap_or_default();

        let mut reader = numbers::Reader::new(&numbers);
        let mut previous = std::mem::take(&mut self.agents).into_iter();
        for record in agents {
            let mut agent = self.apply(record, previous.next())?;
            reader.read(&mut agent.frame, &mut agent.numbers)?;
            self.agents.push(agent);
        }
        let mut agents: Vec<_> = self.agents.iter().map(|agent| agent.frame.clone()).collect();
        for (index, diagnosis) in &self.diagnoses {
            if let Some(agent) = agents.get_mut(*index) {
                agent.diagnosis = Some(diagnosis.clone());
            }
        }
        let head = self.head.as_ref().ok_or_else(missing_base)?;
        let window = Duration::from_nanos(window);
        Ok(Frame {
            simulated: head.simulated,
            has_gpus: head.has_gpus,
            monitor_cpu,
            dropped_before: head.dropped_before.map_or(0, u32::from),
            events: events.into_iter().map(Into::into).collect(),
            stacks,
            ..Frame::new(from_epoch_nanos(time), window, head.host.clone(), agents)
        })
    }

    /// Keeps what holds for later records too, and returns what does not.
    fn read_head(&mut self, mut head: wire::Head) -> Result<Vec<ProcessStacks>, Damage> {
        let stacks = self.stacks.read(head.stacks.take().unwrap_or_default())?;
        if !head.same_diagnoses {
            let diagnoses = head.diagnoses.drain(..).map(|it| self.stacks.diagnosis(it));
            self.diagnoses = diagnoses.collect::<Result<_, _>>()?;
        }
        self.head = Some(head);
        Ok(stacks)
    }

    fn apply(
        &self,
        record: wire::AgentRecord,
        previous: Option<AgentState>,
    ) -> Result<AgentState, Damage> {
        let wire::AgentRecord(shape, catalogues, verdict, outlier) = record;
        let mut agent = match shape {
            None => previous.ok_or_else(missing_base)?,
            Some(shape) => {
                let mut frame = shape.into_agent(&self.metrics)?;
                if let Some(previous) = previous {
                    frame.catalogues = previous.frame.catalogues;
                    frame.verdict = previous.frame.verdict;
                }
                AgentState { frame, numbers: Vec::new() }
            }
        };
        let frame = &mut agent.frame;
        if let Some(catalogues) = catalogues {
            let catalogues = catalogues.into_iter().map(|c| c.into_catalogue(&self.metrics));
            frame.catalogues = catalogues.collect::<Result<_, _>>()?;
        }
        let old_evidence = frame.verdict.take().map(|verdict| verdict.evidence);
        frame.verdict = verdict.map(|(Name(kind), evidence)| Verdict {
            kind,
            evidence: evidence.or(old_evidence).unwrap_or_default(),
        });
        frame.outlier = outlier.map(Into::into);
        Ok(agent)
    }
}

fn missing_base() -> Damage {
    Damage::new("it builds on one that is missing")
}
