//! What the panic hook needs to know about our threads.

/// The name of the threads on which sources run. A panic there is caught and becomes a gap.
pub const SOURCE_THREAD: &str = "source";
