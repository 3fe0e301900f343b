//! The PCIe link between a GPU's board and its slot.
//!
//! From Vega on, a GPU sits behind a switch on its own chip. The GPU's `*_link_*` files then
//! describe the link to that switch, and those of the switch's upstream port the real one.

use std::path::{Path, PathBuf};

use super::spec::{LinkFigure, OWN_SWITCH};
use crate::devices::amd::chips::arch_matches;
use crate::model::{Gap, GapKind};
use crate::os::sysfs::text;

/// The PCI device whose files describe the link. `None` if it is hidden, as in a virtual machine.
pub fn link_directory(gpu: &Path, arch: Option<&str>, is_apu: bool) -> Option<PathBuf> {
    let is_misleading = !is_apu && arch.is_some_and(|arch| arch_matches(arch, &OWN_SWITCH.arch));
    own_upstream_port(gpu).or_else(|| (!is_misleading).then(|| gpu.into()))
}

fn own_upstream_port(gpu: &Path) -> Option<PathBuf> {
    let gpu = gpu.canonicalize().ok()?;
    let downstream = gpu.parent()?;
    let upstream = downstream.parent()?;
    (is_own_port(downstream) && is_own_port(upstream)).then(|| upstream.into())
}

fn is_own_port(bridge: &Path) -> bool {
    let id = |name| text(bridge.join(name)).unwrap_or_default().replace("0x", "");
    let id = format!("{}:{}", id("vendor"), id("device"));
    OWN_SWITCH.ports.iter().any(|prefix| id.starts_with(prefix))
}

/// Transfers per second, from `16.0 GT/s PCIe`. A link that is down reads `Unknown`.
pub fn transfer_rate(text: &str) -> Result<f64, Gap> {
    let billions = text.split_once("GT/s").and_then(|(rate, _)| rate.trim().parse::<f64>().ok());
    Ok(billions.ok_or(GapKind::Unsupported)? * 1e9)
}

/// From the starred line of `pp_dpm_pcie`.
pub fn current_level(text: &str, figure: LinkFigure) -> Result<f64, Gap> {
    let starred = text.lines().find(|line| line.trim_end().ends_with('*'));
    starred
        .and_then(|line| parse_level(line, figure))
        .ok_or_else(|| GapKind::Unsupported.because("the driver marks no current level"))
}

pub fn top_level(text: &str, figure: LinkFigure) -> Result<f64, Gap> {
    let levels = text.lines().filter_map(|line| parse_level(line, figure));
    Ok(levels.reduce(f64::max).ok_or(GapKind::Unsupported)?)
}

/// Parses a line like `1: 16.0GT/s, x16 619Mhz *`.
fn parse_level(line: &str, figure: LinkFigure) -> Option<f64> {
    let (speed, rest) = line.split_once(':')?.1.split_once(", x")?;
    match figure {
        LinkFigure::Speed => transfer_rate(speed).ok(),
        LinkFigure::Width => rest.split_whitespace().next()?.parse::<u8>().ok().map(f64::from),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_starred_level_is_current_and_the_highest_is_the_top(
            tenths in 25..=640_u16,
            lanes in 1..=16_u8,
            clock in "( [0-9]{2,4}Mhz)?",
        ) {
            let speed = f64::from(tenths) / 10.0;
            let text = format!("0: {speed:.1}GT/s, x{lanes}{clock} *\n1: 64.0GT/s, x16{clock} ");
            let figures = [LinkFigure::Speed, LinkFigure::Width];
            let current = figures.map(|figure| current_level(&text, figure));
            prop_assert_eq!(current, [Ok(speed * 1e9), Ok(lanes.into())]);
            prop_assert_eq!(figures.map(|figure| top_level(&text, figure)), [Ok(64e9), Ok(16.0)]);
        }
    }
}
