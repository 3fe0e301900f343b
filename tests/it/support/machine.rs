//! Machine trees: small ones written here, and the captured ones.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Run, shared};

pub struct Machine(TempDir);

/// A `gpu_metrics` table of all ones, but for these offsets, widths and values.
pub fn table((format, content, size): (u8, u8, u16), cells: &[(usize, usize, u64)]) -> Vec<u8> {
    let mut table = vec![0xff; size.into()];
    let header = [(0, 2, size.into()), (2, 1, format.into()), (3, 1, content.into())];
    for &(offset, width, value) in header.iter().chain(cells) {
        table[offset..offset + width].copy_from_slice(&u64::to_le_bytes(value)[..width]);
    }
    table
}

impl Machine {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A scratch copy of one of the captured machines.
    pub fn captured(name: &str) -> Option<Self> {
        let (archive, machine) = (shared(&format!("data/machines/{name}.tar.gz"))?, Self::empty());
        let mut tar = Command::new("tar");
        tar.args(["--strip-components=1", "-xzf"]).arg(archive).arg("-C").arg(machine.path());
        assert!(tar.status().unwrap().success());
        Some(machine)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::new(&format!("--root {} {arguments}", self.path().display()))
    }

    /// Replaces a file in one step, so that a running monitor never sees half of it.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(self.path().join("draft"), content).unwrap();
        fs::rename(self.path().join("draft"), path).unwrap();
    }

    /// The rest of each line of the stand-ins' log that begins with `word`.
    pub fn logged(&self, word: &str) -> Vec<String> {
        let log = fs::read_to_string(self.path().join("log")).unwrap_or_default();
        log.lines()
            .filter_map(|line| Some(line.strip_prefix(word)?.strip_prefix(' ')?.to_owned()))
            .collect()
    }

    /// No stand-in saw a misuse, and every start had its stop.
    #[track_caller]
    pub fn assert_used_well(&self) {
        assert_eq!(self.logged("violation"), [] as [&str; 0]);
        assert_eq!(self.logged("start").len(), self.logged("stop").len());
    }

    /// The directory of the GPU on `bus`, below a bridge as real ones are.
    pub fn device(&self, bus: u8) -> PathBuf {
        self.path().join(format!("sys/devices/pci0000:00/0000:00:01.0/0000:{bus:02x}:00.0"))
    }

    pub fn set(&self, bus: u8, file: &str, content: impl AsRef<[u8]>) {
        self.write(self.device(bus).join(file), content);
    }

    /// From now on a read of this file never returns.
    pub fn block(&self, bus: u8, file: &str) {
        let pipe = self.path().join("pipe");
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
        fs::rename(pipe, self.device(bus).join(file)).unwrap();
    }

    /// An amdgpu device whose card number is its bus, and whose render minor is 128 + 8 × that.
    pub fn add_gpu(&self, bus: u8, device_id: u16) {
        let uevent = format!(
            "DRIVER=amdgpu\nPCI_ID=1002:{device_id:04X}\nPCI_SLOT_NAME=0000:{bus:02x}:00.0\n"
        );
        self.set(bus, "uevent", uevent);
        let files = [
            ("gpu_busy_percent", "40"),
            ("mem_info_vram_used", "1073741824"),
            ("mem_info_vram_total", "17179869184"),
            ("power/runtime_status", "active"),
            ("hwmon/hwmon3/temp2_label", "junction"),
            ("hwmon/hwmon3/temp2_input", "61500"),
            ("hwmon/hwmon3/power1_input", "120000000"),
        ];
        files.into_iter().for_each(|(file, content)| self.set(bus, file, format!("{content}\n")));
        self.link_drm_node(&self.device(bus), &format!("card{bus}"));
        self.link_drm_node(&self.device(bus), &format!("renderD{}", 128 + 8 * u32::from(bus)));
    }

    /// The next KFD node: a whole GPU, or one partition of it, whose `gpu_id` is 256 × its bus plus
    /// its number. Returns its device directory.
    pub fn add_kfd_node(&self, bus: u8, partition: u8, gfx_version: u32, xccs: u32) -> PathBuf {
        let nodes = self.path().join("sys/class/kfd/kfd/topology/nodes");
        self.write(nodes.join("0/properties"), "cpu_cores_count 8\nsimd_count 0\n");
        let node = nodes.join(fs::read_dir(&nodes).unwrap().count().to_string());
        let location = u32::from(bus) << 8 | u32::from(partition);
        let minor = 128 + 8 * u32::from(bus) + u32::from(partition);
        let (simds, arrays) = (152 * xccs, 4 * xccs);
        let properties = format!(
            "simd_count {simds}\nsimd_per_cu 4\narray_count {arrays}\nsimd_arrays_per_engine 1\n\
             wave_front_size 64\nmax_engine_clk_fcompute 2100\nnum_xcc {xccs}\ndevice_id 29857\n\
             gfx_target_version {gfx_version}\nlocation_id {location}\ndomain 0\ndrm_render_minor {minor}\n"
        );
        self.write(node.join("properties"), properties);
        self.write(node.join("gpu_id"), format!("{location}\n"));
        self.write(
            node.join("mem_banks/0/properties"),
            format!("size_in_bytes {}\n", u64::from(xccs) << 30),
        );
        if partition == 0 {
            return self.device(bus);
        }
        let platform_device = self.path().join(format!("sys/devices/platform/amdgpu_xcp_{minor}"));
        self.link_drm_node(&platform_device, &format!("renderD{minor}"));
        platform_device
    }

    /// Makes the symbolic link `path`.
    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink(target, path).unwrap();
    }

    /// A process that KFD lists, with a queue and `vram` bytes on one GPU.
    pub fn add_kfd_process(&self, pid: u32, gpu_id: u32, vram: u64) {
        let files = [
            (format!("vram_{gpu_id}"), vram),
            (format!("sdma_{gpu_id}"), 0),
            (format!("stats_{gpu_id}/cu_occupancy"), 19),
            (format!("stats_{gpu_id}/evicted_ms"), 1500),
            ("queues/0/gpuid".into(), gpu_id.into()),
        ];
        // The directory appears whole, as the kernel's does.
        files
            .iter()
            .for_each(|(name, value)| self.write(format!("process/{name}"), value.to_string()));
        let listed = self.path().join("sys/class/kfd/kfd/proc");
        fs::create_dir_all(&listed).unwrap();
        fs::rename(self.path().join("process"), listed.join(pid.to_string())).unwrap();
    }

    fn link_drm_node(&self, device: &Path, name: &str) {
        let (node, class) = (device.join("drm").join(name), self.path().join("sys/class/drm"));
        fs::create_dir_all(&node).unwrap();
        fs::create_dir_all(&class).unwrap();
        symlink(device, node.join("device")).unwrap();
        symlink(&node, class.join(name)).unwrap();
    }
}
