//! Resolves the names in an expression, and infers the result's dimensions and unit.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::parse::{Expression, Filter, Term};
use super::{FormulaError, Operator};
use crate::model::{Dimension, Fold, Metric, MetricIndex, Unit};

/// Limits on an expression once the definitions that it names are expanded.
const MAX_DEPTH: usize = 128;
const MAX_TERMS: usize = 20_000;

pub(super) type Symbols = HashMap<String, Symbol>;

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
    /// A metric as an input. A sensor is one number: its value need not be a fold of its instances.
    pub fn of(metric: &Metric, index: MetricIndex) -> Self {
        let dimensions = if metric.is_sensor() { Vec::new() } else { metric.dimensions.clone() };
        let fold = (!metric.is_sensor()).then_some(metric.fold);
        Self::Counter { index, dimensions, is_amount: metric.is_rate(), fold }
    }
}

#[derive(Debug, Clone)]
pub struct Formula {
    pub(super) node: Arc<Node>,
    /// The counters that it reads, sorted.
    pub inputs: Vec<MetricIndex>,
    /// The inputs for which the sum over instances is not enough.
    pub per_instance_inputs: BTreeSet<MetricIndex>,
    pub dimensions: Vec<(Dimension, usize)>,
    /// The power of the window's length that the result grows with: 1 for a count, 0 for a ratio.
    pub degree: i32,
    /// It does more with counters than add them, so they must count over the same time.
    pub is_coupled: bool,
    /// It has a factor of 100, which is how a definition says "percent".
    pub has_factor_100: bool,
    /// How the instances of the result combine, while it has any.
    fold: Option<Fold>,
    /// It names a constant whose value is not known.
    pub(super) has_unknown_constant: bool,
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
    Select(Arc<Node>, Vec<Filter>),
    Stack(Dimension, Vec<(usize, Arc<Node>)>),
}

impl Formula {
    /// The unit of the result as a rate, and how its instances combine.
    pub fn unit(&self) -> (Unit, Fold) {
        let fold = self.fold.unwrap_or(Fold::Sum);
        match self.degree {
            1 => (Unit::PerSecond, fold),
            0 if self.has_factor_100 => (Unit::Percent, Fold::Mean),
            _ => (Unit::Count, fold),
        }
    }

    fn leaf(node: Node, degree: i32) -> Self {
        Self {
            has_factor_100: matches!(node, Node::Number(100.0)),
            has_unknown_constant: matches!(node, Node::Number(value) if value.is_nan()),
            node: Arc::new(node),
            inputs: Vec::new(),
            per_instance_inputs: BTreeSet::new(),
            fold: None,
            dimensions: Vec::new(),
            degree,
            is_coupled: false,
            terms: 1,
            depth: 1,
        }
    }

    /// Adds the inputs and the size of `operand` to this formula's.
    fn include(&mut self, operand: &Self) {
        self.inputs.extend(&operand.inputs);
        self.inputs.sort_unstable();
        self.inputs.dedup();
        self.per_instance_inputs.extend(&operand.per_instance_inputs);
        self.is_coupled |= operand.is_coupled;
        self.has_unknown_constant |= operand.has_unknown_constant;
        self.terms = self.terms.saturating_add(operand.terms);
        self.depth = self.depth.max(operand.depth);
    }

    /// Applies one filter of the `select` at `column`. A single index drops its dimension.
    fn narrow(&mut self, (dimension, indices): &Filter, column: usize) -> Result<(), FormulaError> {
        // Extents are unknown until a counter has been read, so a missing one is no error yet.
        let Some(at) = self.dimensions.iter().position(|(d, _)| d == dimension) else {
            return Ok(());
        };
        let (_, extent) = self.dimensions.remove(at);
        if let Some(index) = indices.iter().find(|&&index| usize::from(index) >= extent) {
            let message = format!("there is no {} {index}: there are {extent}", dimension.name());
            return Err(FormulaError::new(column, message));
        }
        if indices.len() > 1 {
            self.dimensions.insert(at, (*dimension, indices.len()));
        }
        Ok(())
    }

    /// Replaces the root with `node`, which is one level above it.
    fn with_root(self, node: Node) -> Self {
        Self { node: Arc::new(node), terms: self.terms + 1, depth: self.depth + 1, ..self }
    }
}

/// Resolves names, sharing each definition among the formulas that use it.
pub struct Compiler<'s> {
    symbols: &'s Symbols,
    compiled: HashMap<&'s str, Formula>,
    /// The definitions being expanded, outermost first.
    expanding: Vec<&'s str>,
    depth: usize,
    /// Shared by the errors for unknown names.
    sorted_names: OnceCell<Arc<[String]>>,
}

type Compiled = Result<Formula, FormulaError>;

impl<'s> Compiler<'s> {
    pub fn new(symbols: &'s Symbols) -> Self {
        Self {
            symbols,
            compiled: HashMap::new(),
            expanding: Vec::new(),
            depth: 0,
            sorted_names: OnceCell::new(),
        }
    }

    /// The formula that `name` stands for. Errors point into its own definition.
    pub fn compile(&mut self, name: &str) -> Compiled {
        self.name(name, 1)
    }

