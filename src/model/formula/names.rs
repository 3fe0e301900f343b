//! Checks the names that the user typed against the metrics that the agents have.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::defines::SIDE_PREFIX;
use super::{BoundDefines, Defines, FormulaError};
use crate::model::{Catalogue, Frame, InputError, Pattern, portable};

/// Each of `patterns` must match a metric on one of `agents`, which are given as their catalogues.
pub fn check_names(
    agents: &[Vec<Arc<Catalogue>>],
    patterns: &[Pattern],
    defines: &Defines,
) -> Result<(), InputError> {
    let bound: Vec<_> = agents.iter().map(|catalogues| defines.bind(catalogues)).collect();
    let known = metric_names(agents, &bound);
    for pattern in patterns {
        let text = pattern.to_string();
        if let Some(define) = defines.0.iter().find(|define| define.name == text)
            && let Some(error) = error_on_all(&bound, &text)
        {
            return Err(error.shown_in(&define.title, &define.text));
        }
        if !known.clone().any(|name| pattern.matches(name)) {
            let known = known.filter(|name| !name.starts_with(SIDE_PREFIX));
            return Err(unknown_metric(&text, known));
        }
    }
    Ok(())
}

/// The error for a `name` that is not among those `known`.
pub fn unknown_metric<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> InputError {
    if portable::OF_WHOLE_RUN.contains(&name) {
        return format!(
            "only a whole run has '{name}': use `stat`, `report` or Python's `measure`"
        )
        .into();
    }
    InputError::unknown("metric", name, known)
}

/// Those of `patterns` that match no metric on any of `agents`.
pub fn unknown_names(
    agents: &[Vec<Arc<Catalogue>>],
    patterns: &[Pattern],
    defines: &Defines,
) -> Vec<String> {
    let bound: Vec<_> = agents.iter().map(|catalogues| defines.bind(catalogues)).collect();
    let known: BTreeSet<_> = metric_names(agents, &bound).collect();
    let is_unknown = |pattern: &&Pattern| !known.iter().any(|name| pattern.matches(name));
    patterns.iter().filter(is_unknown).map(Pattern::to_string).collect()
}

fn metric_names<'a>(
    agents: &'a [Vec<Arc<Catalogue>>],
    bound: &'a [BoundDefines],
) -> impl Iterator<Item = &'a String> + Clone {
    let catalogues = agents.iter().flatten().chain(bound.iter().map(|bound| &bound.catalogue));
    catalogues.flat_map(|catalogue| &catalogue.metrics).map(|metric| &metric.name)
}

/// If the definition `name` compiles on no agent, the error that got furthest.
fn error_on_all<'a>(agents: &'a [BoundDefines], name: &str) -> Option<&'a FormulaError> {
    let errors: Option<Vec<_>> = agents.iter().map(|agent| agent.errors.get(name)).collect();
    errors?.into_iter().min_by_key(|error| Reverse(error.column))
}

/// Runs a `check` of names on the agents of a frame that lists their full catalogues.
pub fn check_in_frame(
    survey: &Frame,
    check: impl FnOnce(&[Vec<Arc<Catalogue>>]) -> Result<(), InputError>,
) -> Result<(), InputError> {
    let agents = survey.agents.iter().map(|agent| {
        agent.catalogues.iter().filter(|catalogue| !catalogue.is_user_defined).cloned().collect()
    });
    // A missing GPU or library may be why a name is unknown.
    let notes = survey.agents.iter().flat_map(|agent| &agent.notes).map(ToString::to_string);
    let note = notes.chain((!survey.has_gpus).then(|| "no GPU was found".into())).next();
    check(&Vec::from_iter(agents)).map_err(|error| match note {
        Some(note) => error.with_note(note),
        None => error,
    })
}
