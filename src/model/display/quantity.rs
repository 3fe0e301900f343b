//! Prints a value with its unit, to about three significant digits so that columns do not jitter.

use humansize::{BINARY, DECIMAL, FormatSizeOptions, format_size_i};

use crate::model::Unit;

pub fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Percent if value > 0.0 && value < 0.95 => format!("{value:.1}%"),
        Unit::Percent => format!("{value:.0}%"),
        Unit::Celsius => format!("{value:.0}°C"),
        Unit::Watts if value.abs() < 10.0 => format!("{value:.1} W"),
        Unit::Watts => format!("{value:.0} W"),
        Unit::Rpm => format!("{value:.0} rpm"),
        Unit::Volts => format!("{value:.3} V"),
        Unit::Amperes => format!("{} A", significant(value)),
        Unit::Hertz if value < 1e10 => format!("{:.0} MHz", value / 1e6),
        Unit::Hertz => prefixed(value, " ", "Hz"),
        Unit::Joules => prefixed(value, " ", "J"),
        Unit::Seconds => format!("{} s", significant(value)),
        Unit::Bytes => size(value, BINARY, 1024.0),
        Unit::BytesPerSecond => size(value, DECIMAL, 1000.0) + "/s",
        Unit::PerSecond => prefixed(value, "", "/s"),
        Unit::Count if value.fract() == 0.0 && value.abs() < 1e6 => format!("{value:.0}"),
        Unit::Count => prefixed(value, "", ""),
    }
}

/// `55.6 ms` or `1.20 s`
pub fn step_time(seconds: f64) -> String {
    if seconds < 1.0 {
        format!("{} ms", significant(1e3 * seconds))
    } else {
        quantity(seconds, Unit::Seconds)
    }
}

/// A value beside its limit, with the unit said once where both share it: `726/750 W`.
pub fn quantity_of(value: f64, limit: f64, unit: Unit) -> String {
    let whole = quantity(limit, unit);
    if unit == Unit::Bytes {
        // In the limit's unit, so that a column of these stays comparable.
        let scale = 1024_f64.powi((limit as u64).max(1).ilog(1024) as i32);
        let places = usize::from(value / scale < 99.95);
        return format!("{:.places$}/{whole}", value / scale);
    }
    let part = quantity(value, unit);
    match (part.split_once(' '), whole.split_once(' ')) {
        (Some((number, unit)), Some((_, other))) if unit == other => format!("{number}/{whole}"),
        _ => format!("{part} of {whole}"),
    }
}

fn size(bytes: f64, options: FormatSizeOptions, step: f64) -> String {
    if !bytes.is_finite() || bytes.abs() >= 1e24 {
        return format!("{bytes:.1e} B");
    }
    let power = bytes.abs().max(1.0).log(step) as i32;
    let places = if power == 0 { 0 } else { decimals(bytes / step.powi(power)) };
    format_size_i(bytes.round(), options.decimal_places(places).decimal_zeroes(places))
}

/// With an SI prefix.
fn prefixed(value: f64, space: &str, suffix: &str) -> String {
    let mut scaled = value;
    for prefix in ["", "k", "M", "G", "T", "P", "E"] {
        if scaled.abs() < 999.5 {
            return format!("{}{space}{prefix}{suffix}", significant(scaled));
        }
        scaled /= 1000.0;
    }
    format!("{value:.1e}{space}{suffix}")
}

fn significant(value: f64) -> String {
    if value == 0.0 {
        "0".into()
    } else if value.abs() < 0.005 {
        format!("{value:.0e}")
    } else {
        format!("{value:.*}", decimals(value))
    }
}

/// The decimal places that give three significant digits after rounding.
fn decimals(value: f64) -> usize {
    match value.abs() {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacities_are_binary_and_rates_decimal() {
        assert_eq!(quantity(206_141_652_992.0, Unit::Bytes), "192 GiB");
        assert_eq!(quantity(3.2e10, Unit::BytesPerSecond), "32.0 GB/s");
        assert_eq!(quantity(0.0, Unit::BytesPerSecond), "0 B/s");
        assert_eq!(quantity(999_999.0, Unit::PerSecond), "1.00M/s");
        assert_eq!(quantity(2.085e9, Unit::Hertz), "2085 MHz");
    }

    #[test]
    fn a_small_value_never_prints_as_zero_count() {
        assert_eq!(quantity(0.3, Unit::Percent), "0.3%");
        assert_eq!(quantity(0.0004, Unit::Count), "4e-4");
    }

    #[test]
    fn a_value_shares_its_limits_unit() {
        assert_eq!(quantity_of(726.0, 750.0, Unit::Watts), "726/750 W");
        assert_eq!(quantity_of(6.68e8, 17_163_091_968.0, Unit::Bytes), "0.6/16.0 GiB");
        assert_eq!(quantity_of(2e9, 5.3e12, Unit::BytesPerSecond), "2.00 GB/s of 5.30 TB/s");
    }
}
