//! Evaluates a compiled formula on the counts of one window.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Operator;
use super::compile::{Formula, Node};
use super::parse::Filter;
use crate::model::{
    Dimension, Fold, Gap, GapKind, Instance, Metric, MetricIndex, Position, Reading,
};

/// One number, or one for each position. NaN marks an instance that has no value.
#[derive(Debug, Clone, PartialEq)]
pub enum Values<'a> {
    One(f64),
    Many(Cow<'a, [Position]>, Cow<'a, [f64]>),
}

/// Gives the values of each input.
type Inputs<'a, 'f> = &'f dyn Fn(MetricIndex) -> Values<'a>;

impl Values<'_> {
    /// The instances as one value. A sum needs them all, while other folds skip missing ones.
    pub fn fold(&self, fold: Fold) -> f64 {
        match self {
            Self::One(value) => *value,
            Self::Many(_, values) => fold_values(fold, values),
        }
    }

    /// As a reading of `metric`. If an input is `missing`, only instances can have values.
    pub fn reading(&self, metric: &Arc<Metric>, missing: Option<&Gap>) -> Reading {
        let value = match (missing, self.fold(metric.fold)) {
            (Some(gap), _) => Err(gap.clone()),
            (None, value) if value.is_finite() => Ok(value),
            _ => Err(GapKind::NotScheduled.because("what the formula divides by was zero")),
        };
        let mut reading = Reading::new(metric, value);
        if let Self::Many(positions, values) = self
            && values.iter().any(|value| value.is_finite())
        {
            let absent = missing.map_or(GapKind::NotScheduled, |gap| gap.kind);
            let value = |value: f64| if value.is_finite() { Ok(value) } else { Err(absent) };
            let pairs = positions.iter().zip(&**values);
            reading.instances = pairs.map(|(&at, &v)| Instance { at, value: value(v) }).collect();
        }
        reading
    }

    /// A reading as an input. As in [`Symbol::of`](super::Symbol::of), a sensor is one number.
    pub fn of(reading: &Reading) -> Self {
        if reading.metric.is_sensor() || reading.instances.is_empty() {
            return Self::One(reading.measured().unwrap_or(f64::NAN));
        }
        let instances = reading.instances.iter();
        let values = instances.clone().map(|instance| instance.value.unwrap_or(f64::NAN));
        Self::Many(instances.map(|instance| instance.at).collect(), values.collect())
    }
}

fn fold_values(fold: Fold, values: &[f64]) -> f64 {
    let values = values.iter().copied();
    let folded = match fold {
        Fold::Sum => fold.apply(values),
        _ => fold.apply(values.filter(|value| !value.is_nan())),
    };
    folded.unwrap_or(f64::NAN)
}

impl Formula {
    /// Evaluates on counts over `elapsed` seconds. Rates are counts over one second.
    ///
    /// Dividing by zero gives NaN rather than AMD's 0, which would pass for a measurement.
    pub fn evaluate<'a>(&self, elapsed: f64, counter: Inputs<'a, '_>) -> Result<Values<'a>, Gap> {
        self.evaluate_with(elapsed, counter, counter)
    }

    /// The same, but `operand` gives the inputs that are outside any `reduce` or `select`.
    pub(super) fn evaluate_with<'a>(
        &self,
        elapsed: f64,
        counter: Inputs<'a, '_>,
        operand: Inputs<'a, '_>,
    ) -> Result<Values<'a>, Gap> {
        if self.has_unknown_constant {
            let cause =
                "it needs a property of the chip that is not known, such as its compute units";
            return Err(GapKind::Unsupported.because(cause));
        }
        Evaluation { elapsed, counter, operand }.evaluate(&self.node)
    }
}

struct Evaluation<'a, 'f> {
    elapsed: f64,
    counter: Inputs<'a, 'f>,
    operand: Inputs<'a, 'f>,
}

