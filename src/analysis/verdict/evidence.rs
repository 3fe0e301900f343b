//! The figures behind a verdict, in words.

use crate::analysis::signals::Signals;
use crate::model::VerdictKind;

pub fn evidence(kind: VerdictKind, signals: &Signals) -> String {
    let busy = || phrase("", Some(signals.busy), " busy");
    let memory = || phrase("memory at ", signals.memory, " of peak");
    let compute = || {
        let units =
            if signals.matrix >= signals.vector { "matrix units " } else { "vector units " };
        phrase(units, signals.compute(), " busy")
    };
    let throttled = |cause, percent: Option<f64>| {
        phrase(cause, percent.filter(|&percent| percent >= 1.0), " of the time")
    };
    let power_limited = || throttled("at its power limit ", signals.power_throttle);
    let phrases = match kind {
        VerdictKind::Idle => vec![busy()],
        VerdictKind::Throttled => vec![
            throttled("too hot ", signals.thermal_throttle),
            power_limited(),
            phrase("clock at ", signals.clock, " of its top"),
        ],
        VerdictKind::MemoryBound => vec![memory(), compute()],
        VerdictKind::ComputeBound => vec![compute(), memory(), power_limited()],
        VerdictKind::LinkBound => {
            vec![phrase("links at ", signals.link, " of capacity"), compute()]
        }
        VerdictKind::Underused => {
            let load = phrase("", signals.units, " of compute units at work")
                .or_else(compute)
                .or_else(|| phrase("power at ", signals.power, " of its cap"));
            vec![busy(), load, memory()]
        }
        VerdictKind::Mixed => vec![busy(), compute(), memory()],
    };
    let known: Vec<_> = phrases.into_iter().flatten().collect();
    if known.is_empty() { busy().unwrap_or_default() } else { known.join(", ") }
}

fn phrase(before: &str, percent: Option<f64>, after: &str) -> Option<String> {
    percent.map(|percent| format!("{before}{percent:.0}%{after}"))
}
