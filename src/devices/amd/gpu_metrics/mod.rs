//! The firmware's binary table of sensors, in every version, decoded from a table of layouts.

mod file;
mod layout;
mod scale;
#[cfg(test)]
mod tests;
mod view;

pub use file::MetricsFile;
pub use layout::{Family, Layout};
pub use view::{Elements, Scope, View};
