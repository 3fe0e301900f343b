//! `list`: the metrics of this machine's agents, or of an AMD architecture.

use std::path::Path;

use super::args::ListOptions;
use super::output::Content;
use super::settings::Settings;
use crate::devices::amd::rocprofiler::{Chip, counter_set, definitions_for, has_built_in_formula};
use crate::formats::{Format, ListedAgent, Listing, csv, json, text};
use crate::model::formula::unknown_metric;
use crate::model::{AgentFrame, Error, InputError, Pattern};

pub fn run(mut settings: Settings, options: &ListOptions) -> Result<(), Error> {
    let destination = settings.output.destination()?;
    let format = settings.output.format(Content::Table, Format::Text)?;
    let mut listing = match &options.arch {
        Some(arch) => {
            of_architecture(&settings, &arch.trim().to_lowercase(), options.defs.as_deref())?
        }
        None => of_machine(&mut settings)?,
    };
    if let Some(pattern) = &options.pattern {
        retain_matching(&mut listing, pattern)?;
    }
    destination.write(&match format {
        Format::Json => json::listing(&listing),
        Format::Csv => csv::listing(&listing),
        _ => text::listing(&listing).into_bytes(),
    })
}

fn of_machine(settings: &mut Settings) -> Result<Listing, Error> {
    let survey = settings.open_sampler()?.full_survey()?;
    let listed = |agent: &AgentFrame| ListedAgent {
        id: agent.id().to_string(),
        name: agent.agent.identity.name.clone(),
        metrics: agent.offered().cloned().collect(),
        notes: agent.notes.iter().map(|note| note.text.clone()).collect(),
    };
    Ok(Listing { simulated: survey.simulated, agents: survey.agents.iter().map(listed).collect() })
}

fn of_architecture(
    settings: &Settings,
    arch: &str,
    defs: Option<&Path>,
) -> Result<Listing, InputError> {
    let definitions = definitions_for(arch, defs)?;
    let (set, refused) =
        counter_set(&Chip::new(arch, |_| None), &definitions).build_with_refusals();
    let catalogues = [vec![set.catalogue.clone()]];
    settings.plan.check_names(&catalogues)?;
    let defined = settings.plan.defines.bind(&catalogues[0]).catalogue;
    // Our own metrics are left out wherever a chip lacks their counters, which is no fault.
    let faults = refused.iter().filter(|(name, _)| !has_built_in_formula(arch, name));
    let agent = ListedAgent {
        id: arch.into(),
        name: defs.map_or("built in".into(), |path| path.display().to_string()),
        metrics: [&set.catalogue.metrics[..], &defined.metrics].concat(),
        notes: faults.map(|(name, error)| format!("{name} is left out: {error}").into()).collect(),
    };
    Ok(Listing { simulated: false, agents: vec![agent] })
}

/// Text without a wildcard matches anywhere in a name.
fn retain_matching(listing: &mut Listing, text: &str) -> Result<(), InputError> {
    let glob = if text.contains(['*', '?']) { text.into() } else { format!("*{}*", text.trim()) };
    let pattern = Pattern::new(&glob);
    let names =
        || listing.agents.iter().flat_map(|agent| &agent.metrics).map(|metric| &metric.name);
    if !names().any(|name| pattern.matches(name)) {
        return Err(unknown_metric(text, names()));
    }
    for agent in &mut listing.agents {
        agent.metrics.retain(|metric| pattern.matches(&metric.name));
    }
    Ok(())
}
