//! The library's public items. A change to a signature or a trait stops this file from compiling.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use rocount_top::{Agent, Counts, Error, Machine, Metric, Missing};

use super::machines;
use crate::support::assert_near;

const _: fn() -> ExitCode = rocount_top::main;
const _: fn() -> Machine = Machine::local;
const _: fn(PathBuf) -> Machine = Machine::at_root;
const _: fn(String) -> Machine = Machine::at_root;
const _: fn(&'static str) -> Machine = Machine::at_root;
const _: fn(&'static Path) -> Machine = Machine::at_root;
const _: fn(Machine, &[&str]) -> Machine = Machine::only;
const _: fn(&Machine) -> Result<Vec<Agent>, Error> = Machine::agents;
const _: fn(&Missing) -> &'static str = Missing::kind;

type Totals = BTreeMap<String, Result<f64, Missing>>;
const _: fn(Counts) -> BTreeMap<String, Totals> = |counts| counts;

/// `collect` must not ask more of the closure or its result than this, such as `Send` or `'static`.
fn collect<T>(
    machine: &Machine,
    metrics: &[&str],
    work: impl FnOnce() -> T,
) -> Result<(T, Counts), Error> {
    machine.collect::<T>(metrics, work)
}

const fn has_common_traits<T>()
where
    T: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static,
{
}
const fn is_clone<T: Clone>() {}
const fn is_eq<T: Eq>() {}
const fn is_error<T: std::error::Error>() {}

const _: () = {
    has_common_traits::<Machine>();
    has_common_traits::<Agent>();
    has_common_traits::<Metric>();
    has_common_traits::<Missing>();
    has_common_traits::<Error>();
    is_clone::<Machine>();
    is_clone::<Agent>();
    is_clone::<Metric>();
    is_clone::<Missing>();
    is_eq::<Missing>();
    is_error::<Missing>();
    is_error::<Error>();
};

#[test]
fn agents_and_metrics_have_their_fields() {
    let workspace = machines::amd_tables();
    let agents = Machine::at_root(workspace.tree.path()).only(&["gpu1"]).agents().unwrap();
    let agent: Agent = agents.into_iter().next().unwrap();
    let id: String = agent.id;
    let name: String = agent.name;
    let arch: Option<String> = agent.arch;
    let hip_index: Option<u32> = agent.hip_index;
    let metrics: Vec<Metric> = agent.metrics;
    assert_eq!(id, "gpu1");
    assert_ne!(name, "");
    assert_eq!(arch.as_deref(), Some("gfx942"));
    assert_eq!(hip_index, None);

    let metric = metrics.into_iter().find(|metric| metric.name == "gpu.busy").unwrap();
    let name: String = metric.name;
    let block: String = metric.block;
    let description: String = metric.description;
    let expression: Option<String> = metric.expression;
    assert_eq!(name, "gpu.busy");
    assert_eq!(block, "Activity");
    assert_ne!(description, "");
    assert_eq!(expression, None);
}

#[test]
fn collect_gives_totals_gaps_and_errors() {
    let tree = crate::support::Machine::empty();
    tree.add_gpu(5, 0x74a1);
    let machine = Machine::at_root(tree.path()).only(&["gpu0"]);
    let (result, counts) = collect(&machine, &["gpu.busy", "mem.busy"], || Rc::new(7)).unwrap();
    assert_eq!(*result, 7);
    assert_near(counts["gpu0"]["gpu.busy"].clone().unwrap(), 40.0, 1e-9);
    assert_eq!(counts["gpu0"]["mem.busy"].as_ref().unwrap_err().kind(), "unsupported");
    assert!(machine.only(&["gpu9"]).agents().is_err());
}
