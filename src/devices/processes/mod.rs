//! Who is using each GPU: what is common to every vendor's list of processes.

mod cgroup;
mod procfs;

pub use self::procfs::{Described, Procfs};