impl<'a> Evaluation<'a, '_> {
    fn by_instance(&self, node: &Node) -> Result<Values<'a>, Gap> {
        Self { operand: self.counter, ..*self }.evaluate(node)
    }

    fn evaluate(&self, node: &Node) -> Result<Values<'a>, Gap> {
        Ok(match node {
            Node::Number(value) => Values::One(*value),
            Node::Elapsed => Values::One(self.elapsed),
            Node::Counter(index) => (self.operand)(*index),
            Node::Chain(first, rest) => {
                rest.iter().try_fold(self.evaluate(first)?, |left, (operator, right)| {
                    combine(left, *operator, self.evaluate(right)?)
                })?
            }
            Node::Reduce(operand, fold, dimensions) => {
                reduce(self.by_instance(operand)?, *fold, dimensions)
            }
            Node::Select(operand, filters) => select(&self.by_instance(operand)?, filters)?,
            Node::Stack(dimension, layers) => {
                let positions = layers.iter().map(|&(at, _)| Position::along(*dimension, at));
                let sums = layers.iter().map(|(_, node)| Ok(self.evaluate(node)?.fold(Fold::Sum)));
                Values::Many(positions.collect(), sums.collect::<Result<_, Gap>>()?)
            }
        })
    }
}

fn combine<'a>(left: Values<'a>, operator: Operator, right: Values<'a>) -> Result<Values<'a>, Gap> {
    let apply = |left: f64, right: f64| match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide if right == 0.0 => f64::NAN,
        Operator::Divide => left / right,
    };
    Ok(match (unwrap_single(left), unwrap_single(right)) {
        (Values::One(left), Values::One(right)) => Values::One(apply(left, right)),
        (Values::One(left), Values::Many(at, right)) => {
            Values::Many(at, right.iter().map(|&right| apply(left, right)).collect())
        }
        (Values::Many(at, left), Values::One(right)) => {
            Values::Many(at, left.iter().map(|&left| apply(left, right)).collect())
        }
        (Values::Many(at, left), Values::Many(_, right)) if left.len() == right.len() => {
            Values::Many(at, left.iter().zip(&*right).map(|(&l, &r)| apply(l, r)).collect())
        }
        (Values::Many(_, left), Values::Many(_, right)) => {
            let cause =
                format!("the formula combines {} instances with {}", left.len(), right.len());
            return Err(GapKind::Error.because(cause).with_fix("wrap one side in reduce()"));
        }
    })
}

/// A lone instance is broadcast like a plain number.
fn unwrap_single(values: Values<'_>) -> Values<'_> {
    match &values {
        Values::Many(_, only) if only.len() == 1 => Values::One(only[0]),
        _ => values,
    }
}

fn reduce<'a>(values: Values<'a>, fold: Fold, dimensions: &[Dimension]) -> Values<'a> {
    let (positions, instances) = match &values {
        Values::Many(positions, instances) if !dimensions.is_empty() => (positions, instances),
        _ => return Values::One(values.fold(fold)),
    };
    let mut groups = BTreeMap::<Position, Vec<f64>>::new();
    for (position, &value) in positions.iter().zip(&**instances) {
        let kept = dimensions.iter().fold(*position, |at, &dimension| at.without(dimension));
        groups.entry(kept).or_default().push(value);
    }
    let folded = groups.values().map(|group| fold_values(fold, group)).collect();
    unwrap_single(Values::Many(groups.into_keys().collect(), folded))
}

fn select<'a>(values: &Values<'a>, filters: &[Filter]) -> Result<Values<'a>, Gap> {
    let (positions, instances): (&[Position], &[f64]) = match values {
        Values::One(value) if value.is_nan() => return Ok(Values::One(*value)),
        Values::One(value) => (&[Position::default()], &[*value]),
        Values::Many(positions, instances) => (positions, instances),
    };
    let narrowed = |position: Position| {
        filters.iter().try_fold(position, |at, (dimension, indices)| {
            let wanted = indices.contains(&at.index(*dimension).unwrap_or(0));
            wanted.then(|| if indices.len() == 1 { at.without(*dimension) } else { at })
        })
    };
    let (positions, kept): (Vec<_>, Vec<_>) =
        positions.iter().zip(instances).filter_map(|(&at, &v)| Some((narrowed(at)?, v))).unzip();
    if kept.is_empty() {
        return Err(GapKind::Unsupported.because("select() matches no instance"));
    }
    Ok(unwrap_single(Values::Many(positions.into(), kept.into())))
}
