//! Limits on what is kept in memory. None is on the number of rows or dispatches.

/// Without it, a quote that is never closed would take the rest of the file into memory.
pub const MAX_ROW_BYTES: u64 = 1 << 20;
pub const ROW_TOO_LONG: &str = "the row is longer than the 1 MiB allowed, or a quote is not closed";
pub const MAX_AGENTS: usize = 4096;
pub const MAX_COUNTERS: usize = 4096;
/// Each channel of a counter has a label of its own.
pub const MAX_LABELS: usize = 32_768;
/// For the name of a counter or of an agent.
const MAX_NAME_BYTES: usize = 256;

pub fn too_many(limit: usize, things: &str) -> String {
    format!("it names more than the {limit} {things} allowed")
}

pub fn check_name(name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME_BYTES {
        return Err(format!(
            "the name '{name:.40}…' is longer than the {MAX_NAME_BYTES} bytes allowed"
        ));
    }
    Ok(())
}
