use std::collections::HashMap;
use std::sync::Arc;

use super::parse::{Expression, Term};
use super::{FormulaError, Operator};
use crate::model::{Dimension, Fold, InputError, Metric, MetricIndex, Unit};

/// Limits on an expression once the definitions that it names are written out.
const MAX_DEPTH: usize = 128;
const MAX_TERMS: usize = 20_000;

/// What a name in an expression stands for.
#[derive(Debug, Clone)]
pub enum Symbol {
    Constant(f64),
    Counter {
        index: MetricIndex,
        dimensions: Vec<(Dimension, usize)>,
        /// Whether it is an amount, which grows with the window, rather than a level or a ratio.
        is_amount: bool,
        /// How its instances combine. `None` if it has none.
        fold: Option<Fold>,
    },
    Defined(Expression),
    /// The length of the window in seconds.
    Elapsed,
}

impl Symbol {
    /// A metric as an input. A sensor is one number, since its figure need not be that of its parts.
    pub fn of(metric: &Metric, index: MetricIndex) -> Self {
        let dimensions = if metric.is_sensor() { Vec::new() } else { metric.dimensions.clone() };
        let fold = Some(metric.fold).filter(|_| !metric.is_sensor());
        Self::Counter { index, dimensions, is_amount: metric.is_rate(), fold }
    }
}

#[derive(Debug, Clone)]
pub struct Formula {
    pub(super) node: Arc<Node>,
    /// The counters that it reads, sorted.
    pub inputs: Vec<MetricIndex>,
    /// Those whose single instances matter, and not only their sum.
    pub spread_inputs: Vec<MetricIndex>,
    pub dimensions: Vec<(Dimension, usize)>,
    /// The power of the window's length that the result grows with: 1 for a count, 0 for a ratio.
    pub degree: i32,
    /// It does more with counters than add them, so they must count over the same time.
    pub is_coupled: bool,
    /// It has a factor of 100, which is how a definition says "percent".
    pub times_hundred: bool,
    /// How the instances of the result combine, while it has any.
    fold: Option<Fold>,
    /// It names a constant whose value is not known.
    pub(super) lacks_a_constant: bool,
    terms: usize,
    depth: usize,
}

#[derive(Debug)]
pub(super) enum Node {
    Number(f64),
    Counter(MetricIndex),
    Elapsed,
    Chain(Arc<Node>, Vec<(Operator, Arc<Node>)>),
    Reduce(Arc<Node>, Fold, Vec<Dimension>),
    Select(Arc<Node>, Vec<(Dimension, Vec<u16>)>),
    Stack(Dimension, Vec<(usize, Arc<Node>)>),
}

impl Formula {
    /// The unit of the result as a rate, and how its instances combine.
    pub fn unit(&self) -> (Unit, Fold) {
        let fold = self.fold.unwrap_or(Fold::Sum);
        match self.degree {
            1 => (Unit::PerSecond, fold),
            0 if self.times_hundred => (Unit::Percent, Fold::Mean),
            _ => (Unit::Count, fold),
        }
    }

    fn leaf(node: Node, degree: i32) -> Self {
        Self {
            times_hundred: matches!(node, Node::Number(100.0)),
            lacks_a_constant: matches!(node, Node::Number(value) if value.is_nan()),
            node: Arc::new(node),
            inputs: Vec::new(),
            spread_inputs: Vec::new(),
            fold: None,
            dimensions: Vec::new(),
            degree,
            is_coupled: false,
            terms: 1,
            depth: 1,
        }
    }

    /// Takes on what `operand` reads and costs.
    fn absorb(&mut self, operand: &Self) {
        self.inputs.extend(&operand.inputs);
        self.inputs.sort_unstable();
        self.inputs.dedup();
        for input in &operand.spread_inputs {
            if !self.spread_inputs.contains(input) {
                self.spread_inputs.push(*input);
            }
        }
        self.is_coupled |= operand.is_coupled;
        self.lacks_a_constant |= operand.lacks_a_constant;
        self.terms = self.terms.saturating_add(operand.terms);
        self.depth = self.depth.max(operand.depth);
    }

