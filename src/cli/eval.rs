//! `eval`: applies our formulas to the counters in a profiler's file.

use std::collections::{BTreeMap, BTreeSet};

use super::args::EvalOptions;
use super::output::Content;
use super::settings::Settings;
use crate::devices::amd::profile::{Dispatch, Evaluator, Profile, ProfiledGpu, SystemInfo};
use crate::devices::amd::rocprofiler::{definitions_for, has_built_in_formula};
use crate::formats::Format;
use crate::formats::eval::DispatchRecord;
use crate::formats::json::{Number, Readings};
use crate::model::formula::Defines;
use crate::model::{AgentId, Error, InputError, Reading, Selection};
use crate::os::stderr::warn;

pub fn run(settings: &Settings, options: &EvalOptions) -> Result<(), Error> {
    let destination = settings.output.destination()?;
    let format = settings.output.format(Content::Table, Format::Json)?;
    let plan = &settings.plan;
    let system = SystemInfo::beside(&options.file).unwrap_or_else(|error| {
        warn(&format!("note: the description of the GPUs is ignored: {error}"));
        SystemInfo::default()
    });
    let profile = read_profile(options, &system)?;
    let evaluators = evaluators(options, &system, &profile, &plan.defines)?;
    tell_what_is_left_out(&profile, &evaluators);
    let catalogues = evaluators.values().map(|evaluator| vec![evaluator.catalogue().clone()]);
    plan.check_names(&Vec::from_iter(catalogues))?;

    let records = profile.dispatches.iter().enumerate().map(|(index, dispatch)| {
        let evaluator = &evaluators[dispatch.agent.as_str()];
        let mut readings = evaluator.readings(dispatch);
        readings.retain(|reading| is_shown(reading, dispatch, &evaluator.gpu, &plan.selection));
        let seconds = dispatch.seconds.as_ref();
        let record = DispatchRecord {
            dispatch: &dispatch.id,
            kernel: &dispatch.kernel,
            agent: &dispatch.agent,
            seconds: seconds.and_then(|seconds| seconds.clone().ok()).map(Number),
            seconds_detail: seconds.and_then(|seconds| seconds.as_ref().err()?.detail()),
            metrics: Readings(&readings),
        };
        record.render(format, index == 0)
    });
    destination.write_all(records)
}

fn read_profile(options: &EvalOptions, system: &SystemInfo) -> Result<Profile, InputError> {
    // Only to recognise columns. A fault in the definitions is reported when they are applied.
    let named = options.arch.as_deref().map(ProfiledGpu::new);
    let gpu = named.as_ref().or(system.gpus().next());
    let definitions = gpu.and_then(|gpu| definitions_for(&gpu.arch, options.defs.as_deref()).ok());
    let derived = definitions.iter().flatten().map(|definition| definition.name.as_str());
    let derived = Vec::from_iter(derived.chain(["FETCH_SIZE", "WRITE_SIZE"]));
    let mut profile = Profile::read(&options.file, &derived)?;
    if let Some(channels) = system.l2_channels {
        profile.expect_l2_channels(channels);
    }
    Ok(profile)
}

/// One for each agent that the profile names.
fn evaluators<'p>(
    options: &EvalOptions,
    system: &SystemInfo,
    profile: &'p Profile,
    defines: &Defines,
) -> Result<BTreeMap<&'p str, Evaluator>, InputError> {
    let agents = profile.dispatches.iter().map(|dispatch| dispatch.agent.as_str()).collect();
    let gpus = gpus_of(&agents, system, options)?;
    let mut definitions = BTreeMap::new();
    for arch in BTreeSet::from_iter(gpus.iter().map(|gpu| gpu.arch.as_str())) {
        definitions.insert(arch, definitions_for(arch, options.defs.as_deref())?);
    }
    let evaluator = |gpu: &ProfiledGpu| {
        Evaluator::new(gpu.clone(), definitions[gpu.arch.as_str()].clone(), profile, defines)
    };
    Ok(agents.into_iter().zip(gpus.iter().map(evaluator)).collect())
}

/// The GPU of each agent, as the file beside the counters has it and the flags correct it.
fn gpus_of(
    agents: &BTreeSet<&str>,
    system: &SystemInfo,
    options: &EvalOptions,
) -> Result<Vec<ProfiledGpu>, InputError> {
    let named = options.arch.as_deref().map(ProfiledGpu::new);
    let is_named = |gpu: &ProfiledGpu| named.as_ref().is_none_or(|named| named.arch == gpu.arch);
    let file = &system.file_name;
    let mut gpus = match (system.identify(agents), &named) {
        (Some(gpus), _) if gpus.iter().any(is_named) => gpus,
        (described, Some(named)) => {
            if let Some(own) = described.iter().flatten().next() {
                warn(&format!(
                    "note: {file} is for {}, not {}, so it is ignored",
                    own.arch, named.arch
                ));
            } else if !file.is_empty() {
                warn(&format!("note: {file} does not list these agents, so it is ignored"));
            }
            vec![named.clone(); agents.len()]
        }
        (_, None) => {
            let error = InputError::from("give the architecture with --arch, such as gfx942");
            let note = format!("{file} does not list these agents");
            return Err(if file.is_empty() { error } else { error.with_note(note) });
        }
    };
    for (agent, gpu) in agents.iter().zip(&gpus).filter(|(_, gpu)| !is_named(gpu)) {
        warn(&format!("note: {file} says that {agent} is a {}, so --arch is not for it", gpu.arch));
    }
    let mut corrected: Vec<_> = gpus.iter_mut().filter(|gpu| is_named(gpu)).collect();
    let has_figures = options.compute_units.is_some() || options.xccs.is_some();
    if has_figures && corrected.windows(2).any(|pair| pair[0] != pair[1]) {
        let problem = "--compute-units and --xccs cannot describe GPUs of several kinds";
        return Err(format!("{problem}; leave that to {file}").into());
    }
    for gpu in &mut corrected {
        gpu.compute_units = options.compute_units.or(gpu.compute_units);
        gpu.xccs = options.xccs.or(gpu.xccs);
    }
    Ok(gpus)
}

fn tell_what_is_left_out(profile: &Profile, evaluators: &BTreeMap<&str, Evaluator>) {
    for note in &profile.notes {
        warn(&format!("note: {note}"));
    }
    let metrics = evaluators.values().flat_map(|evaluator| &evaluator.catalogue().metrics);
    let known: BTreeSet<_> = metrics.map(|metric| &metric.name).collect();
    for name in profile.counters.iter().filter(|name| !known.contains(name)) {
        warn(&format!(
            "note: {name} is left out: it names a constant, or its definition is unusable"
        ));
    }
}

/// By default: what has a value, and the gaps of the file's counters and of our own metrics.
fn is_shown(
    reading: &Reading,
    dispatch: &Dispatch,
    gpu: &ProfiledGpu,
    selection: &Selection,
) -> bool {
    let name = &reading.metric.name;
    let by_default = reading.value.is_ok()
        || dispatch.counts.contains_key(name)
        || has_built_in_formula(&gpu.arch, name);
    let agent = AgentId::Gpu { index: 0, partition: None };
    selection.includes(agent, Some(&gpu.arch), &reading.metric)
        || (by_default && !selection.drops_default_counters)
}
