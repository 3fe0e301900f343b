//! Tests of the built binary. They are one crate so that they link once.
#![allow(clippy::unwrap_used)]

mod architecture;
mod bundle;
mod captured;
mod chaos;
mod command_line;
mod cpu;
mod events;
mod fleet;
mod formulas;
mod hardware_counters;
mod install;
mod large_profiles;
mod links;
mod live_view;
mod nvidia;
mod outputs;
mod privileges;
mod processes;
mod prometheus;
mod recorded_hosts;
mod recordings;
mod release;
mod remote;
mod report;
mod selftest;
mod sensors;
mod smi;
mod stacks;
mod stat;
mod support;
mod suspend;
mod verdicts;
mod virtual_gpu;
mod why;
mod wrapped;
