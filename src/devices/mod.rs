//! The hardware that is sampled: each vendor's GPUs, the CPU, and a simulated node.

pub mod amd;
mod backends;
pub mod bundle;
pub mod cpu;
pub mod demo;
mod limits;
pub mod nvidia;
mod processes;
mod sleep;
#[cfg(feature = "cli")]
pub mod stacks;

pub use self::backends::Backends;
