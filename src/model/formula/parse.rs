//! A recursive-descent parser for expressions. Its errors name the column.

use winnow::ascii::{digit0, digit1, multispace1, till_line_ending};
use winnow::combinator::{alt, opt, repeat};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{one_of, take_while};

use super::{FormulaError, Operator};
use crate::model::{Dimension, Fold, InputError};

const MAX_EXPRESSION_BYTES: usize = 8192;
const MAX_NESTING_DEPTH: usize = 32;

const FUNCTIONS: [&str; 3] = ["reduce", "select", "accumulate"];
const FOLDS: [(&str, Fold); 4] =
    [("sum", Fold::Sum), ("avr", Fold::Mean), ("min", Fold::Min), ("max", Fold::Max)];
const RESOLUTIONS: [(&str, ()); 3] = [("HIGH_RES", ()), ("LOW_RES", ()), ("NONE", ())];
const DIMENSIONS: [(&str, Dimension); 8] = [
    ("DIMENSION_XCC", Dimension::Xcc),
    ("DIMENSION_AID", Dimension::Aid),
    ("DIMENSION_SHADER_ENGINE", Dimension::ShaderEngine),
    ("DIMENSION_SHADER_ARRAY", Dimension::ShaderArray),
    ("DIMENSION_WGP", Dimension::Wgp),
    ("DIMENSION_CORE", Dimension::Core),
    ("DIMENSION_LINK", Dimension::Link),
    ("DIMENSION_INSTANCE", Dimension::Instance),
];

/// The dimension that AMD calls `name`.
pub fn dimension_named(name: &str) -> Option<Dimension> {
    DIMENSIONS.iter().find(|(known, _)| *known == name).map(|&(_, dimension)| dimension)
}

/// In a `select`: the indices to keep along one dimension.
pub type Filter = (Dimension, Vec<u16>);

#[derive(Debug, Clone, PartialEq)]
pub struct Expression {
    pub column: usize,
    pub term: Term,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Term {
    Number(f64),
    Name(String),
    /// Operators of one precedence, applied left to right. It is flat, so a long sum
    /// needs no deep recursion.
    Chain(Box<Expression>, Vec<(Operator, Expression)>),
    /// No dimensions means all of them.
    Reduce(Box<Expression>, Fold, Vec<Dimension>),
    Select(Box<Expression>, Vec<Filter>),
    /// The integral of a level counter over cycles, which only the hardware can compute.
    Accumulate(String),
    /// Single values laid out along a dimension. Only sources build it: it has no syntax.
    Stack(Dimension, Vec<(usize, Expression)>),
}

impl Expression {
    pub fn stack(dimension: Dimension, layers: Vec<(usize, Self)>) -> Self {
        Self { column: 1, term: Term::Stack(dimension, layers) }
    }

    /// Every name in it, in order and with repeats.
    pub fn names(&self) -> Vec<&str> {
        match &self.term {
            Term::Number(_) => Vec::new(),
            Term::Name(name) | Term::Accumulate(name) => vec![name],
            Term::Chain(first, rest) => {
                let rest = rest.iter().flat_map(|(_, operand)| operand.names());
                first.names().into_iter().chain(rest).collect()
            }
            Term::Reduce(operand, ..) | Term::Select(operand, _) => operand.names(),
            Term::Stack(_, layers) => layers.iter().flat_map(|(_, layer)| layer.names()).collect(),
        }
    }
}

type Parsed<T> = Result<T, FormulaError>;

pub fn parse(text: &str) -> Parsed<Expression> {
    if text.len() > MAX_EXPRESSION_BYTES {
        let message = format!("an expression may be at most {MAX_EXPRESSION_BYTES} bytes long");
        return Err(FormulaError::new(1, message));
    }
    let mut parser = ExpressionParser { text, rest: text, depth: 0 };
    parser.skip_blanks();
    let expression = parser.sum()?;
    if parser.rest.is_empty() { Ok(expression) } else { Err(parser.expected("an operator")) }
}

struct ExpressionParser<'t> {
    text: &'t str,
    rest: &'t str,
    depth: usize,
}

impl<'t> ExpressionParser<'t> {
    fn sum(&mut self) -> Parsed<Expression> {
        if self.depth > MAX_NESTING_DEPTH {
            return Err(self.error(format!("nested more than {MAX_NESTING_DEPTH} deep")));
        }
        self.depth += 1;
        let sum = self.chain([('+', Operator::Add), ('-', Operator::Subtract)], Self::product);
        self.depth -= 1;
        sum
    }

    fn product(&mut self) -> Parsed<Expression> {
        self.chain([('*', Operator::Multiply), ('/', Operator::Divide)], Self::operand)
    }

