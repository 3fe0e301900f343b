//! Checks the names that the user typed against what the agents offer.

use std::sync::Arc;

use super::Defines;
use crate::model::{Catalogue, Frame, InputError, Pattern};

/// Each of `patterns` must match a metric on one of `agents`, which are given as their catalogues.
pub fn check_names(
    agents: &[Vec<Arc<Catalogue>>],
    patterns: &[Pattern],
    defines: &Defines,
) -> Result<(), InputError> {
    let bound: Vec<_> = agents.iter().map(|catalogues| defines.bind(catalogues)).collect();
    let catalogues = agents.iter().flatten().chain(bound.iter().map(|bound| &bound.catalogue));
    let offered = catalogues.flat_map(|catalogue| &catalogue.metrics).map(|metric| &metric.name);
    for pattern in patterns {
        Defines::check(&pattern.to_string(), &bound)?;
        if !offered.clone().any(|name| pattern.matches(name)) {
            return Err(InputError::unknown("metric", &pattern.to_string(), offered));
        }
    }
    Ok(())
}

pub fn check_survey(
    survey: &Frame,
    patterns: &[Pattern],
    defines: &Defines,
) -> Result<(), InputError> {
    let agents = survey.agents.iter().map(|agent| {
        agent.catalogues.iter().filter(|catalogue| !catalogue.is_user_defined).cloned().collect()
    });
    // A missing library may be why a name is unknown.
    let note = survey.agents.iter().flat_map(|agent| &agent.notes).next();
    check_names(&Vec::from_iter(agents), patterns, defines).map_err(|error| match note {
        Some(note) => error.with_note(note),
        None => error,
    })
}
