//! A report as JSON, which `assets/report.schema.json` describes.

use serde_json::{Value, json};

use crate::formats::json::diagnosis::finding;
use crate::formats::json::{self, DiagnosisJson, Readings, SCHEMA, VerdictJson, event};
use crate::formats::stat::OutcomeJson;
use crate::model::display::timestamp;
use crate::model::report::{
    Change, Comparison, FindingGroup, GpuReport, HostReport, Part, Phase, Report,
};
use crate::model::{FindingKind, VerdictKind, portable};

pub fn render(report: &Report) -> Vec<u8> {
    let times = report.times();
    let (part, phase) = match &report.part {
        Part::Whole => ("whole", None),
        Part::Steady => ("steady", None),
        Part::Phase(name) => ("phase", Some(name)),
    };
    let slowest = report.slowest.as_ref();
    json::line(&json!({
        "schema": SCHEMA,
        "simulated": report.is_simulated(),
        "command": report.main_host().command,
        "exit_status": report.exit_status(),
        "from": timestamp(times.start),
        "to": timestamp(times.end),
        "part": part,
        "phase": phase,
        "duration_seconds": report.seconds(),
        "findings": Vec::from_iter(report.findings().iter().map(group)),
        "phases": Vec::from_iter(report.main_host().phases.iter().map(self::phase)),
        "verdict_gpu_seconds": verdicts(&report.verdicts()),
        "step_seconds": report.step_seconds(),
        "busy_percent": report.mean(GpuReport::busy),
        "compute_percent": report.mean(|gpu| gpu.totals.compute_share()),
        "bandwidth_percent": report.mean(|gpu| gpu.totals.memory_share()),
        "peak_memory_bytes": report.peak_memory(),
        "energy_joules": report.energy(),
        "gpu_hours": report.used_gpu_seconds() / 3600.0,
        "wasted_gpu_hours": report.wasted_gpu_seconds().map(|seconds| seconds / 3600.0),
        "slowest_host": slowest.map(|(_, reason)| json!({"host": report.main_host().totals.host, "reason": reason})),
        "hosts": Vec::from_iter(report.hosts.iter().map(host)),
        "against": report.comparison.as_ref().map(comparison),
        "expectations": Vec::from_iter(report.outcomes.iter().map(OutcomeJson::from)),
    }))
}

fn group(group: &FindingGroup) -> Value {
    let mut value = json!(finding(group.worst));
    let gpus = group
        .gpus
        .iter()
        .map(|(host, gpu)| json!({"host": host.totals.host, "id": gpu.totals.id().to_string()}));
    value["agents"] = gpus.collect();
    value["lost_gpu_hours"] = group.lost_gpu_seconds.map(|seconds| seconds / 3600.0).into();
    value
}

fn verdicts(seconds: &[(VerdictKind, f64)]) -> Value {
    seconds.iter().map(|&(kind, seconds)| (kind.name(), (seconds * 1e3).round() / 1e3)).collect()
}

fn phase(phase: &Phase) -> Value {
    json!({
        "kind": phase.kind.name(),
        "name": phase.name,
        "count": phase.count,
        "seconds": phase.seconds,
        "from": phase.times.first().map(|times| timestamp(times.start)),
        "busy_percent": phase.busy,
    })
}

fn host(host: &HostReport) -> Value {
    json!({
        "host": host.totals.host,
        "command": host.command,
        "exit_status": host.exit_status,
        "duration_seconds": host.seconds(),
        "phases": Vec::from_iter(host.phases.iter().map(phase)),
        "agents": Vec::from_iter(host.gpus.iter().map(gpu)),
        "events": Vec::from_iter(host.events.iter().map(event)),
        "notes": host.notes,
    })
}

fn gpu(gpu: &GpuReport) -> Value {
    let totals = &gpu.totals;
    let mut value = json!(DiagnosisJson::from(totals));
    let more = json!({
        "id": totals.id().to_string(),
        "name": totals.agent.identity.name,
        "verdict": totals.verdict.as_ref().map(VerdictJson::from),
        "verdict_seconds": verdicts(&gpu.verdict_seconds),
        "steady_seconds": gpu.steady_seconds,
        "wasted_seconds": gpu.wasted_seconds,
        "peak_memory_bytes": totals.value(portable::VRAM_PEAK),
        "energy_joules": totals.value(portable::ENERGY),
        "metrics": Readings(&totals.readings),
    });
    for (name, field) in more.as_object().into_iter().flatten() {
        value[name] = field.clone();
    }
    value
}

fn comparison(comparison: &Comparison) -> Value {
    let findings = |findings: &[(FindingKind, Option<f64>)]| {
        Vec::from_iter(
            findings.iter().map(|(kind, lost)| json!({"kind": kind.name(), "lost": lost})),
        )
    };
    let changes = |are_figures| {
        let alike = comparison.changes.iter().filter(|it| it.figure.is_some() == are_figures);
        Value::from_iter(alike.map(|it| (&it.name, change(it))))
    };
    json!({
        "changed": comparison.has_changed(),
        "speed_up": comparison.of_speed().map(|change| change.base / change.new),
        "figures": changes(true),
        "metrics": changes(false),
        "findings_came": findings(&comparison.came),
        "findings_went": findings(&comparison.went),
        "notes": comparison.notes,
    })
}

fn change(change: &Change) -> Value {
    json!({
        "unit": change.unit.name(),
        "base": change.base,
        "new": change.new,
        "percent": change.percent(),
        "interval": change.interval(),
        "real": change.is_real(),
        "not_judged": change.margin.err(),
    })
}
