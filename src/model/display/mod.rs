//! Formats values for people, and makes text from outside safe to print.

mod duration;
mod quantity;

use std::borrow::Cow;

pub use duration::{
    MIN_INTERVAL, check_interval, clock_time, parse_duration, parse_interval, short_duration,
    timestamp,
};
pub use quantity::{quantity, quantity_of, step_time};

use super::{Event, Identity, Outlier, ProcessInfo};

pub const NO_GPU: &str = "No GPU was found. Try --demo for a simulated 8-GPU node.";

/// The labels that tell an agent from others of the same model.
pub fn agent_labels(identity: &Identity) -> impl Iterator<Item = String> {
    let labels = [
        identity.pci.map(|pci| pci.to_string()),
        identity.hip_index.map(|index| format!("HIP {index}")),
        identity.arch.clone(),
        identity.compute_units.map(|units| format!("{units} CUs")),
    ];
    labels.into_iter().flatten()
}

/// The user, job, container and pod that a process belongs to.
pub fn process_labels(process: &ProcessInfo) -> impl Iterator<Item = String> {
    let labels = [
        ("user", process.owner()),
        ("job", process.job.clone()),
        ("container", process.container.clone()),
        ("pod", process.pod_title()),
    ];
    labels.into_iter().filter_map(|(label, value)| Some(format!("{label} {}", value?)))
}

/// With as many decimals as a short watch needs.
pub fn hours(hours: f64) -> String {
    let bounds = [100.0, 10.0, 1.0, 0.01, 0.001];
    let decimals = bounds.into_iter().filter(|&bound| hours > 0.0 && hours < bound).count();
    format!("{hours:.decimals$}")
}

/// An event as one line, without its time.
pub fn event_line(event: &Event) -> String {
    let agent = event.agent.map(|agent| format!("{agent}: ")).unwrap_or_default();
    format!("{agent}{}{}", event.message, repeats(event))
}

/// Empty unless the event stands for several alike.
pub fn repeats(event: &Event) -> String {
    if event.count > 1 { format!(", and {} more like it", event.count - 1) } else { String::new() }
}

pub fn outlier(Outlier { metric, unit, value, typical }: &Outlier) -> String {
    let [value, typical] = [value, typical].map(|&value| quantity(value, *unit));
    format!("odd one out: {metric} is {value} against {typical}")
}

/// Replaces control characters, and the marks that change the direction of text, with `?`.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.contains(is_unsafe) { text.replace(is_unsafe, "?").into() } else { text.into() }
}

pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// `1 pass`, `2 passes`.
pub fn pluralize(count: usize, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_are_replaced() {
        assert_eq!(printable("a\x1b[2Jb\u{9b}c\n\u{202e}é"), "a?[2Jb?c??é");
    }
}