    fn expression(&mut self, expression: &Expression) -> Compiled {
        let fail = |message| Err(FormulaError::new(expression.column, message));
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
                fail(format!("this expands to more than {MAX_TERMS} terms"))
            }
            formula => Ok(formula),
        }
    }

    fn term(&mut self, Expression { column, term }: &Expression) -> Compiled {
        match term {
            Term::Number(value) => Ok(Formula::leaf(Node::Number(*value), 0)),
            Term::Name(name) => self.name(name, *column),
            Term::Chain(first, rest) => self.chain(first, rest),
            Term::Reduce(operand, fold, dimensions) => {
                let mut formula = self.expression(operand)?;
                let is_partial = !dimensions.is_empty();
                formula.dimensions.retain(|(d, _)| is_partial && !dimensions.contains(d));
                formula.fold = is_partial.then_some(*fold);
                if is_partial || *fold != Fold::Sum {
                    formula.per_instance_inputs.extend(&formula.inputs);
                }
                let node = Node::Reduce(formula.node.clone(), *fold, dimensions.clone());
                Ok(formula.with_root(node))
            }
            Term::Select(operand, filters) => {
                let mut formula = self.expression(operand)?;
                for filter in filters {
                    formula.narrow(filter, *column)?;
                }
                formula.per_instance_inputs.extend(&formula.inputs);
                let node = Node::Select(formula.node.clone(), filters.clone());
                Ok(formula.with_root(node))
            }
            Term::Accumulate(counter) => {
                let cause = format!("only the hardware can accumulate {counter}");
                let message = format!("{cause}: use a counter that is defined that way");
                Err(FormulaError::new(*column, message))
            }
            Term::Stack(dimension, layers) => {
                let mut formula = Formula::leaf(Node::Elapsed, 1);
                let mut nodes = Vec::new();
                for (index, layer) in layers {
                    let layer = self.expression(layer)?;
                    formula.include(&layer);
                    nodes.push((*index, layer.node));
                }
                formula.dimensions = vec![(*dimension, layers.len())];
                Ok(formula.with_root(Node::Stack(*dimension, nodes)))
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
            let both_read_counters = !formula.inputs.is_empty() && !operand.inputs.is_empty();
            // Scaled instances fold as before. Their ratios and products can only be averaged.
            formula.fold = match (formula.fold, operator, operand.fold) {
                (_, Operator::Divide, Some(_)) | (Some(_), Operator::Multiply, Some(_)) => {
                    Some(Fold::Mean)
                }
                (left, _, right) => left.or(right),
            };
            formula.is_coupled |= both_read_counters && *operator != Operator::Add;
            match operator {
                Operator::Add | Operator::Subtract => {
                    if formula.inputs.is_empty() {
                        formula.degree = operand.degree;
                    }
                    formula.has_factor_100 &= operand.has_factor_100;
                }
                Operator::Multiply => {
                    formula.degree = formula.degree.saturating_add(operand.degree);
                    formula.has_factor_100 |= operand.has_factor_100;
                }
                Operator::Divide => {
                    formula.degree = formula.degree.saturating_sub(operand.degree);
                    formula.has_factor_100 &= !operand.has_factor_100;
                }
            }
            formula.include(&operand);
            nodes.push((*operator, operand.node));
        }
        let node = Node::Chain(formula.node.clone(), nodes);
        Ok(formula.with_root(node))
    }

    fn name(&mut self, name: &str, column: usize) -> Compiled {
        let Some((name, symbol)) = self.symbols.get_key_value(name) else {
            let known = self.sorted_names.get_or_init(|| {
                BTreeSet::from_iter(self.symbols.keys()).into_iter().cloned().collect()
            });
            return Err(FormulaError::unknown_name(column, name, known.clone()));
        };
        match symbol {
            Symbol::Constant(value) => Ok(Formula::leaf(Node::Number(*value), 0)),
            Symbol::Elapsed => Ok(Formula::leaf(Node::Elapsed, 1)),
            Symbol::Counter { index, dimensions, is_amount, fold } => Ok(Formula {
                inputs: vec![*index],
                dimensions: dimensions.clone(),
                fold: *fold,
                ..Formula::leaf(Node::Counter(*index), (*is_amount).into())
            }),
            Symbol::Defined(definition) => self.expand(name, definition, column),
        }
    }

    fn expand(&mut self, name: &'s str, definition: &Expression, column: usize) -> Compiled {
        if let Some(formula) = self.compiled.get(name) {
            return Ok(formula.clone());
        }
        if let Some(start) = self.expanding.iter().position(|&outer| outer == name) {
            let cycle = self.expanding[start..].join(" -> ");
            return Err(FormulaError::new(column, format!("a cycle: {cycle} -> {name}")));
        }
        self.expanding.push(name);
        let formula = self.expression(definition);
        self.expanding.pop();
        // Only the outermost definition is shown, so an error further in points at a name in it.
        let is_outermost = self.expanding.is_empty();
        let formula = formula.map_err(|e| if is_outermost { e } else { e.within(name, column) })?;
        self.compiled.insert(name, formula.clone());
        Ok(formula)
    }
}
