//! What a PCI device id says about a GPU: its name, and its architecture where KFD is silent.

use std::collections::HashMap;
use std::fs;

use wildmatch::WildMatch;

use crate::os::sysfs::hex;

const CHIPS: &str = include_str!("../../../assets/amd/chips.tsv");
const LIBDRM_LISTS: [&str; 2] =
    ["/opt/amdgpu/share/libdrm/amdgpu.ids", "/usr/share/libdrm/amdgpu.ids"];
const PCI_LISTS: [&str; 2] = ["/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids"];

/// Whether `arch` matches any of a blank-separated list of globs.
pub fn is_among(arch: &str, globs: &str) -> bool {
    globs.split(' ').any(|glob| WildMatch::new(glob).matches(arch))
}

pub struct Chip {
    pub arch: &'static str,
    pub integrated: bool,
    name: &'static str,
}

pub fn chip(device: u64) -> Option<Chip> {
    CHIPS.lines().skip(1).find_map(|line| {
        let mut cells = line.split('\t');
        (hex(cells.next()?)?..=hex(cells.next()?)?).contains(&device).then_some(())?;
        Some(Chip { arch: cells.next()?, integrated: cells.next()? == "yes", name: cells.next()? })
    })
}

/// Product names for GPUs whose driver gives none. Each is looked up once.
#[derive(Default)]
pub struct Names(HashMap<(u64, Option<u64>), String>);

impl Names {
    pub fn of(&mut self, device: u64, revision: Option<u64>) -> &str {
        let lists = |paths: [&'static str; 2]| paths.into_iter().flat_map(fs::read_to_string);
        self.0.entry((device, revision)).or_insert_with(|| {
            lists(LIBDRM_LISTS)
                .find_map(|list| libdrm_name(&list, device, revision?))
                .or_else(|| Some(chip(device)?.name.into()))
                .or_else(|| lists(PCI_LISTS).find_map(|list| pci_name(&list, device)))
                .unwrap_or_else(|| format!("AMD GPU 1002:{device:04x}"))
        })
    }
}

/// Only libdrm's list tells apart the products that share a chip, by revision.
fn libdrm_name(list: &str, device: u64, revision: u64) -> Option<String> {
    list.lines().find_map(|line| {
        let mut cells = line.splitn(3, ',').map(str::trim);
        let is_ours = hex(cells.next()?)? == device && hex(cells.next()?)? == revision;
        cells.next().filter(|_| is_ours).map(String::from)
    })
}

fn pci_name(list: &str, device: u64) -> Option<String> {
    let prefix = format!("\t{device:04x} ");
    let from_amd = list.lines().skip_while(|line| !line.starts_with("1002 ")).skip(1);
    let mut devices = from_amd.take_while(|line| line.starts_with(['\t', '#']));
    devices.find_map(|line| Some(format!("AMD {}", line.strip_prefix(&prefix)?.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_id_gives_the_architecture() {
        assert_eq!(chip(0x74a1).map(|chip| (chip.arch, chip.integrated)), Some(("gfx942", false)));
        assert_eq!(chip(0x163f).map(|chip| (chip.arch, chip.integrated)), Some(("gfx1033", true)));
        assert!(chip(0x0001).is_none());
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
