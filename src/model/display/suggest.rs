/// The message for a name that does not exist, with the nearest one that does.
pub fn unknown(what: &str, name: &str, known: impl IntoIterator<Item: AsRef<str>>) -> String {
    // Comparing costs the product of both lengths, and no real name is this long.
    let name: String = name.chars().take(100).collect();
    let wanted = name.to_lowercase();
    let nearest = known.into_iter().min_by_key(|candidate| {
        let candidate = candidate.as_ref().to_lowercase();
        let likeness = strsim::normalized_damerau_levenshtein(&wanted, &candidate);
        let completes_it = wanted.len() > 2 && candidate.starts_with(&wanted);
        (!completes_it, ((1.0 - likeness) * 1000.0) as u32)
    });
    match nearest {
        Some(nearest) => format!("unknown {what} '{name}'; the nearest is '{}'", nearest.as_ref()),
        None => format!("unknown {what} '{name}'; there is none to choose from"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_mistake_and_the_nearest_match() {
        let known = ["mem.busy", "gpu.busy", "temp.junction", "temp.edge"];
        assert_eq!(
            unknown("metric", "gpu.bsuy", known),
            "unknown metric 'gpu.bsuy'; the nearest is 'gpu.busy'"
        );
        assert!(unknown("metric", "temp.j", known).ends_with("'temp.junction'"));
    }
}
