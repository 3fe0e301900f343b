//! Text for people, and the care that text from outside needs.

mod duration;
mod quantity;

use std::borrow::Cow;

pub use duration::{
    MIN_INTERVAL, check_interval, clock_time, parse_duration, parse_interval, short_duration,
    timestamp,
};
pub use quantity::{quantity, quantity_of};

use super::{Event, Identity, Outlier, ProcessInfo};

pub const NO_GPU: &str = "No GPU was found. Try --demo for a simulated 8-GPU node.";

/// What tells an agent from others of the same name. An index always comes with its address.
pub fn agent_labels(identity: &Identity) -> impl Iterator<Item = String> {
    let facts = [
        identity.pci.map(|pci| pci.to_string()),
        identity.hip_index.map(|index| format!("HIP {index}")),
        identity.arch.clone(),
        identity.compute_units.map(|units| format!("{units} CUs")),
    ];
    facts.into_iter().flatten()
}

/// Whose a process is.
pub fn process_labels(task: &ProcessInfo) -> impl Iterator<Item = String> {
    let facts = [
        ("user", task.owner()),
        ("job", task.job.clone()),
        ("container", task.container.clone()),
        ("pod", task.pod.clone()),
    ];
    facts.into_iter().filter_map(|(label, fact)| Some(format!("{label} {}", fact?)))
}

/// An event, but for its time.
pub fn event_line(event: &Event) -> String {
    let agent = event.agent.map(|agent| format!("{agent}: ")).unwrap_or_default();
    format!("{agent}{}{}", event.message, repeats(event))
}

/// Empty unless the event sums up a flood.
pub fn repeats(event: &Event) -> String {
    if event.count > 1 { format!(", and {} more like it", event.count - 1) } else { String::new() }
}

pub fn outlier(Outlier { metric, unit, value, typical }: &Outlier) -> String {
    format!(
        "odd one out: {metric} is {} against {}",
        quantity(*value, *unit),
        quantity(*typical, *unit)
    )
}

/// Replaces whatever a terminal would obey, or would reorder a line for.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.contains(is_active) { text.replace(is_active, "?").into() } else { text.into() }
}

/// `1 pass`, `2 passes`.
pub fn pluralize(count: usize, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_are_disarmed() {
        assert_eq!(printable("a\x1b[2Jb\u{9b}c\n\u{202e}é"), "a?[2Jb?c??é");
    }
}
