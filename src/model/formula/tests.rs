//! Expressions from text to values, and their errors.

use std::collections::HashMap;

use proptest::prelude::*;

use super::*;
use crate::model::{Dimension, Fold, Position};

/// `A` and `B` have two XCCs of two instances each; `G` has one value per XCC.
fn compile(text: &str, definitions: &[(&str, &str)]) -> Result<Formula, FormulaError> {
    let input = |index, dimensions| Symbol::Counter {
        index,
        dimensions,
        is_amount: true,
        fold: Some(if index == 2 { Fold::Max } else { Fold::Sum }),
    };
    let grid = vec![(Dimension::Xcc, 2), (Dimension::Instance, 2)];
    let mut symbols = HashMap::from([
        ("A".to_owned(), input(0, grid.clone())),
        ("B".to_owned(), input(1, grid)),
        ("G".to_owned(), input(2, vec![(Dimension::Xcc, 2)])),
        ("CU_NUM".to_owned(), Symbol::Constant(304.0)),
        ("SECONDS".to_owned(), Symbol::Elapsed),
    ]);
    for (name, text) in definitions.iter().chain([&("it", text)]) {
        symbols.insert((*name).to_owned(), Symbol::Defined(parse(text)?));
    }
    Compiler::new(&symbols).compile("it")
}

fn counter(index: usize) -> Values<'static> {
    let cell = |n: usize| Position::along(Dimension::Xcc, n / 2).with(Dimension::Instance, n % 2);
    let chiplets = (0..2).map(|n| Position::along(Dimension::Xcc, n));
    match index {
        0 => Values::Many((0..4).map(cell).collect(), vec![1.0, 2.0, 3.0, 4.0].into()),
        1 => Values::Many((0..4).map(cell).collect(), vec![10.0, 0.0, 30.0, 40.0].into()),
        _ => Values::Many(chiplets.collect(), vec![100.0, 200.0].into()),
    }
}

fn values(text: &str) -> Vec<f64> {
    match compile(text, &[]).unwrap().evaluate(2.0, &counter).unwrap() {
        Values::One(value) => vec![value],
        Values::Many(_, values) => values.to_vec(),
    }
}

fn error(text: &str, definitions: &[(&str, &str)]) -> String {
    compile(text, definitions).unwrap_err().to_string()
}

#[test]
fn arithmetic_has_the_usual_precedence_and_keeps_fractions() {
    assert_eq!(values("2 + 3 * 4 - 10 / 4 / 5 // a comment\r\n - 1"), [12.5]);
    assert_eq!(values("(.5 + 1e3) * CU_NUM / 304"), [1000.5]);
    assert_eq!(values("reduce(A, sum) / SECONDS"), [5.0]);
}

#[test]
fn a_single_value_is_broadcast_without_swapping_sides() {
    assert_eq!(values("12 / A"), [12.0, 6.0, 4.0, 3.0]);
    assert_eq!(values("reduce(G, max) - A"), [199.0, 198.0, 197.0, 196.0]);
}

#[test]
fn reduce_collapses_all_dimensions_or_the_named_ones() {
    assert_eq!(values("reduce(A, avr)"), [2.5]);
    assert_eq!(values("reduce(A, min) + reduce(A, max)"), [5.0]);
    assert_eq!(values("reduce(A, sum, [DIMENSION_INSTANCE])"), [3.0, 7.0]);
    assert_eq!(values("reduce(A, sum, [DIMENSION_XCC])"), [4.0, 6.0]);
    assert_eq!(values("reduce(A, sum, [DIMENSION_INSTANCE]) / G"), [0.03, 0.035]);
}

#[test]
fn select_keeps_matching_instances() {
    assert_eq!(values("select(A, [DIMENSION_XCC=[1]])"), [3.0, 4.0]);
    assert_eq!(values("select(A, [DIMENSION_XCC=[0,1], DIMENSION_INSTANCE=[1]])"), [2.0, 4.0]);
    assert!(error("select(A, [DIMENSION_XCC=[2]])", &[]).contains("there is no xcc 2"));
}

