//! Numbers with units in a comparison, such as `40%` and `70GiB`.

use crate::model::Unit::{self, *};

/// Letter case does not matter. A size followed by `/s` is a rate.
const SUFFIXES: [(&str, Unit, f64); 26] = [
    ("%", Percent, 1.0),
    ("b", Bytes, 1.0),
    ("kb", Bytes, 1e3),
    ("mb", Bytes, 1e6),
    ("gb", Bytes, 1e9),
    ("tb", Bytes, 1e12),
    ("kib", Bytes, (1_u64 << 10) as f64),
    ("mib", Bytes, (1_u64 << 20) as f64),
    ("gib", Bytes, (1_u64 << 30) as f64),
    ("tib", Bytes, (1_u64 << 40) as f64),
    ("w", Watts, 1.0),
    ("kw", Watts, 1e3),
    ("j", Joules, 1.0),
    ("kj", Joules, 1e3),
    ("wh", Joules, 3600.0),
    ("kwh", Joules, 3.6e6),
    ("ms", Seconds, 1e-3),
    ("s", Seconds, 1.0),
    ("min", Seconds, 60.0),
    ("h", Seconds, 3600.0),
    ("mhz", Hertz, 1e6),
    ("ghz", Hertz, 1e9),
    ("c", Celsius, 1.0),
    ("°c", Celsius, 1.0),
    ("v", Volts, 1.0),
    ("rpm", Rpm, 1.0),
];

/// `text` with each such number in its base unit. If that is all of it, the unit is returned too.
pub fn to_base_units(text: &str) -> (String, Option<Unit>) {
    let mut plain = String::new();
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let is_in_name = plain.ends_with(|c: char| c.is_alphanumeric() || "_.".contains(c));
        match quantity(rest).filter(|_| !is_in_name) {
            Some((value, unit, "")) if matches!(&*plain, "" | "-") => {
                return (format!("{plain}{value}"), Some(unit));
            }
            Some((value, _, after)) => {
                plain += &value.to_string();
                rest = after;
            }
            None => {
                plain.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
    }
    (plain, None)
}

/// The number with a unit that `text` begins with, and what follows it.
fn quantity(text: &str) -> Option<(f64, Unit, &str)> {
    let (number, rest) = split_while(text, |c| c.is_ascii_digit() || c == '.');
    let number: f64 = number.parse().ok()?;
    let (suffix, rest) =
        split_while(rest.trim_start(), |c| c.is_alphanumeric() || "%°_.".contains(c));
    let &(_, unit, factor) =
        SUFFIXES.iter().find(|(known, ..)| known.eq_ignore_ascii_case(suffix))?;
    Some(match rest.strip_prefix("/s").filter(|_| unit == Bytes) {
        Some(rest) => (number * factor, BytesPerSecond, rest),
        None => (number * factor, unit, rest),
    })
}

fn split_while(text: &str, is_part: fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !is_part(c)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_converted_and_names_are_left_alone() {
        for (text, plain, unit) in [
            ("70GiB", "75161927680", Some(Bytes)),
            ("1.5 gb/s", "1500000000", Some(BytesPerSecond)),
            ("40 %", "40", Some(Percent)),
            ("-20%", "-20", Some(Percent)),
            ("95°C", "95", Some(Celsius)),
            ("vram.total - 2MiB", "vram.total - 2097152", None),
            ("TCC_REQ_32B * 1e3", "TCC_REQ_32B * 1e3", None),
        ] {
            assert_eq!(to_base_units(text), (plain.into(), unit));
        }
    }
}
