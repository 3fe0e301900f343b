//! The compute driver's topology: one node for each GPU or partition that ROCm can use.

use std::path::Path;

use rustix::fs::Access;
use rustix::io::Errno;

use crate::model::{Gap, GapKind, PciAddress};
use crate::os::sysfs::{names, numbered, text, value_of};

const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
const XGMI_LINK: u64 = 11;

#[derive(Debug, Clone, Hash)]
pub struct Node {
    /// Its number in HIP, for a process that hides no devices.
    pub hip_index: u32,
    /// On a split GPU, the function bits hold the partition's number.
    pub address: PciAddress,
    pub memory: Option<u64>,
    /// Its name among KFD's processes and events.
    pub gpu_id: Option<u64>,
    /// Its place in the topology.
    pub number: u32,
    properties: String,
}

impl Node {
    pub fn property(&self, key: &str) -> Option<u64> {
        number(&self.properties, key)
    }

    pub fn arch(&self) -> Option<String> {
        let version = self.property("gfx_target_version").filter(|&version| version > 0)?;
        Some(format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
    }

    pub fn compute_units(&self) -> Option<u32> {
        self.property("simd_count")?.checked_div(self.property("simd_per_cu")?)?.try_into().ok()
    }

    /// The nodes that XGMI joins it to, each with the bytes per second that it carries if known.
    pub fn xgmi_neighbours(&self, root: &Path) -> impl Iterator<Item = (u64, Option<f64>)> + use<> {
        let links = numbered(&root.join(format!("{NODES}/{}/io_links", self.number)), "");
        links.into_iter().filter_map(|(_, link)| {
            let link = text(link.join("properties"))?;
            number(&link, "type").filter(|&kind| kind == XGMI_LINK)?;
            let megabytes = number(&link, "max_bandwidth").filter(|&rate| rate > 0);
            Some((number(&link, "node_to")?, megabytes.map(|rate| rate as f64 * 1e6)))
        })
    }

    pub fn xcc_count(&self) -> usize {
        self.property("num_xcc").map_or(1, |count| count.clamp(1, 64) as usize)
    }
}

/// The GPU nodes in HIP's order. One that a device cgroup hides cannot be read, and is left out.
pub fn nodes(root: &Path) -> Vec<Node> {
    let mut nodes = Vec::new();
    for (number, directory) in numbered(&root.join(NODES), "") {
        nodes.extend(read_node(&directory, number, nodes.len() as u32));
    }
    nodes
}

/// Changes when the driver adds or removes a node.
pub fn outline(root: &Path) -> (Vec<String>, Option<String>) {
    let nodes = root.join(NODES);
    (names(&nodes), text(nodes.with_file_name("generation_id")))
}

fn read_node(directory: &Path, place: u32, hip_index: u32) -> Option<Node> {
    let properties = text(directory.join("properties"))?;
    number(&properties, "simd_count").filter(|&count| count > 0)?;
    let address = PciAddress {
        domain: number(&properties, "domain").unwrap_or(0).try_into().ok()?,
        location: number(&properties, "location_id")?.try_into().ok()?,
    };
    let banks = numbered(&directory.join("mem_banks"), "").into_iter();
    let sizes =
        banks.filter_map(|(_, bank)| number(&text(bank.join("properties"))?, "size_in_bytes"));
    let memory = sizes.reduce(u64::saturating_add).filter(|&bytes| bytes > 0);
    let gpu_id = text(directory.join("gpu_id")).and_then(|id| id.parse().ok());
    Some(Node { hip_index, address, memory, gpu_id, number: place, properties })
}

/// Why the HSA runtime would not start, given its status.
pub fn runtime_failure(status: u32) -> Gap {
    match check_device_file(Path::new("/dev/kfd")) {
        Err(gap) => gap,
        Ok(()) => {
            GapKind::Error.because(format!("the HSA runtime did not start: status {status:#x}"))
        }
    }
}

/// Only asks about the file: opening it would wake the GPU or block its repartitioning.
pub fn check_device_file(path: &Path) -> Result<(), Gap> {
    let shown = path.display();
    match rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK) {
        Ok(()) => Ok(()),
        Err(Errno::NOENT) => Err(GapKind::Unsupported.because(format!(
            "{shown} does not exist; load amdgpu, or give the container `--device /dev/kfd --device /dev/dri`"
        ))),
        Err(_) => Err(GapKind::Denied.because(format!(
            "no permission for {shown}; run `sudo usermod -aG render $USER` and log in again"
        ))),
    }
}

fn number(properties: &str, key: &str) -> Option<u64> {
    value_of(properties, key, ' ')?.parse().ok()
}