#[test]
fn division_by_zero_is_no_value() {
    let ratio = compile("A / B", &[]).unwrap().evaluate(1.0, &counter).unwrap();
    assert!(ratio.fold(Fold::Sum).is_nan());
    assert!((ratio.fold(Fold::Mean) - 0.1).abs() < 1e-12);
}

#[test]
fn unequal_shapes_are_a_gap() {
    let gap = compile("A / G", &[]).unwrap().evaluate(1.0, &counter).unwrap_err();
    assert!(gap.to_string().contains("4 instances with 2"));
}

#[test]
fn counts_ratios_and_percentages_are_told_apart() {
    let traits = |text| {
        let formula = compile(text, &[("total", "reduce(A + B, sum)")]).unwrap();
        (formula.degree, formula.is_coupled, formula.has_factor_100, formula.inputs)
    };
    assert_eq!(traits("64 * total / 1024"), (1, false, false, vec![0, 1]));
    assert_eq!(traits("100 - 100 * total / reduce(G, max)"), (0, true, true, vec![0, 1, 2]));
    assert_eq!(traits("A / SECONDS"), (0, false, false, vec![0]));
}

#[test]
fn scaled_counters_combine_as_the_counters_do() {
    let folds = ["A * 64 / SECONDS", "G * 1", "A / B", "A / reduce(B, sum)"]
        .map(|text| compile(text, &[]).unwrap().unit().1);
    assert_eq!(folds, [Fold::Sum, Fold::Max, Fold::Mean, Fold::Sum]);
}

#[test]
fn errors_point_at_the_column() {
    assert_eq!(error("A + * B", &[]), "column 5: expected a number, a name or '(', found '*'");
    assert_eq!(error("(A + B", &[]), "column 7: expected ')', but the expression ends");
    assert_eq!(error("A B", &[]), "column 3: expected an operator, found 'B'");
    let unknown = error("1 + CU_NUN", &[]);
    assert_eq!(unknown, "column 5: unknown name 'CU_NUN'; the nearest is 'CU_NUM'");
    assert!(error("reduce(A, avg)", &[]).starts_with("column 11: unknown reduction 'avg'"));
    assert!(error("accumulate(A, HIGH_RES)", &[]).contains("only the hardware"));
}

#[test]
fn cycles_are_refused() {
    let definitions = [("x", "y + 1"), ("y", "it")];
    assert_eq!(error("2 * x", &definitions), "column 5: in x: a cycle: it -> x -> y -> it");
}

#[test]
fn depth_length_and_growth_are_bounded() {
    let nested = |depth| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(values(&nested(32)), [1.0]);
    assert!(error(&nested(33), &[]).contains("nested more than 32 deep"));
    assert!(error(&"1+".repeat(5000), &[]).contains("at most 8192 bytes"));
    assert_eq!(values(&("1+".repeat(4000) + "1")), [4001.0]);

    let chained = |count: usize, body: fn(usize) -> String| {
        let mut texts: Vec<_> = (0..count).map(|n| (format!("d{n}"), body(n + 1))).collect();
        texts.push((format!("d{count}"), "A".into()));
        error("d0", &texts.iter().map(|(n, t)| (n.as_str(), t.as_str())).collect::<Vec<_>>())
    };
    assert!(chained(1000, |next| format!("d{next}")).contains("nest more than 128 deep"));
    assert!(chained(40, |next| format!("d{next} + d{next}")).contains("more than 20000 terms"));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_text_is_a_value_or_an_error_inside_it(
        text in r"([ABG()+*/,=.\[\]é -]|[0-9]{1,3}|reduce\(|select\(|sum|DIMENSION_XCC){0,24}",
    ) {
        match compile(&text, &[]) {
            Ok(formula) => drop(formula.evaluate(1.0, &counter)),
            Err(error) => prop_assert!(error.column <= text.chars().count() + 1),
        }
    }

    #[test]
    fn agrees_with_rust_on_arithmetic(a in 1..999u32, b in 1..999u32, c in 1..999u32) {
        let [x, y, z] = [a, b, c].map(f64::from);
        let text = format!("{a} - {b} / {c} * ({a} + {c}) - {b}");
        prop_assert_eq!(values(&text), [x - y / z * (x + z) - y]);
    }
}