    fn chain(
        &mut self,
        operators: [(char, Operator); 2],
        operand: fn(&mut Self) -> Parsed<Expression>,
    ) -> Parsed<Expression> {
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Some((_, operator)) = operators.into_iter().find(|&(sign, _)| self.eat(sign)) {
            rest.push((operator, operand(self)?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(Expression { column: first.column, term: Term::Chain(Box::new(first), rest) })
    }

    fn operand(&mut self) -> Parsed<Expression> {
        let column = self.column();
        if self.eat('(') {
            let inner = self.sum()?;
            self.require(')')?;
            return Ok(inner);
        }
        if let Some(value) = self.token(number) {
            return Ok(Expression { column, term: Term::Number(value) });
        }
        let name = self.token(name).ok_or_else(|| self.expected("a number, a name or '('"))?;
        let term = if self.eat('(') { self.call(name, column)? } else { Term::Name(name.into()) };
        Ok(Expression { column, term })
    }

    fn call(&mut self, function: &str, column: usize) -> Parsed<Term> {
        let term = match function {
            "reduce" => {
                let operand = self.sum()?;
                self.require(',')?;
                let fold = self.keyword("reduction", &FOLDS)?;
                let dimensions =
                    if self.eat(',') { self.list(Self::dimension)? } else { Vec::new() };
                Term::Reduce(Box::new(operand), fold, dimensions)
            }
            "select" => {
                let operand = self.sum()?;
                self.require(',')?;
                Term::Select(Box::new(operand), self.list(Self::filter)?)
            }
            "accumulate" => {
                let counter = self.token(name).ok_or_else(|| self.expected("a counter"))?;
                self.require(',')?;
                self.keyword("resolution", &RESOLUTIONS)?;
                Term::Accumulate(counter.into())
            }
            _ => {
                let unknown = InputError::unknown("function", function, FUNCTIONS);
                return Err(FormulaError::new(column, unknown));
            }
        };
        self.require(')')?;
        Ok(term)
    }

    fn filter(&mut self) -> Parsed<Filter> {
        let dimension = self.dimension()?;
        self.require('=')?;
        let indices = self.list(|parser| {
            parser.token(digit1.parse_to()).ok_or_else(|| parser.expected("an index"))
        })?;
        Ok((dimension, indices))
    }

    fn dimension(&mut self) -> Parsed<Dimension> {
        self.keyword("dimension", &DIMENSIONS)
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.require('[')?;
        let mut items = vec![item(self)?];
        while self.eat(',') {
            items.push(item(self)?);
        }
        self.require(']')?;
        Ok(items)
    }

    fn keyword<T: Copy>(&mut self, what: &'static str, choices: &[(&str, T)]) -> Parsed<T> {
        let column = self.column();
        let word = self.token(name).ok_or_else(|| self.expected(&format!("a {what}")))?;
        let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(word));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let known = choices.iter().map(|(choice, _)| choice);
            FormulaError::new(column, InputError::unknown(what, word, known))
        })
    }

    fn require(&mut self, sign: char) -> Parsed<()> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("'{sign}'"))) }
    }

    fn eat(&mut self, sign: char) -> bool {
        self.token(sign).is_some()
    }

    fn token<T>(&mut self, token: impl Parser<&'t str, T, EmptyError>) -> Option<T> {
        let found = opt(token).parse_next(&mut self.rest).ok()??;
        self.skip_blanks();
        Some(found)
    }

    fn skip_blanks(&mut self) {
        let blank = alt((multispace1, ("//", till_line_ending).take()));
        let _: Result<(), EmptyError> = repeat(0.., blank).parse_next(&mut self.rest);
    }

    fn column(&self) -> usize {
        self.text[..self.text.len() - self.rest.len()].chars().count() + 1
    }

    fn expected(&self, what: &str) -> FormulaError {
        match self.rest.chars().next() {
            Some(found) => self.error(format!("expected {what}, found '{found}'")),
            None => self.error(format!("expected {what}, but the expression ends")),
        }
    }

    fn error(&self, message: String) -> FormulaError {
        FormulaError::new(self.column(), message)
    }
}

/// Unlike AMD's parser, this allows dots, so that an expression can name `mem.read`.
fn name<'t>(input: &mut &'t str) -> Result<&'t str, EmptyError> {
    let first = one_of(|c: char| c.is_ascii_alphabetic() || c == '_');
    let rest = take_while(0.., |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    (first, rest).take().parse_next(input)
}

/// Unlike AMD's parser, this takes a sign, and keeps the fraction and the exponent.
fn number(input: &mut &str) -> Result<f64, EmptyError> {
    let mantissa = alt(((digit1, opt(('.', digit0))).void(), ('.', digit1).void()));
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    let value = (opt('-'), mantissa, opt(exponent)).take().parse_to();
    value.verify(|value: &f64| value.is_finite()).parse_next(input)
}
