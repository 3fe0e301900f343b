//! Catalogues and plans, on our own definitions and on AMD's.

use std::path::Path;

use proptest::prelude::*;

use super::assets::metric_formulas;
use super::defs::ARCHITECTURES;
use super::*;
use crate::cli::config::Presets;
use crate::model::formula::parse;
use crate::model::planner::{demand, plan};
use crate::model::{Catalogue, Choice, Origin, Selection, Unit};
use crate::sampler::counters::CounterSet;
use crate::sampler::worker::Definition;
use crate::testing::{gpu, shared};

const FILES: [&str; 2] = ["counter_defs-list-schema.yaml", "counter_defs-map-schema.yaml"];

fn set_of(arch: &str, definitions: &[Definition]) -> CounterSet {
    counter_set(&Chip::new(arch, |_| None), definitions).build()
}

fn index_of(catalogue: &Catalogue, name: &str) -> usize {
    let index = catalogue.metrics.iter().position(|metric| metric.name == name);
    index.unwrap_or_else(|| panic!("{:?} lacks {name}", catalogue.arch))
}

fn named(catalogue: &Catalogue, names: &[&str]) -> Choice {
    let metrics = names.iter().map(|name| index_of(catalogue, name)).collect();
    Choice { metrics, couplings: Vec::new() }
}

/// Checks that the plan is within every limit and holds every counter, and returns its length.
fn passes(catalogue: &Catalogue, choice: &Choice) -> usize {
    let capacity: Vec<_> = catalogue.pools.iter().map(|pool| pool.slots).collect();
    let passes = plan(catalogue, choice, &capacity);
    for pass in &passes {
        assert!(demand(catalogue, pass).iter().zip(&capacity).all(|(need, has)| need <= has));
    }
    assert_eq!(demand(catalogue, &passes.concat()), demand(catalogue, &choice.metrics));
    passes.len()
}

fn preset(catalogue: &Catalogue, name: &str) -> Choice {
    let patterns = Presets::under(None).load(name).unwrap().patterns();
    catalogue.choice(gpu(0), &Selection::new(false, Some(patterns)))
}

fn amds_definitions(file: &str) -> Option<defs::Definitions> {
    Some(defs::read_definitions(&shared(&Path::new("data/rocprofiler").join(file))?).unwrap())
}

#[test]
fn every_architecture_has_every_preset_and_the_default_fits_one_pass() {
    for arch in ARCHITECTURES {
        let catalogue = set_of(arch, &built_in_definitions(arch)).catalogue;
        for name in Presets::under(None).names() {
            assert!(passes(&catalogue, &preset(&catalogue, &name)) > 0, "{arch} {name}");
        }
        assert_eq!(passes(&catalogue, &preset(&catalogue, "overview")), 1, "{arch}");
    }
}

#[test]
fn peaks_match_the_published_figures() {
    let mi300x = Chip::new("gfx942", |key| match key {
        "simd_count" => Some(1216),
        "simd_per_cu" => Some(4),
        "max_engine_clk_fcompute" => Some(2100),
        "device_id" => Some(0x74a1),
        _ => None,
    });
    let catalogue = counter_set(&mi300x, &built_in_definitions("gfx942")).build().catalogue;
    let peak = |name| catalogue.metrics[index_of(&catalogue, name)].peak.unwrap();
    let tera = |name| (peak(name) / 1e11).round() / 10.0;
    assert_eq!(["flops.vector.f64", "flops.matrix.f16", "mem.read"].map(tera), [81.7, 1307.4, 5.3]);
}

#[test]
fn a_virtual_function_has_the_memory_peak_of_its_product() {
    let products = [
        (0x740f, 0x7410),
        (0x74a1, 0x74b5),
        (0x74a9, 0x74bd),
        (0x74a5, 0x74b9),
        (0x75a0, 0x75b0),
        (0x75a3, 0x75b3),
    ];
    for (physical, function) in products {
        let peak = assets::memory_peak(physical, None).unwrap();
        assert_eq!(assets::memory_peak(function, None), Some(peak), "{function:x}");
    }
}

#[test]
fn all_of_amds_expressions_parse_compile_and_get_a_valid_plan() {
    let mut planned = 0;
    for file in FILES {
        let Some(all) = amds_definitions(file) else { return };
        for (arch, definitions) in &all {
            let catalogue = set_of(arch, definitions).catalogue;
            let derived = definitions.iter().filter(|definition| !definition.expression.is_empty());
            for Definition { name, expression, .. } in derived {
                parse(expression).unwrap_or_else(|error| panic!("{name}: {error}"));
                passes(&catalogue, &named(&catalogue, &[name]));
                planned += 1;
            }
            for name in Presets::under(None).names() {
                passes(&catalogue, &preset(&catalogue, &name));
            }
        }
    }
    assert!(planned > 2500, "{planned}");
}

#[test]
fn our_counters_are_amds_and_our_metrics_are_offered_where_they_should_be() {
    let Some(all) = amds_definitions(FILES[0]) else { return };
    for arch in ARCHITECTURES {
        let theirs = &all[arch];
        for ours in built_in_definitions(arch) {
            let is_same = |amds: &Definition| amds.name == ours.name && amds.block == ours.block;
            assert!(theirs.iter().any(is_same), "{arch} {}", ours.name);
        }
        let full = set_of(arch, theirs);
        let short = set_of(arch, &built_in_definitions(arch));
        for (metric, _) in metric_formulas(arch) {
            let has =
                |set: &CounterSet| set.catalogue.metrics.iter().any(|m| m.name == metric.name);
            assert_eq!(has(&full), has(&short), "{arch} {}", metric.name);
        }
        assert_eq!(passes(&full.catalogue, &preset(&full.catalogue, "overview")), 1);
    }
    let catalogue = set_of("gfx942", &all["gfx942"]).catalogue;
    let metric = |name| &catalogue.metrics[index_of(&catalogue, name)];
    let units = ["VALUBusy", "TCC_HIT_sum", "VFetchInsts"].map(|name| metric(name).unit);
    assert_eq!(units, [Unit::Percent, Unit::PerSecond, Unit::Count]);
    assert!(matches!(metric("VmemLatency").origin, Origin::Counter(_)));
    let count = |names: &[&str]| passes(&catalogue, &named(&catalogue, names));
    assert_eq!(count(&["flops"]), 3);
    assert_eq!(count(&["mem.total"]), 2);
    assert_eq!(count(&["VmemLatency", "SQ_INST_LEVEL_VMEM"]), 2);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_selection_gets_a_plan_past_a_slot_limit(
        arch in proptest::sample::select(&ARCHITECTURES),
        picks in proptest::collection::btree_set(0..100usize, 1..30),
    ) {
        let catalogue = set_of(arch, &built_in_definitions(arch)).catalogue;
        let metrics = picks.into_iter().map(|pick| pick % catalogue.metrics.len()).collect();
        let choice = Choice { metrics, couplings: Vec::new() };
        prop_assert!(passes(&catalogue, &choice) > 0);
    }
}
