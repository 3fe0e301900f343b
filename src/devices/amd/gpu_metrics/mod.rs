//! Decodes `gpu_metrics`, the firmware's binary table of sensors, in all its versions.
//!
//! A [`MetricsFile`] keeps the latest reads of one table. Its layout says where each [`Field`]
//! lies, and a [`FieldReader`] turns a field's bytes into values and rates.

mod file;
mod layout;
mod reader;
mod scale;
mod tables;
#[cfg(test)]
mod tests;

pub use self::file::MetricsFile;
pub use self::layout::Field;
pub use self::reader::{FieldReader, Instances, Scope};
pub use self::tables::Tables;
