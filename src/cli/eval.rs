//! `eval`: applies our formulas to the counters in a profiler's file.

use super::args::EvalOptions;
use super::output::Content;
use super::settings::Settings;
use crate::devices::amd::profile::{Evaluator, Profile, SystemInfo};
use crate::devices::amd::rocprofiler::{Chip, definitions_for, has_built_in_formula};
use crate::formats::Format;
use crate::formats::eval::DispatchRecord;
use crate::formats::json::{Number, Readings};
use crate::model::formula::check_names;
use crate::model::{AgentId, Error, InputError, Reading};
use crate::os::stderr::warn;

pub fn run(settings: &Settings, options: &EvalOptions) -> Result<(), Error> {
    let destination = settings.output.destination()?;
    let format = settings.output.format(Content::Table, Format::Json)?;
    let (arch, profile, evaluator) = load(settings, options)?;
    let selection = &settings.plan.selection;
    let is_shown = |reading: &Reading| {
        let gpu = AgentId::Gpu { index: 0, partition: None };
        let by_default = reading.value.is_ok() || has_built_in_formula(&arch, &reading.metric.name);
        selection.includes(gpu, Some(&arch), &reading.metric)
            || (by_default && !selection.drops_default_counters)
    };
    let records = profile.dispatches.iter().enumerate().map(|(index, dispatch)| {
        let mut readings = evaluator.readings(dispatch);
        readings.retain(is_shown);
        let record = DispatchRecord {
            dispatch: &dispatch.id,
            kernel: &dispatch.kernel,
            agent: &dispatch.agent,
            seconds: dispatch.seconds.map(Number),
            metrics: Readings(&readings),
        };
        record.render(format, index == 0)
    });
    destination.write_all(records)
}

fn load(
    settings: &Settings,
    options: &EvalOptions,
) -> Result<(String, Profile, Evaluator), InputError> {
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
    let plan = &settings.plan;
    let evaluator = Evaluator::new(&chip, definitions, &profile, &plan.defines, xccs);
    check_names(&[vec![evaluator.catalogue().clone()]], &plan.required, &plan.defines)?;
    Ok((arch, profile, evaluator))
}
