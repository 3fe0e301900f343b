//! Finds GPUs by joining DRM's cards and KFD's nodes. Nothing here wakes a GPU or queries firmware.

use std::io;
use std::path::{Path, PathBuf};

use super::chips::{Chip, product_name};
use super::kfd::{self, Node};
use crate::model::display::printable;
use crate::model::{Error, Identity, PciAddress, Vendor};
use crate::os::blocked::skipping_blocked;
use crate::os::shortage::optional;
use crate::os::sysfs::{hex, is_absent, list_numbered, numbered, read_text, text, value_of};

const MAX_NAME_CHARS: usize = 96;

/// One physical GPU.
#[derive(Debug, Clone, Hash)]
pub struct Gpu {
    pub pci: PciAddress,
    /// The PCI device's directory in sysfs.
    pub directory: PathBuf,
    pub card: Option<u32>,
    pub hwmon: Option<PathBuf>,
    pub device_id: u64,
    pub render_minor: Option<u64>,
    /// Its KFD nodes: none without KFD, one for each partition when it is split, and otherwise one.
    pub parts: Vec<Part>,
    /// Why it cannot be identified. Only its address is known then.
    pub fault: Option<String>,
}

#[derive(Debug, Clone, Hash)]
pub struct Part {
    pub index: u8,
    pub node: Node,
    /// The directory of the device that owns its render node.
    pub directory: PathBuf,
}

pub fn find_gpus(root: &Path) -> Result<Vec<Gpu>, Error> {
    let root = root.to_owned();
    skipping_blocked(move || search_gpus(&root))
        .flatten()
        .map_err(|e| Error::io("list the GPUs", e))
}

/// It may block on any GPU.
pub(super) fn search_gpus(root: &Path) -> io::Result<Vec<Gpu>> {
    let drm = root.join("sys/class/drm");
    let mut gpus = Vec::new();
    for (card, path) in list_numbered(&drm, "card")? {
        gpus.extend(Gpu::read(&path.join("device"), Some(card)));
    }
    for node in kfd::nodes(root)? {
        let Some(gpu) = find_or_add_owner(&mut gpus, &node, root) else { continue };
        let index = if gpu.pci == node.address { 0 } else { node.address.function() };
        let directory = drm.join(format!("renderD{}/device", node.render_minor().unwrap_or(0)));
        if gpu.parts.iter().all(|part| part.index != index) {
            gpu.parts.push(Part { index, node, directory });
            gpu.parts.sort_by_key(|part| part.index);
        }
    }
    Ok(gpus)
}

/// The function in a node's address is either a real PCI function or a partition's number.
/// Only in the first case does a card have both that address and the node's render minor.
fn find_or_add_owner<'g>(gpus: &'g mut Vec<Gpu>, node: &Node, root: &Path) -> Option<&'g mut Gpu> {
    let parent = node.address.without_function();
    let is_exact = |gpu: &Gpu| gpu.pci == node.address && gpu.render_minor == node.render_minor();
    let exact = gpus.iter().position(is_exact);
    if let Some(index) = exact.or_else(|| gpus.iter().position(|gpu| gpu.pci == parent)) {
        return gpus.get_mut(index);
    }
    gpus.push(Gpu::read(&root.join(format!("sys/bus/pci/devices/{parent}")), None)?);
    gpus.last_mut()
}

impl Gpu {
    /// `None` for a device that is not bound to one of AMD's drivers.
    fn read(directory: &Path, card: Option<u32>) -> Option<Self> {
        let uevent = read_text(&directory.join("uevent"));
        let fault = match &uevent {
            Err(error) if is_absent(error) => return None,
            Err(error) => Some(format!("cannot identify the GPU: {error}")),
            Ok(_) => None,
        };
        let uevent = optional(uevent).unwrap_or_default();
        let field = |key| value_of(&uevent, key, '=');
        // An MI300 also has seven cards for its partitions, which are no PCI devices.
        if fault.is_none() {
            field("PCI_SLOT_NAME")?;
        }
        let link = directory.join("driver").read_link().ok();
        let driver = link.as_ref().and_then(|link| link.file_name()?.to_str());
        match driver.or(field("DRIVER")) {
            Some("amdgpu" | "radeon") => {}
            None if fault.is_some() => {}
            _ => return None,
        }
        let pci = match fault {
            None => field("PCI_SLOT_NAME")?.parse().ok()?,
            Some(_) => directory.canonicalize().ok()?.file_name()?.to_str()?.parse().ok()?,
        };
        let device_id = field("PCI_ID").and_then(|ids| hex(ids.split_once(':')?.1));
        Some(Self {
            pci,
            directory: directory.into(),
            card,
            hwmon: numbered(&directory.join("hwmon"), "hwmon").pop().map(|(_, path)| path),
            device_id: device_id.or_else(|| hex(&text(directory.join("device"))?)).unwrap_or(0),
            render_minor: numbered(&directory.join("drm"), "renderD").pop().map(|(n, _)| n.into()),
            parts: Vec::new(),
            fault,
        })
    }

    /// Empty unless the GPU is split.
    pub fn partitions(&self) -> &[Part] {
        if self.parts.iter().any(|part| part.index > 0) { &self.parts } else { &[] }
    }

    /// The only node of a GPU that is not split.
    pub fn whole(&self) -> Option<&Node> {
        self.first_node().filter(|_| self.partitions().is_empty())
    }

    /// For properties that all partitions share.
    pub fn first_node(&self) -> Option<&Node> {
        self.parts.first().map(|part| &part.node)
    }

    pub fn arch(&self) -> Option<String> {
        let from_kfd = self.first_node().and_then(Node::arch);
        from_kfd.or_else(|| Chip::find(self.device_id).map(|chip| chip.arch.into()))
    }

    /// The GPU's, then each partition's.
    pub fn identities(&self) -> Vec<Identity> {
        let hex_file = |name| hex(&text(self.directory.join(name))?);
        let name = text(self.directory.join("product_name"))
            .unwrap_or_else(|| product_name(self.device_id, hex_file("revision")));
        let shown = |text: String| printable(&text).chars().take(MAX_NAME_CHARS).collect();
        let uuid = |id: Option<u64>| id.filter(|&id| id != 0).map(|id| format!("GPU-{id:016x}"));
        let whole = Identity {
            vendor: Some(Vendor::Amd),
            name: shown(name),
            part_number: text(self.directory.join("product_number")).map(shown),
            arch: self.arch(),
            pci: Some(self.pci),
            uuid: uuid(hex_file("unique_id").or_else(|| self.whole()?.property("unique_id"))),
            hip_index: self.whole().and_then(|node| node.hip_index),
            partition: None,
            gpu_share: None,
            compute_units: self.whole().and_then(Node::compute_units),
            integrated: Chip::find(self.device_id).is_some_and(|chip| chip.integrated),
        };
        let partitions = self.partitions().iter().map(|Part { index, node, .. }| Identity {
            uuid: uuid(node.property("unique_id")),
            hip_index: node.hip_index,
            partition: Some(*index),
            compute_units: node.compute_units(),
            ..whole.clone()
        });
        std::iter::once(whole.clone()).chain(partitions).collect()
    }
}
