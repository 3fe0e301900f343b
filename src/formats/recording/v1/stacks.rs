//! Stacks, and the diagnoses that refer to them, to and from their stored forms.
//!
//! Lines and calls are numbered as they first appear, so a known stack is stored as one number.

use std::collections::HashMap;
use std::sync::Arc;

use super::names::Name;
use super::{Damage, wire};
use crate::model::{
    Blame, CodeLine, Diagnosis, Finding, MAX_STACK_DEPTH, Place, ProcessStacks, Rank, Sample, Stack,
};

/// Past this many calls, an encoder begins again, so that a stream of any length fits.
const RESTART_AT: usize = 20_000;
const MAX_CALLS: usize = 500_000;

#[derive(Clone, Default)]
pub struct StackNumbers {
    lines: HashMap<Arc<CodeLine>, u32>,
    calls: HashMap<Stack, u32>,
}

/// Writes the stacks of one record.
pub struct StackWriter<'a> {
    numbers: &'a mut StackNumbers,
    stored: wire::Stacks,
}

impl<'a> StackWriter<'a> {
    pub fn new(numbers: &'a mut StackNumbers) -> Self {
        let restarts = numbers.calls.len() > RESTART_AT;
        if restarts {
            *numbers = StackNumbers::default();
        }
        Self { numbers, stored: wire::Stacks { restarts, ..wire::Stacks::default() } }
    }

    pub fn diagnosis(&mut self, agent: usize, diagnosis: &Diagnosis) -> wire::Diagnosis {
        let Diagnosis {
            findings,
            unsure,
            step_seconds,
            stacks_gap,
            steady: _,
            steady_seconds: _,
            stalls: _,
            waiting_for_straggler: _,
            undecided: _,
        } = diagnosis.clone();
        let store = |Finding { kind, lost, pid, evidence, advice, blame }| wire::Finding {
            kind: kind.name().into(),
            lost,
            pid,
            evidence,
            advice,
            places: blame.places.iter().map(|it| (self.number(&it.stack), it.share)).collect(),
            stacks: blame.stacks.iter().map(|(it, share)| (self.number(it), *share)).collect(),
        };
        let findings = findings.into_iter().map(store).collect();
        let stacks_gap = stacks_gap.as_ref().map(Into::into);
        wire::Diagnosis { agent, findings, unsure, step_seconds, stacks_gap }
    }

    /// `None` if there is nothing to store.
    pub fn finish(mut self, processes: &[ProcessStacks]) -> Option<wire::Stacks> {
        for ProcessStacks { pid, rank, samples, gap } in processes {
            let store = |(sample, seconds): &(Sample, f64)| {
                let Sample { role, activity, is_running, stack } = sample;
                let microseconds = (seconds * 1e6).round() as u64;
                wire::Sample(
                    self.number(stack),
                    Name(*role),
                    Name(*activity),
                    *is_running,
                    microseconds,
                )
            };
            let samples = samples.iter().map(store).collect();
            let gap = gap.as_ref().map(Into::into);
            self.stored.processes.push(wire::ProcessStacks {
                pid: *pid,
                rank: rank.map(|rank| (rank.number, rank.launcher)),
                samples,
                gap,
            });
        }
        let stored = self.stored;
        (stored.restarts || !stored.calls.is_empty() || !processes.is_empty()).then_some(stored)
    }

    fn number(&mut self, stack: &Stack) -> u32 {
        if let Some(&number) = self.numbers.calls.get(stack) {
            return number;
        }
        let caller = stack.caller().map(|caller| self.number(caller));
        let next_line = self.numbers.lines.len() as u32;
        let line = *self.numbers.lines.entry(stack.innermost().clone()).or_insert_with_key(|it| {
            self.stored.lines.push((it.function.clone(), it.file.clone(), it.line, it.is_library));
            next_line
        });
        self.stored.calls.push((line, caller));
        let number = self.numbers.calls.len() as u32;
        self.numbers.calls.insert(stack.clone(), number);
        number
    }
}

#[derive(Default)]
pub struct StackReader {
    lines: Vec<Arc<CodeLine>>,
    calls: Vec<Stack>,
}

impl StackReader {
    /// It must come before the diagnoses of the same record.
    pub fn read(&mut self, stored: wire::Stacks) -> Result<Vec<ProcessStacks>, Damage> {
        if stored.restarts {
            *self = Self::default();
        }
        let count =
            (self.calls.len() + stored.calls.len()).max(self.lines.len() + stored.lines.len());
        if count > MAX_CALLS {
            return Err(Damage::new("it has too many stacks"));
        }
        for (function, file, line, is_library) in stored.lines {
            self.lines.push(Arc::new(CodeLine::new(&function, &file, line, is_library)));
        }
        for (line, caller) in stored.calls {
            let line = self.lines.get(line as usize).ok_or_else(unknown)?.clone();
            let stack = Stack::new(line, caller.map(|caller| self.stack(caller)).transpose()?);
            if stack.depth() > MAX_STACK_DEPTH {
                return Err(Damage::new("a stack is too deep"));
            }
            self.calls.push(stack);
        }
        let sample = |wire::Sample(call, Name(role), Name(activity), is_running, microseconds)| {
            let stack = self.stack(call)?;
            Ok((Sample { role, activity, is_running, stack }, microseconds as f64 / 1e6))
        };
        let process = |wire::ProcessStacks { pid, rank, samples, gap }| {
            let samples = samples.into_iter().map(sample).collect::<Result<_, _>>()?;
            let rank = rank.map(|(number, launcher)| Rank { number, launcher });
            Ok(ProcessStacks { pid, rank, samples, gap: gap.map(Into::into) })
        };
        stored.processes.into_iter().map(process).collect()
    }

    /// With its agent's place in the frame.
    pub fn diagnosis(&self, stored: wire::Diagnosis) -> Result<(usize, Arc<Diagnosis>), Damage> {
        let wire::Diagnosis { agent, findings, unsure, step_seconds, stacks_gap } = stored;
        let stacks_gap = stacks_gap.map(Into::into);
        let mut diagnosis = Diagnosis { unsure, step_seconds, stacks_gap, ..Diagnosis::default() };
        for wire::Finding { kind, lost, pid, evidence, advice, places, stacks } in findings {
            let Ok(kind) = kind.parse() else { continue };
            let places = self.shares(places)?.into_iter();
            let places = places.map(|(stack, share)| Place { stack, share }).collect();
            let blame = Blame { places, stacks: self.shares(stacks)? };
            diagnosis.findings.push(Finding { kind, lost, pid, evidence, advice, blame });
        }
        Ok((agent, Arc::new(diagnosis)))
    }

    fn shares(&self, stored: Vec<(u32, f64)>) -> Result<Vec<(Stack, f64)>, Damage> {
        stored.into_iter().map(|(call, share)| Ok((self.stack(call)?, share))).collect()
    }

    fn stack(&self, call: u32) -> Result<Stack, Damage> {
        self.calls.get(call as usize).cloned().ok_or_else(unknown)
    }
}

fn unknown() -> Damage {
    Damage::new("it names an unknown stack")
}
