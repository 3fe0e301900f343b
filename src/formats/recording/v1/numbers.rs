//! An agent's numbers, each as its distance from what the numbers before it predict.
//!
//! Writer and reader must predict alike to the last bit, so none of this arithmetic may change.

use super::Damage;
use crate::model::{AgentFrame, Fold, Reading};

/// A code is a varint. An even one is a run of exact predictions, this one is followed by the
/// number's eight bytes, and a higher odd one is a whole number's distance.
const VERBATIM: u64 = 1;
const MAX_EXACT_INTEGER: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// Maps 0, -1, 1, -2 and so on to 0, 1, 2, 3, so that a small distance takes few bytes.
fn zigzag(distance: i64) -> u64 {
    ((distance << 1) ^ (distance >> 63)) as u64
}

fn from_zigzag(code: u64) -> i64 {
    (code >> 1) as i64 ^ -((code & 1) as i64)
}

/// Visits every number in the order of the format, and leaves them in `past`. `code` is given the
/// number that `agent` has and its prediction, and returns the true one.
fn walk<E>(
    agent: &AgentFrame,
    past: &mut Vec<f64>,
    mut code: impl FnMut(f64, f64) -> Result<f64, E>,
) -> Result<(), E> {
    let mut next = 0;
    for reading in agent.all_readings() {
        let first = next;
        // Instances rise and fall together. This is the last one's value, before and now.
        let mut neighbour = None;
        for value in reading.instances.iter().flat_map(|instance| instance.value) {
            let before = past.get(next).copied().unwrap_or(0.0);
            let guess = match neighbour {
                Some((was, is)) if was == before => is,
                Some((was, is)) if was != 0.0 => before * (is / was),
                _ => before,
            };
            let value = code(value, guess)?;
            neighbour = Some((before, value));
            store(past, &mut next, value);
        }
        let mut folded = fold(reading.metric.fold, &past[first..next]);
        for (nth, value) in figures(reading).into_iter().enumerate() {
            let guess = folded.take().filter(|_| nth == 0).or(past.get(next).copied());
            if let Some(value) = value {
                let value = code(value, guess.unwrap_or(0.0))?;
                store(past, &mut next, value);
            }
        }
    }
    Ok(())
}

/// A copy of the model's rule, which is free to change while this is not.
fn fold(fold: Fold, values: &[f64]) -> Option<f64> {
    let all = values.iter().copied();
    match fold {
        Fold::Sum => all.reduce(|sum, value| sum + value),
        Fold::Mean => all.reduce(|sum, value| sum + value).map(|sum| sum / values.len() as f64),
        Fold::Min => all.reduce(f64::min),
        Fold::Max => all.reduce(f64::max),
    }
}

fn store(past: &mut Vec<f64>, next: &mut usize, value: f64) {
    match past.get_mut(*next) {
        Some(place) => *place = value,
        None => past.push(value),
    }
    *next += 1;
}

fn figures(reading: &Reading) -> [Option<f64>; 4] {
    [reading.measured(), reading.coverage, reading.limit, reading.stddev]
}

/// Zero for a prediction too large to be whole.
fn rounded(guess: f64) -> i64 {
    if guess.abs() < MAX_EXACT_INTEGER { guess.round() as i64 } else { 0 }
}

#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    run: u64,
}

impl Writer {
    pub fn write(&mut self, agent: &AgentFrame, past: &mut Vec<f64>) {
        let Ok(()) = walk(agent, past, |value, guess| {
            self.number(value, guess);
            Ok::<_, std::convert::Infallible>(value)
        });
    }

    fn number(&mut self, value: f64, guess: f64) {
        // A NaN's bits may differ between machines, so it is never taken for a prediction.
        if value.to_bits() == guess.to_bits() && !guess.is_nan() {
            self.run += 1;
            return;
        }
        self.end_run();
        if value.abs() < MAX_EXACT_INTEGER && (value as i64 as f64).to_bits() == value.to_bits() {
            let distance = value as i64 - rounded(guess);
            self.varint(2 * zigzag(distance) + 3);
        } else {
            self.varint(VERBATIM);
            self.bytes.extend(value.to_le_bytes());
        }
    }

    fn end_run(&mut self) {
        if let Some(more) = std::mem::take(&mut self.run).checked_sub(1) {
            self.varint(2 * more);
        }
    }

    fn varint(&mut self, mut code: u64) {
        while code >= 0x80 {
            self.bytes.push(code as u8 | 0x80);
            code >>= 7;
        }
        self.bytes.push(code as u8);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.end_run();
        self.bytes
    }
}

pub struct Reader<'a> {
    bytes: &'a [u8],
    run: u64,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, run: 0 }
    }

    /// Replaces every number of `agent`.
    pub fn read(&mut self, agent: &mut AgentFrame, past: &mut Vec<f64>) -> Result<(), Damage> {
        walk(agent, past, |_, guess| {
            self.number(guess).ok_or_else(|| Damage::new("its numbers end early"))
        })?;
        let places = agent.all_readings_mut().flat_map(|reading| {
            let Reading { value, coverage, limit, stddev, instances, .. } = reading;
            let figures = [value.as_mut().ok(), coverage.as_mut(), limit.as_mut(), stddev.as_mut()];
            instances
                .iter_mut()
                .flat_map(|instance| &mut instance.value)
                .chain(figures.into_iter().flatten())
        });
        for (place, value) in places.zip(past) {
            *place = *value;
        }
        Ok(())
    }

    fn number(&mut self, guess: f64) -> Option<f64> {
        if self.run > 0 {
            self.run -= 1;
            return Some(guess);
        }
        Some(match self.varint()? {
            VERBATIM => f64::from_le_bytes(self.bytes.split_off(..8)?.try_into().ok()?),
            code if code % 2 == 0 => {
                self.run = code / 2;
                guess
            }
            code => {
                let distance = from_zigzag((code - 3) / 2);
                rounded(guess).wrapping_add(distance) as f64
            }
        })
    }

    fn varint(&mut self) -> Option<u64> {
        let mut code = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.bytes.split_off_first()?;
            code |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Some(code);
            }
        }
        None
    }
}
