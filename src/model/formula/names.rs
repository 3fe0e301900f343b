//! Checks the names that the user typed against the metrics that the agents have.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{BoundDefines, Defines, FormulaError};
use crate::model::{Catalogue, Frame, InputError, Pattern};

/// Each of `patterns` must match a metric on one of `agents`, which are given as their catalogues.
pub fn check_names(
    agents: &[Vec<Arc<Catalogue>>],
    patterns: &[Pattern],
    defines: &Defines,
) -> Result<(), InputError> {
    let bound: Vec<_> = agents.iter().map(|catalogues| defines.bind(catalogues)).collect();
    let catalogues = agents.iter().flatten().chain(bound.iter().map(|bound| &bound.catalogue));
    let known = catalogues.flat_map(|catalogue| &catalogue.metrics).map(|metric| &metric.name);
    for pattern in patterns {
        let text = pattern.to_string();
        if let Some(define) = defines.0.iter().find(|define| define.name == text)
            && let Some(error) = error_on_all(&bound, &text)
        {
            return Err(error.shown_in(&text, &define.text));
        }
        if !known.clone().any(|name| pattern.matches(name)) {
            return Err(InputError::unknown("metric", &text, known));
        }
    }
    Ok(())
}

/// If the definition `name` compiles on no agent, the error that got furthest.
fn error_on_all<'a>(agents: &'a [BoundDefines], name: &str) -> Option<&'a FormulaError> {
    let errors: Option<Vec<_>> = agents.iter().map(|agent| agent.errors.get(name)).collect();
    errors?.into_iter().min_by_key(|error| Reverse(error.column))
}

/// [`check_names`] for the agents of a frame that lists their full catalogues.
pub fn check_names_in_frame(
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
