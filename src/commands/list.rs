use super::Setup;
use crate::error::Failure;
use crate::export::{Format, ListedAgent, Listing};
use crate::model::{AgentFrame, Pattern};
use crate::text::unknown;

pub fn run(setup: &Setup, pattern: Option<&str>) -> Result<(), Failure> {
    let destination = setup.destination()?;
    let survey = setup.open_sampler(setup.interval)?.survey();
    let listed = |agent: &AgentFrame| ListedAgent {
        id: agent.id().to_string(),
        name: agent.agent.identity.name.clone(),
        metrics: agent.offered().cloned().collect(),
        notes: agent.notes.clone(),
    };
    let mut listing =
        Listing { simulated: survey.simulated, agents: survey.agents.iter().map(listed).collect() };
    if let Some(pattern) = pattern {
        narrow(&mut listing, pattern)?;
    }
    destination.write(&setup.format(Format::Text).listing(&listing))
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