    fn around(self, node: Node) -> Self {
        Self { node: Arc::new(node), terms: self.terms + 1, depth: self.depth + 1, ..self }
    }
}

/// Resolves names, sharing each definition among the formulas that use it.
pub struct Compiler<'s> {
    symbols: &'s HashMap<String, Symbol>,
    compiled: HashMap<&'s str, Formula>,
    /// The definitions being written out, outermost first.
    open: Vec<&'s str>,
    depth: usize,
    /// Finding the nearest name is slow, and of no use for an error that nobody reads.
    pub suggests: bool,
}

type Compiled = Result<Formula, FormulaError>;

impl<'s> Compiler<'s> {
    pub fn new(symbols: &'s HashMap<String, Symbol>) -> Self {
        Self { symbols, compiled: HashMap::new(), open: Vec::new(), depth: 0, suggests: true }
    }

    /// The formula that `name` stands for. Errors point into its own definition.
    pub fn compile(&mut self, name: &str) -> Compiled {
        self.name(name, 1)
    }

    fn expression(&mut self, expression: &Expression) -> Compiled {
        let fail = |message: String| Err(FormulaError { column: expression.column, message });
        let too_deep = || fail(format!("definitions nest more than {MAX_DEPTH} deep"));
        if self.depth >= MAX_DEPTH {
            return too_deep();
        }
        self.depth += 1;
        let formula = self.term(expression);
        self.depth -= 1;
        match formula? {
            formula if formula.depth > MAX_DEPTH => too_deep(),
            formula if formula.terms > MAX_TERMS => {
                fail(format!("written out, this has more than {MAX_TERMS} terms"))
            }
            formula => Ok(formula),
        }
    }

    fn term(&mut self, Expression { column, term }: &Expression) -> Compiled {
        let fail = |message: String| Err(FormulaError { column: *column, message });
        match term {
            Term::Number(value) => Ok(Formula::leaf(Node::Number(*value), 0)),
            Term::Name(name) => self.name(name, *column),
            Term::Chain(first, rest) => self.chain(first, rest),
            Term::Reduce(operand, fold, dimensions) => {
                let mut formula = self.expression(operand)?;
                formula
                    .dimensions
                    .retain(|(d, _)| !dimensions.is_empty() && !dimensions.contains(d));
                if *fold != Fold::Sum || !dimensions.is_empty() {
                    formula.spread_inputs.clone_from(&formula.inputs);
                }
                formula.fold = Some(*fold).filter(|_| !dimensions.is_empty());
                let node = Node::Reduce(formula.node.clone(), *fold, dimensions.clone());
                Ok(formula.around(node))
            }
            Term::Select(operand, filters) => {
                let mut formula = self.expression(operand)?;
                for (dimension, indices) in filters {
                    if let Err(message) = narrow(&mut formula.dimensions, *dimension, indices) {
                        return fail(message);
                    }
                }
                formula.spread_inputs.clone_from(&formula.inputs);
                let node = Node::Select(formula.node.clone(), filters.clone());
                Ok(formula.around(node))
            }
            Term::Accumulate(counter) => fail(format!(
                "only the hardware can accumulate {counter}: use a counter that is defined that way"
            )),
            Term::Stack(dimension, layers) => {
                let mut formula = Formula::leaf(Node::Elapsed, 1);
                let mut nodes = Vec::new();
                for (index, layer) in layers {
                    let layer = self.expression(layer)?;
                    formula.absorb(&layer);
                    nodes.push((*index, layer.node));
                }
                formula.dimensions = vec![(*dimension, layers.len())];
                Ok(formula.around(Node::Stack(*dimension, nodes)))
            }
        }
    }

