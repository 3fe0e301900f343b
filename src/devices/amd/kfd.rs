//! KFD, the compute driver, has a topology node for each GPU or partition that ROCm can use.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use rustix::io::Errno;

use crate::model::{Gap, GapKind, PciAddress};
use crate::os::sysfs::{list_numbered, names, numbered, read_text, text, value_of};

pub const DEVICE_FILE: &str = "/dev/kfd";
const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
const RENDER_NODES: &str = "dev/dri";
const LINK_TYPE_XGMI: u64 = 11;

#[derive(Debug, Clone, Hash)]
pub struct Node {
    /// Its place among the GPU nodes.
    pub ordinal: u32,
    /// Its device number in HIP, for a process that hides no devices. ROCm's runtime skips a node
    /// whose render node is missing, as in a container that was given only some.
    pub hip_index: Option<u32>,
    /// On a split GPU, the function bits hold the partition's number.
    pub address: PciAddress,
    pub memory_bytes: Option<u64>,
    /// How KFD's process files and events refer to it.
    pub gpu_id: Option<u64>,
    /// The name of its directory, by which links refer to it.
    pub number: u32,
    properties: String,
}

impl Node {
    /// `None` for a CPU, and for a GPU that a device cgroup hides.
    fn read(directory: &Path, number: u32, ordinal: u32) -> Option<Self> {
        let properties = text(directory.join("properties"))?;
        if property(&properties, "simd_count")? == 0 {
            return None;
        }
        let address = PciAddress {
            domain: property(&properties, "domain").unwrap_or(0).try_into().ok()?,
            location: property(&properties, "location_id")?.try_into().ok()?,
        };
        let memory_bytes = properties_under(&directory.join("mem_banks"))
            .filter_map(|bank| property(&bank, "size_in_bytes"))
            .reduce(u64::saturating_add)
            .filter(|&bytes| bytes > 0);
        let gpu_id = text(directory.join("gpu_id")).and_then(|id| id.parse().ok());
        Some(Self { ordinal, hip_index: None, address, memory_bytes, gpu_id, number, properties })
    }

    pub fn property(&self, key: &str) -> Option<u64> {
        property(&self.properties, key)
    }

    pub fn render_minor(&self) -> Option<u64> {
        self.property("drm_render_minor")
    }

    pub fn arch(&self) -> Option<String> {
        let version = self.property("gfx_target_version").filter(|&version| version > 0)?;
        Some(format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
    }

    pub fn compute_units(&self) -> Option<u32> {
        self.property("simd_count")?.checked_div(self.property("simd_per_cu")?)?.try_into().ok()
    }

    pub fn xcc_count(&self) -> usize {
        self.property("num_xcc").map_or(1, |count| count.clamp(1, 64) as usize)
    }

    /// The number of each node that XGMI joins it to, with the link's bytes per second if known.
    pub fn xgmi_links(&self, root: &Path) -> Vec<(u64, Option<f64>)> {
        properties_under(&root.join(format!("{NODES}/{}/io_links", self.number)))
            .filter(|link| property(link, "type") == Some(LINK_TYPE_XGMI))
            .filter_map(|link| {
                let megabytes = property(&link, "max_bandwidth").filter(|&rate| rate > 0);
                Some((property(&link, "node_to")?, megabytes.map(|rate| rate as f64 * 1e6)))
            })
            .collect()
    }
}

/// The GPU nodes, in HIP's order.
pub fn nodes(root: &Path) -> io::Result<Vec<Node>> {
    let mut nodes = Vec::new();
    for (number, directory) in list_numbered(&root.join(NODES), "")? {
        nodes.extend(Node::read(&directory, number, nodes.len() as u32));
    }
    // A tree that has only a host's /sys says nothing about its render nodes.
    let render_nodes = root.join(RENDER_NODES);
    let is_usable = |node: &&mut Node| match node.render_minor() {
        Some(minor) if render_nodes.exists() => {
            render_nodes.join(format!("renderD{minor}")).exists()
        }
        _ => true,
    };
    for (node, hip_index) in nodes.iter_mut().filter(is_usable).zip(0..) {
        node.hip_index = Some(hip_index);
    }
    Ok(nodes)
}

/// Whether a device cgroup hides some GPU's node, as in a container that was not given that GPU.
pub fn has_hidden_nodes(root: &Path) -> bool {
    let is_hidden = |(_, directory): &(u32, PathBuf)| {
        let properties = read_text(&directory.join("properties"));
        properties.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    };
    numbered(&root.join(NODES), "").iter().any(is_hidden)
}

/// Changes when a node, or its render node, comes or goes.
pub fn generation(root: &Path) -> impl std::hash::Hash {
    let nodes = root.join(NODES);
    (names(&nodes), text(nodes.with_file_name("generation_id")), names(&root.join(RENDER_NODES)))
}

/// Whether this process may use the driver. It passes where there is no driver at all.
pub fn check_access() -> Result<(), Gap> {
    if Path::new("/").join(NODES).exists() {
        check_device_file(Path::new(DEVICE_FILE))
    } else {
        Ok(())
    }
}

/// Explains why the HSA runtime failed to start with `status`.
pub fn runtime_failure(status: u32) -> Gap {
    check_device_file(Path::new(DEVICE_FILE)).err().unwrap_or_else(|| {
        GapKind::Error.because(format!("the HSA runtime did not start: status {status:#x}"))
    })
}

/// Does not open the file, since that would wake the GPU or block its repartitioning.
pub fn check_device_file(path: &Path) -> Result<(), Gap> {
    rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK).map_err(|errno| match errno {
        Errno::NOENT => GapKind::Unsupported
            .because(format!("{} does not exist", path.display()))
            .with_fix("load amdgpu, or give the container `--device /dev/kfd --device /dev/dri`"),
        _ => GapKind::Denied
            .because(format!("no permission for {}", path.display()))
            .with_fix("run `sudo usermod -aG render $USER` and log in again"),
    })
}

/// The `properties` file of each numbered subdirectory.
fn properties_under(directory: &Path) -> impl Iterator<Item = String> + use<> {
    numbered(directory, "").into_iter().filter_map(|(_, path)| text(path.join("properties")))
}

fn property(properties: &str, key: &str) -> Option<u64> {
    value_of(properties, key, ' ')?.parse().ok()
}
