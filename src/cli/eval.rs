//! `eval`: applies our formulas to the counters in a profiler's file.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use super::args::EvalOptions;
use super::output::Content;
use super::settings::Settings;
use crate::devices::amd::profile::{Dispatch, Evaluator, Profile, ProfiledGpu, SystemInfo};
use crate::devices::amd::rocprofiler::definitions_for;
use crate::feed::Plan;
use crate::formats::Format;
use crate::formats::eval::{DispatchEncoder, DispatchRecord};
use crate::formats::json::Number;
use crate::model::{Error, InputError};
use crate::os::stderr::warn;

/// Dispatches are written in batches of at least this size.
const BATCH_BYTES: usize = 64 << 10;

/// Agents that are alike share an evaluator.
struct Evaluators {
    list: Vec<Evaluator>,
    by_agent: BTreeMap<String, usize>,
}

pub fn run(settings: &Settings, options: &EvalOptions) -> Result<(), Error> {
    let destination = settings.output.destination()?;
    let format = settings.output.format(Content::Table, Format::Json)?;
    let plan = &settings.plan;
    let system = SystemInfo::beside(&options.file).unwrap_or_else(|error| {
        warn(&format!("note: the description of the GPUs is ignored: {error}"));
        SystemInfo::default()
    });
    let mut profile = read_profile(options, &system)?;
    let evaluators = evaluators(options, &system, &profile, plan)?;
    tell_what_is_left_out(&profile, &evaluators.list);
    let catalogues = evaluators.list.iter().map(|evaluator| vec![evaluator.catalogue().clone()]);
    plan.check_names(&Vec::from_iter(catalogues))?;

    let mut encoder = DispatchEncoder::new(format);
    let batches = iter::from_fn(|| next_batch(&mut profile, &evaluators, &mut encoder).transpose());
    destination.try_write_all(batches)
}

fn next_batch(
    profile: &mut Profile,
    evaluators: &Evaluators,
    encoder: &mut DispatchEncoder,
) -> Result<Option<Vec<u8>>, Error> {
    let mut batch = Vec::with_capacity(2 * BATCH_BYTES);
    while batch.len() < BATCH_BYTES
        && let Some(dispatch) = profile.next_dispatch()?
    {
        let evaluator = &evaluators.list[evaluators.by_agent[&dispatch.head.agent]];
        encoder.encode(&record(dispatch), &evaluator.readings(dispatch), &mut batch);
    }
    Ok((!batch.is_empty()).then_some(batch))
}

fn record(Dispatch { head, .. }: &Dispatch) -> DispatchRecord<'_> {
    let seconds = head.seconds.as_ref();
    DispatchRecord {
        dispatch: &head.id,
        kernel: &head.kernel,
        agent: &head.agent,
        seconds: seconds.and_then(|seconds| seconds.as_ref().ok().copied()).map(Number),
        seconds_detail: seconds.and_then(|seconds| seconds.as_ref().err()?.detail()),
    }
}

fn read_profile(options: &EvalOptions, system: &SystemInfo) -> Result<Profile, Error> {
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

fn evaluators(
    options: &EvalOptions,
    system: &SystemInfo,
    profile: &Profile,
    plan: &Plan,
) -> Result<Evaluators, InputError> {
    let agents = profile.agents();
    let mut kinds = Vec::new();
    let mut by_agent = BTreeMap::new();
    for (&agent, gpu) in agents.iter().zip(gpus_of(&agents, system, options)?) {
        let index = kinds.iter().position(|kind| *kind == gpu).unwrap_or(kinds.len());
        if index == kinds.len() {
            kinds.push(gpu);
        }
        by_agent.insert(agent.to_owned(), index);
    }
    let evaluator = |gpu: ProfiledGpu| {
        let definitions = definitions_for(&gpu.arch, options.defs.as_deref())?;
        Ok(Evaluator::new(gpu, definitions, &profile.counters, &plan.defines, &plan.selection))
    };
    let list = kinds.into_iter().map(evaluator).collect::<Result<_, InputError>>()?;
    Ok(Evaluators { list, by_agent })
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

fn tell_what_is_left_out(profile: &Profile, evaluators: &[Evaluator]) {
    for note in &profile.notes {
        warn(&format!("note: {note}"));
    }
    let metrics = evaluators.iter().flat_map(|evaluator| &evaluator.catalogue().metrics);
    let known: BTreeSet<_> = metrics.map(|metric| &metric.name).collect();
    for name in profile.counters.names().filter(|name| !known.contains(name)) {
        warn(&format!(
            "note: {name} is left out: it names a constant, or its definition is unusable"
        ));
    }
}
