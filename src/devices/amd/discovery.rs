//! Joins DRM's cards and KFD's nodes by PCI address. Nothing here wakes a GPU or asks firmware.

use std::path::{Path, PathBuf};

use super::chips::{Names, chip};
use super::kfd;
use super::kfd::Node;
use crate::model::display::printable;
use crate::model::{Identity, PciAddress, Vendor};
use crate::os::sysfs::{hex, numbered, text, value_of};

const MAX_NAME: usize = 96;

/// One physical GPU.
#[derive(Debug, Clone, Hash)]
pub struct Gpu {
    pub pci: PciAddress,
    /// The PCI device's directory.
    pub directory: PathBuf,
    pub card: Option<u32>,
    pub hwmon: Option<PathBuf>,
    pub device_id: u64,
    pub render_minor: Option<u64>,
    /// Its compute agents: none without KFD, several when it is split.
    pub parts: Vec<Part>,
}

#[derive(Debug, Clone, Hash)]
pub struct Part {
    pub index: u8,
    pub node: Node,
    /// The device that owns its render node.
    pub directory: PathBuf,
}

pub fn find_gpus(root: &Path) -> Vec<Gpu> {
    let drm = root.join("sys/class/drm");
    let from_card = |(card, path): (u32, PathBuf)| Gpu::at(&path.join("device"), Some(card));
    let mut gpus: Vec<_> = numbered(&drm, "card").into_iter().filter_map(from_card).collect();
    for node in kfd::nodes(root) {
        let minor = node.property("drm_render_minor");
        let whole = node.address.without_function();
        let owns_it = |gpu: &Gpu| gpu.pci == node.address && gpu.render_minor == minor;
        let owner =
            gpus.iter().position(owns_it).or_else(|| gpus.iter().position(|g| g.pci == whole));
        let owner = owner.or_else(|| {
            gpus.push(Gpu::at(&root.join(format!("sys/bus/pci/devices/{whole}")), None)?);
            Some(gpus.len() - 1)
        });
        let Some(gpu) = owner.map(|at| &mut gpus[at]) else { continue };
        let index = if gpu.pci == node.address { 0 } else { node.address.function() };
        let directory = drm.join(format!("renderD{}/device", minor.unwrap_or(0)));
        if gpu.parts.iter().all(|part| part.index != index) {
            gpu.parts.push(Part { index, node, directory });
            gpu.parts.sort_by_key(|part| part.index);
        }
    }
    gpus
}

impl Gpu {
    fn at(directory: &Path, card: Option<u32>) -> Option<Self> {
        let uevent = text(directory.join("uevent"))?;
        let field = |key| value_of(&uevent, key, '=');
        let pci = field("PCI_SLOT_NAME")?.parse().ok()?;
        let driver = directory.join("driver").read_link().ok();
        let driver =
            driver.as_ref().and_then(|link| link.file_name()?.to_str()).or(field("DRIVER"));
        driver.filter(|driver| ["amdgpu", "radeon"].contains(driver))?;
        let device_id = field("PCI_ID").and_then(|ids| hex(ids.split_once(':')?.1));
        let first = |subdirectory, prefix| numbered(&directory.join(subdirectory), prefix).pop();
        Some(Self {
            pci,
            directory: directory.into(),
            card,
            hwmon: first("hwmon", "hwmon").map(|(_, path)| path),
            device_id: device_id.or_else(|| hex(&text(directory.join("device"))?)).unwrap_or(0),
            render_minor: first("drm", "renderD").map(|(minor, _)| minor.into()),
            parts: Vec::new(),
        })
    }

    /// Its parts, if it is split into several.
    pub fn partitions(&self) -> &[Part] {
        if self.parts.iter().any(|part| part.index > 0) { &self.parts } else { &[] }
    }

    /// Its one compute agent, if it is not split.
    pub fn whole(&self) -> Option<&Node> {
        self.parts.first().filter(|_| self.partitions().is_empty()).map(|part| &part.node)
    }

    pub fn arch(&self) -> Option<String> {
        let from_kfd = self.parts.first().and_then(|part| part.node.arch());
        from_kfd.or_else(|| Some(chip(self.device_id)?.arch.into()))
    }

    /// Itself, then its partitions.
    pub fn identities(&self, names: &mut Names) -> Vec<Identity> {
        let file = |name| text(self.directory.join(name));
        let name = file("product_name").unwrap_or_else(|| {
            names.of(self.device_id, file("revision").as_deref().and_then(hex)).into()
        });
        let uuid = |id: Option<u64>| id.filter(|&id| id != 0).map(|id| format!("GPU-{id:016x}"));
        let own_id = file("unique_id").as_deref().and_then(hex);
        let whole = Identity {
            vendor: Some(Vendor::Amd),
            name: printable(&name).chars().take(MAX_NAME).collect(),
            arch: self.arch(),
            pci: Some(self.pci),
            uuid: uuid(own_id.or_else(|| self.whole()?.property("unique_id"))),
            hip_index: self.whole().map(|node| node.hip_index),
            partition: None,
            compute_units: self.whole().and_then(Node::compute_units),
            integrated: chip(self.device_id).is_some_and(|chip| chip.integrated),
        };
        let partitions = self.partitions().iter().map(|Part { index, node, .. }| Identity {
            uuid: uuid(node.property("unique_id")),
            hip_index: Some(node.hip_index),
            partition: Some(*index),
            compute_units: node.compute_units(),
            ..whole.clone()
        });
        std::iter::once(whole.clone()).chain(partitions).collect()
    }
}