    fn chain(&mut self, first: &Expression, rest: &[(Operator, Expression)]) -> Compiled {
        let mut formula = self.expression(first)?;
        let mut nodes = Vec::new();
        for (operator, expression) in rest {
            let operand = self.expression(expression)?;
            if formula.dimensions.is_empty() {
                formula.dimensions.clone_from(&operand.dimensions);
            }
            let both_count = !formula.inputs.is_empty() && !operand.inputs.is_empty();
            // Scaling keeps the way in which instances combine. Ratios of them can only be averaged.
            formula.fold = match (formula.fold, operator, operand.fold) {
                (_, Operator::Divide, Some(_)) | (Some(_), Operator::Multiply, Some(_)) => {
                    Some(Fold::Mean)
                }
                (left, _, right) => left.or(right),
            };
            formula.is_coupled |= both_count && *operator != Operator::Add;
            match operator {
                Operator::Add | Operator::Subtract => {
                    if formula.inputs.is_empty() {
                        formula.degree = operand.degree;
                    }
                    formula.times_hundred &= operand.times_hundred;
                }
                Operator::Multiply => {
                    formula.degree = formula.degree.saturating_add(operand.degree);
                    formula.times_hundred |= operand.times_hundred;
                }
                Operator::Divide => {
                    formula.degree = formula.degree.saturating_sub(operand.degree);
                    formula.times_hundred &= !operand.times_hundred;
                }
            }
            formula.absorb(&operand);
            nodes.push((*operator, operand.node));
        }
        let node = Node::Chain(formula.node.clone(), nodes);
        Ok(formula.around(node))
    }

    fn name(&mut self, name: &str, column: usize) -> Compiled {
        let fail = |message: String| Err(FormulaError { column, message });
        let Some((name, symbol)) = self.symbols.get_key_value(name) else {
            let mut known: Vec<_> = self.symbols.keys().filter(|_| self.suggests).collect();
            known.sort_unstable();
            return fail(InputError::unknown("name", name, known).to_string());
        };
        let definition = match symbol {
            Symbol::Constant(value) => return Ok(Formula::leaf(Node::Number(*value), 0)),
            Symbol::Elapsed => return Ok(Formula::leaf(Node::Elapsed, 1)),
            Symbol::Counter { index, dimensions, is_amount, fold } => {
                let leaf = Formula::leaf(Node::Counter(*index), (*is_amount).into());
                return Ok(Formula {
                    inputs: vec![*index],
                    dimensions: dimensions.clone(),
                    fold: *fold,
                    ..leaf
                });
            }
            Symbol::Defined(definition) => definition,
        };
        if let Some(formula) = self.compiled.get(name.as_str()) {
            return Ok(formula.clone());
        }
        if let Some(start) = self.open.iter().position(|open| open == name) {
            return fail(format!("a cycle: {} -> {name}", self.open[start..].join(" -> ")));
        }
        self.open.push(name);
        let formula = self.expression(definition);
        self.open.pop();
        match formula {
            Ok(formula) => {
                self.compiled.insert(name, formula.clone());
                Ok(formula)
            }
            Err(error) if self.open.is_empty() => Err(error),
            Err(error) if self.open.len() == 1 => fail(format!("in {name}: {}", error.message)),
            Err(error) => fail(error.message),
        }
    }
}

/// Applies one filter of a `select`. A single index drops its dimension.
fn narrow(
    dimensions: &mut Vec<(Dimension, usize)>,
    dimension: Dimension,
    indices: &[u16],
) -> Result<(), String> {
    let Some(at) = dimensions.iter().position(|(own, _)| *own == dimension) else {
        // Extents are unknown until a counter has been read, so this is no error yet.
        return Ok(());
    };
    let extent = dimensions[at].1;
    if let Some(index) = indices.iter().find(|&&index| usize::from(index) >= extent) {
        return Err(format!("there is no {} {index}: there are {extent}", dimension.name()));
    }
    if let [_] = indices {
        dimensions.remove(at);
    } else {
        dimensions[at].1 = indices.len();
    }
    Ok(())
}
