//! Lists of hosts, as Slurm and pdsh write them: `login,node[01-16,20]`.

use crate::model::{InputContext, InputError};

const MAX_HOSTS: usize = 256;
const MAX_RANGE_DIGITS: usize = 11;

pub fn expand(lists: &[String]) -> Result<Vec<String>, InputError> {
    let mut hosts: Vec<String> = Vec::new();
    for pattern in lists.iter().flat_map(|list| entries(list)) {
        for host in expand_one(pattern).at(format_args!("--host {pattern}"))? {
            if !hosts.contains(&host) {
                hosts.push(host);
            }
        }
        if hosts.len() > MAX_HOSTS {
            return Err(too_many().at("--host"));
        }
    }
    if hosts.is_empty() { Err("--host: no host is named".into()) } else { Ok(hosts) }
}

fn too_many() -> InputError {
    format!("at most {MAX_HOSTS} hosts can be watched; use --prometheus for more").into()
}

/// Splits at the commas and blanks that are outside brackets.
fn entries(list: &str) -> impl Iterator<Item = &str> {
    let mut is_in_brackets = false;
    let parts = list.split(move |c: char| {
        is_in_brackets = (is_in_brackets || c == '[') && c != ']';
        !is_in_brackets && (c == ',' || c.is_whitespace())
    });
    parts.filter(|part| !part.is_empty())
}

fn expand_one(mut pattern: &str) -> Result<Vec<String>, InputError> {
    let mut hosts = vec![String::new()];
    while let Some((before, rest)) = pattern.split_once('[') {
        let (ranges, after) = rest.split_once(']').ok_or("a [ is not closed")?;
        let numbers = expand_ranges(ranges)?;
        if hosts.len() * numbers.len() > MAX_HOSTS {
            return Err(too_many());
        }
        let numbered = |host| numbers.iter().map(move |number| format!("{host}{before}{number}"));
        hosts = hosts.iter().flat_map(numbered).collect();
        pattern = after;
    }
    for host in &mut hosts {
        host.push_str(pattern);
    }
    // ssh must not take a name for an option, nor pass shell syntax on to a ProxyCommand.
    let is_plain = |host: &String| {
        !host.starts_with('-')
            && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@:".contains(c))
    };
    if !hosts.iter().all(is_plain) {
        return Err("a host's name has only letters, digits and - _ . @ :, and no - first".into());
    }
    Ok(hosts)
}

/// The numbers in a list such as `08-10,20`, with their leading zeros.
fn expand_ranges(ranges: &str) -> Result<Vec<String>, InputError> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.trim().len();
        let range = match (first.trim().parse::<u32>(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last && width <= MAX_RANGE_DIGITS => first..=last,
            _ => return Err("expected a range such as [01-16,20]".into()),
        };
        numbers.extend(range.take(MAX_HOSTS + 1).map(|number| format!("{number:0width$}")));
        if numbers.len() > MAX_HOSTS {
            return Err(too_many());
        }
    }
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn hosts(list: &str) -> Result<String, InputError> {
        expand(&[list.into()]).map(|hosts| hosts.join(" "))
    }

    #[test]
    fn ranges_lists_and_repeats() {
        let expanded = hosts("me@a, node[08-10, 3],a,node09").unwrap();
        assert_eq!(expanded, "me@a node08 node09 node10 node3 a");
        assert_eq!(hosts("r[1-2]n[1-2].x").unwrap(), "r1n1.x r1n2.x r2n1.x r2n2.x");
        for (list, cause) in [
            ("n[1-4000000000]", "at most 256"),
            ("n[2-1]", "expected a range"),
            ("n[1", "not closed"),
            ("-oProxyCommand=x", "no - first"),
            (" ,", "no host"),
        ] {
            assert!(hosts(list).unwrap_err().to_string().contains(cause), "{list}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whatever_comes_out_is_a_plain_name(list in r"[a1-9\[\], ;$é-]{0,14}") {
            for host in expand(&[list]).into_iter().flatten() {
                prop_assert!(!host.is_empty() && !host.starts_with('-') && !host.contains([';', '$', '[', ']', ' ']));
            }
        }
    }
}
