use serde::Serialize;

use super::Setup;
use super::args::EvalOptions;
use crate::devices::amd::profile::{Dispatch, Evaluator, Profile, SystemInfo};
use crate::devices::amd::rocprofiler::{Chip, definitions_for, is_ours};
use crate::formats::json::{Number, Readings};
use crate::formats::{Format, csv, json, text};
use crate::model::{AgentId, Failure, Reading};
use crate::os::stderr::warn;

#[derive(Serialize)]
struct DispatchJson<'a> {
    dispatch: &'a str,
    kernel: &'a str,
    agent: &'a str,
    seconds: Option<Number>,
    metrics: Readings<'a>,
}

pub fn run(setup: &Setup, options: &EvalOptions) -> Result<(), Failure> {
    let (destination, format) = (setup.destination()?, setup.format(Format::Json)?);
    let (arch, profile, evaluator) = load(setup, options).map_err(Failure::Usage)?;
    let is_narrowed = !setup.options.pmc.is_empty() || !setup.options.preset.is_empty();
    let is_shown = |reading: &Reading| {
        let agent = AgentId::Gpu { index: 0, partition: None };
        let is_of_note = reading.value.is_ok() || is_ours(&arch, &reading.metric.name);
        setup.plan.selection.includes(agent, Some(&arch), &reading.metric)
            || (!is_narrowed && is_of_note)
    };
    let records = profile.dispatches.iter().enumerate().map(|(nth, dispatch)| {
        let mut readings = evaluator.readings(dispatch);
        readings.retain(is_shown);
        record(format, dispatch, &readings, nth == 0)
    });
    destination.write_all(records)
}

fn load(setup: &Setup, options: &EvalOptions) -> Result<(String, Profile, Evaluator), String> {
    let mut system = SystemInfo::beside(&options.file);
    let arch = options.arch.as_ref().map(|arch| arch.trim().to_lowercase()).or(system.arch.clone());
    let arch = arch.ok_or("give the architecture with --arch, such as gfx942")?;
    if let Some(own) = system.arch.as_ref().filter(|own| **own != arch) {
        warn(&format!("note: sysinfo.csv is for {own}, not {arch}, so it is ignored"));
        system = SystemInfo::default();
    }
    system.set("cu_per_gpu", options.compute_units);
    system.set("num_xcd", options.xccs);
    let chip = Chip::new(&arch, |key| system.property(&arch, key));
    let xccs = system.property(&arch, "num_xcc").map(|xccs| xccs as usize);
    let definitions = definitions_for(&arch, options.defs.as_deref())?;
    let derived = definitions.iter().map(|definition| definition.name.as_str());
    let profile =
        Profile::read(&options.file, &Vec::from_iter(derived.chain(["FETCH_SIZE", "WRITE_SIZE"])))?;
    let evaluator = Evaluator::new(&chip, definitions, &profile, &setup.defines, xccs);
    setup.check_names(evaluator.catalogue())?;
    Ok((arch, profile, evaluator))
}

fn record(format: Format, dispatch: &Dispatch, readings: &[Reading], is_first: bool) -> Vec<u8> {
    let Dispatch { id, kernel, agent, seconds, .. } = dispatch;
    match format {
        Format::Json => {
            let (seconds, metrics) = (seconds.map(Number), Readings(readings));
            json::line(&DispatchJson { dispatch: id, kernel, agent, seconds, metrics })
        }
        Format::Text => {
            let heading = format!("dispatch {id}  {kernel}");
            text::joined(&Vec::from_iter([heading].into_iter().chain(text::readings(readings))))
                .into_bytes()
        }
        Format::Csv => {
            let mut sheet = csv::Sheet::new();
            if is_first {
                sheet.row(["dispatch", "kernel", "agent", "metric", "value", "unit", "gap"]);
            }
            for reading @ Reading { metric, value, .. } in readings {
                let gap = value.as_ref().err().map_or("", |gap| gap.kind.name());
                sheet.row([
                    id,
                    kernel,
                    agent,
                    &metric.name,
                    &csv::number(reading.measured()),
                    metric.unit.name(),
                    gap,
                ]);
            }
            sheet.finish()
        }
    }
}
