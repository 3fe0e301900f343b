//! Looks up a GPU's name and architecture by its PCI device id.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use parking_lot::Mutex;
use strum::EnumString;
use wildmatch::WildMatch;

use crate::os::shortage::{optional, unless_short};
use crate::os::sysfs::hex;

const LIBDRM_LISTS: [&str; 2] =
    ["/opt/amdgpu/share/libdrm/amdgpu.ids", "/usr/share/libdrm/amdgpu.ids"];
const PCI_LISTS: [&str; 2] = ["/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids"];

/// Whether `arch` matches any of a space-separated list of globs.
pub fn arch_matches(arch: &str, globs: &str) -> bool {
    // Most are ruled out by their start, which saves compiling them.
    let starts_alike = |glob: &&str| arch.starts_with(glob.split(['*', '?']).next().unwrap_or(""));
    globs.split(' ').filter(starts_alike).any(|glob| WildMatch::new(glob).matches(arch))
}

#[derive(Clone, Copy)]
pub struct Chip {
    pub arch: &'static str,
    pub integrated: bool,
    pub memory: Memory,
    name: &'static str,
}

/// What a chip's VRAM is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Memory {
    Dedicated,
    /// The part of system memory that the BIOS sets aside for an APU's graphics.
    CarveOut,
    /// All of system memory, as on the MI300A.
    Unified,
}

/// Each with its range of device ids.
static CHIPS: LazyLock<Vec<(RangeInclusive<u64>, Chip)>> = LazyLock::new(|| {
    let parse = |line: &'static str| {
        let cells: Vec<_> = line.split('\t').collect();
        let [first_id, last_id, arch, memory, name] = cells[..] else { return None };
        let memory = memory.parse().ok()?;
        let chip = Chip { arch, integrated: memory == Memory::CarveOut, memory, name };
        Some((hex(first_id)?..=hex(last_id)?, chip))
    };
    include_str!("../../../assets/amd/chips.tsv").lines().skip(1).filter_map(parse).collect()
});

impl Chip {
    pub fn find(device_id: u64) -> Option<Self> {
        CHIPS.iter().find(|(ids, _)| ids.contains(&device_id)).map(|&(_, chip)| chip)
    }
}

/// For a GPU whose driver gives no name. The lists are large, so the name is cached.
pub fn product_name(device: u64, revision: Option<u64>) -> String {
    static KNOWN: Mutex<BTreeMap<(u64, Option<u64>), String>> = Mutex::new(BTreeMap::new());
    if let Some(name) = KNOWN.lock().get(&(device, revision)) {
        return name.clone();
    }
    let read_all = |paths: [&'static str; 2]| {
        paths.into_iter().filter_map(|it| optional(fs::read_to_string(it)))
    };
    let look_up = || {
        read_all(LIBDRM_LISTS)
            .find_map(|list| libdrm_name(&list, device, revision?))
            .or_else(|| Chip::find(device).map(|chip| chip.name.into()))
            .or_else(|| read_all(PCI_LISTS).find_map(|list| pci_name(&list, device)))
            .unwrap_or_else(|| format!("AMD GPU 1002:{device:04x}"))
    };
    let name = optional(unless_short(look_up));
    KNOWN.lock().extend(name.clone().map(|name| ((device, revision), name)));
    name.unwrap_or_default()
}

/// Only libdrm's list tells apart the products that share a chip, by their revision.
fn libdrm_name(list: &str, device: u64, revision: u64) -> Option<String> {
    list.lines().find_map(|line| {
        let mut cells = line.splitn(3, ',').map(str::trim);
        let is_match = hex(cells.next()?)? == device && hex(cells.next()?)? == revision;
        if is_match { cells.next().map(String::from) } else { None }
    })
}

/// In `pci.ids`, a vendor's line is followed by an indented line for each of its devices.
fn pci_name(list: &str, device: u64) -> Option<String> {
    let prefix = format!("\t{device:04x} ");
    let after_vendor = list.lines().skip_while(|line| !line.starts_with("1002 ")).skip(1);
    let mut devices = after_vendor.take_while(|line| line.starts_with(['\t', '#']));
    devices.find_map(|line| Some(format!("AMD {}", line.strip_prefix(&prefix)?.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_id_gives_the_architecture() {
        let find = |id| Chip::find(id).map(|chip| (chip.arch, chip.integrated));
        assert_eq!(find(0x74a1), Some(("gfx942", false)));
        assert_eq!(find(0x163f), Some(("gfx1033", true)));
        assert_eq!(find(0x0001), None);
    }

    #[test]
    fn system_lists_are_matched_on_every_key() {
        let libdrm = "# comment\n1.0.0\n73BF,\tC0,\tBig, Card\n73BF,\tC1,\tSmall Card\n";
        assert_eq!(libdrm_name(libdrm, 0x73bf, 0xc0).as_deref(), Some("Big, Card"));
        assert_eq!(libdrm_name(libdrm, 0x73bf, 0xc3), None);

        let pci =
            "1001  Other\n\t0001  Wrong\n1002  AMD\n\t0001  Right\n1003  Next\n\t0002  Wrong\n";
        assert_eq!(pci_name(pci, 1).as_deref(), Some("AMD Right"));
        assert_eq!(pci_name(pci, 2), None);
    }
}
