//! One line for each GPU, of fields that have no blanks: for scripts and status bars.

use crate::model::display::printable;
use crate::model::portable::*;
use crate::model::{AgentFrame, AgentId, Frame, State};

const GIB: f64 = (1_u64 << 30) as f64;
/// Stands for a gap.
const UNKNOWN: &str = "-";

pub fn frame(frame: &Frame, names_host: bool) -> String {
    let host = printable(&frame.host).replace(char::is_whitespace, "_");
    let prefix = if names_host { host + ":" } else { String::new() };
    let suffix = if frame.simulated { " simulated" } else { "" };
    let gpus = frame.agents.iter().filter(|agent| agent.id() != AgentId::Cpu);
    gpus.map(|gpu| format!("{prefix}{} {}{suffix}\n", gpu.id(), fields(gpu))).collect()
}

fn fields(agent: &AgentFrame) -> String {
    let whole = |name, unit| agent.value(name).map(|value| format!("{value:.0}{unit}"));
    let vram = agent.reading(VRAM_USED).and_then(|reading| {
        let of_limit = reading.limit.map(|limit| format!("/{:.1}", limit / GIB));
        Some(format!("{:.1}{}GiB", reading.measured()? / GIB, of_limit.unwrap_or_default()))
    });
    let verdict = match agent.state {
        State::Active => agent.verdict.as_ref().map(|verdict| verdict.kind.name()),
        state => Some(state.name()),
    };
    let finding = agent.findings().first();
    let fields = [
        ("busy", whole(GPU_BUSY, "%")),
        ("mem", whole(MEM_BUSY, "%")),
        ("vram", vram),
        ("power", whole(POWER_DRAW, "W")),
        ("temp", whole(TEMP_JUNCTION, "C").or(whole(TEMP_EDGE, "C"))),
        ("verdict", verdict.map(Into::into)),
        ("finding", finding.map(|finding| finding.kind.name().into())),
        ("lost", finding.and_then(|it| it.lost).map(|lost| format!("{:.0}%", 100.0 * lost))),
    ];
    fields.map(|(key, value)| format!("{key}={}", value.as_deref().unwrap_or(UNKNOWN))).join(" ")
}
