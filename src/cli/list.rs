use std::path::Path;

use super::Setup;
use crate::devices::amd::rocprofiler::{Chip, counter_set, definitions_for, is_ours};
use crate::formats::{Format, ListedAgent, Listing};
use crate::model::display::unknown;
use crate::model::{AgentFrame, Failure, Pattern};

pub fn run(
    setup: &mut Setup,
    pattern: Option<&str>,
    defs: Option<&Path>,
    arch: Option<&str>,
) -> Result<(), Failure> {
    let (destination, format) = (setup.destination()?, setup.format(Format::Text)?);
    let mut listing = match arch {
        Some(arch) => {
            of_architecture(setup, &arch.trim().to_lowercase(), defs).map_err(Failure::Usage)?
        }
        None => of_machine(setup)?,
    };
    if let Some(pattern) = pattern {
        narrow(&mut listing, pattern)?;
    }
    destination.write(&format.listing(&listing))
}

fn of_machine(setup: &mut Setup) -> Result<Listing, Failure> {
    let survey = setup.plan.open_sampler()?.browse();
    let listed = |agent: &AgentFrame| ListedAgent {
        id: agent.id().to_string(),
        name: agent.agent.identity.name.clone(),
        metrics: agent.offered().cloned().collect(),
        notes: agent.notes.clone(),
    };
    Ok(Listing { simulated: survey.simulated, agents: survey.agents.iter().map(listed).collect() })
}

fn of_architecture(setup: &Setup, arch: &str, defs: Option<&Path>) -> Result<Listing, String> {
    let (set, refused) = counter_set(&Chip::new(arch, |_| None), &definitions_for(arch, defs)?)
        .build_with_refusals();
    let catalogues = vec![set.catalogue];
    setup.check_names(&catalogues[0])?;
    let defined = setup.defines.bind(&catalogues).catalogue;
    // Ours are left out wherever a chip lacks their counters, which is no fault of the file.
    let faults = refused.iter().filter(|(name, _)| !is_ours(arch, name));
    let agent = ListedAgent {
        id: arch.into(),
        name: defs.map_or("built in".into(), |path| path.display().to_string()),
        metrics: [&catalogues[0].metrics[..], &defined.metrics].concat(),
        notes: faults.map(|(name, error)| format!("{name} is left out: {error}").into()).collect(),
    };
    Ok(Listing { simulated: false, agents: vec![agent] })
}

/// Text without a wildcard matches anywhere in a name.
fn narrow(listing: &mut Listing, text: &str) -> Result<(), Failure> {
    let glob = if text.contains(['*', '?']) { text.into() } else { format!("*{}*", text.trim()) };
    let pattern = Pattern::new(&glob);
    let names =
        || listing.agents.iter().flat_map(|agent| &agent.metrics).map(|metric| &metric.name);
    if !names().any(|name| pattern.matches(name)) {
        return Err(Failure::Usage(unknown("metric", text, names())));
    }
    for agent in &mut listing.agents {
        agent.metrics.retain(|metric| pattern.matches(&metric.name));
    }
    Ok(())
}
