//! What may hold a job up outside the CPU: the machine's disks, its network, and pressure.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::portable::{self, *};
use crate::model::{AgentId, Catalogue, Gap, GapKind, Metric, Reading, Unit};
use crate::os::sysfs::{gap_for, names, read_text};
use crate::sampler::{Report, Request, Selected, Source};

/// After the first window, which a snapshot needs, totals are read at most this often.
const PERIOD: Duration = Duration::from_secs(1);
const MIN_FIRST_WINDOW: Duration = Duration::from_millis(100);
const SECTOR_BYTES: f64 = 512.0;
/// InfiniBand counts data in words of four bytes.
const RDMA_WORD_BYTES: f64 = 4.0;
const RDMA_DEVICES: &str = "sys/class/infiniband";
/// These pass their traffic on to other disks, or have none.
const VIRTUAL_DISKS: [&str; 5] = ["loop", "ram", "zram", "dm-", "md"];

/// Running totals by device, so that one which comes or goes makes no jump.
type Totals = BTreeMap<String, [f64; 2]>;

type ReadTotals = dyn FnMut(&Path) -> Result<Totals, Gap> + Send;

/// One or two metrics whose totals are read together.
struct Group {
    names: &'static [&'static str],
    read: Box<ReadTotals>,
    previous: Option<(Totals, Instant)>,
    due: Duration,
    rates: Result<[f64; 2], Gap>,
}

pub struct TrafficSensors {
    root: PathBuf,
    groups: Vec<Group>,
    catalogue: Arc<Catalogue>,
    selected: Selected,
}

impl TrafficSensors {
    pub fn of_procfs(root: &Path) -> Self {
        let mut is_physical = BTreeMap::new();
        let groups = vec![
            Group::new(&[DISK_READ, DISK_WRITE], disks),
            Group::new(&[NET_RX, NET_TX], move |root| interfaces(root, &mut is_physical)),
            Group::new(&[PRESSURE_CPU], |root| pressure(root, "cpu")),
            Group::new(&[PRESSURE_IO], |root| pressure(root, "io")),
            Group::new(&[PRESSURE_MEMORY], |root| pressure(root, "memory")),
        ];
        Self::new(root, groups)
    }

    /// A source of its own, since each read asks an adapter's firmware.
    pub fn of_rdma(root: &Path) -> Self {
        Self::new(root, vec![Group::new(&[RDMA_RX, RDMA_TX], rdma_ports)])
    }

    fn new(root: &Path, groups: Vec<Group>) -> Self {
        let names = groups.iter().flat_map(|group| group.names);
        let metrics = names.map(|name| Metric { default: true, ..portable::metric(name) });
        let catalogue = Catalogue::of_sensors(metrics);
        Self { root: root.into(), groups, catalogue, selected: Selected::default() }
    }
}

pub fn has_rdma(root: &Path) -> bool {
    !names(&root.join(RDMA_DEVICES)).is_empty()
}

impl Source for TrafficSensors {
    fn catalogue(&self, _: AgentId) -> Option<Arc<Catalogue>> {
        Some(self.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        self.selected.update(&self.catalogue, AgentId::Cpu, &request.selection);
        let mut readings = Vec::new();
        for &index in self.selected.indices() {
            let metric = &self.catalogue.metrics[index];
            for group in &mut self.groups {
                let Some(side) = group.names.iter().position(|name| *name == metric.name) else {
                    continue;
                };
                let highest = if metric.unit == Unit::Percent { 100.0 } else { f64::INFINITY };
                let value =
                    group.rates(&self.root, request.at).map(|rates| rates[side].min(highest));
                readings.push(Reading { is_window_mean: true, ..Reading::new(metric, value) });
            }
        }
        vec![Report::new(AgentId::Cpu, readings)]
    }
}

impl Group {
    fn new(
        names: &'static [&'static str],
        read: impl FnMut(&Path) -> Result<Totals, Gap> + Send + 'static,
    ) -> Self {
        Self {
            names,
            read: Box::new(read),
            previous: None,
            due: Duration::ZERO,
            rates: Err(Gap::no_window()),
        }
    }

    fn rates(&mut self, root: &Path, now: Duration) -> Result<[f64; 2], Gap> {
        if now >= self.due {
            let previous = self.previous.take();
            let latest = (self.read)(root);
            let is_first = previous.is_none() && latest.is_ok();
            self.due = now + if is_first { MIN_FIRST_WINDOW } else { PERIOD };
            self.rates = latest.and_then(|latest| {
                let (after, taken) = self.previous.insert((latest, Instant::now()));
                let (before, since) = previous.ok_or_else(Gap::no_window)?;
                rates(&before, after, (*taken - since).as_secs_f64())
            });
        }
        self.rates.clone()
    }
}

fn rates(before: &Totals, after: &Totals, seconds: f64) -> Result<[f64; 2], Gap> {
    let mut sums = [0.0; 2];
    for (after, before) in after.iter().filter_map(|(name, it)| Some((it, before.get(name)?))) {
        for side in 0..2 {
            if after[side] < before[side] {
                return Err(GapKind::Reset.into());
            }
            sums[side] += (after[side] - before[side]) / seconds;
        }
    }
    Ok(sums)
}

fn read(path: PathBuf) -> Result<String, Gap> {
    read_text(&path).map_err(|error| gap_for(&path, &error))
}

fn number(text: Option<&&str>) -> Option<f64> {
    Some(text?.parse::<u64>().ok()? as f64)
}

fn disks(root: &Path) -> Result<Totals, Gap> {
    let mut disks = Totals::new();
    for line in read(root.join("proc/diskstats"))?.lines() {
        let cells: Vec<_> = line.split_whitespace().collect();
        let (Some(&name), Some(read), Some(written)) =
            (cells.get(2), number(cells.get(5)), number(cells.get(9)))
        else {
            continue;
        };
        // `sda1` and `nvme0n1p1` follow their disks. `nvme0n12` is no partition of `nvme0n1`.
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_partition = disks.contains_key(stem)
            || stem.strip_suffix('p').is_some_and(|it| disks.contains_key(it));
        if !is_partition && !VIRTUAL_DISKS.iter().any(|prefix| name.starts_with(prefix)) {
            disks.insert(name.into(), [read, written].map(|sectors| sectors * SECTOR_BYTES));
        }
    }
    Ok(disks)
}

/// Bridges and bonds would count a byte twice. A container has only virtual interfaces.
/// `is_physical` is kept between calls, since a node with pods has hundreds of interfaces.
fn interfaces(root: &Path, is_physical: &mut BTreeMap<String, bool>) -> Result<Totals, Gap> {
    let table = read(root.join("proc/net/dev"))?;
    let rows = table.lines().filter_map(|line| {
        let (name, counts) = line.split_once(':')?;
        let cells: Vec<_> = counts.split_whitespace().collect();
        Some((name.trim().to_owned(), [number(cells.first())?, number(cells.get(8))?]))
    });
    let all = Totals::from_iter(rows.filter(|(name, _)| name != "lo"));
    if !all.keys().eq(is_physical.keys()) {
        let has_device = |name| root.join("sys/class/net").join(name).join("device").exists();
        *is_physical = all.keys().map(|name| (name.clone(), has_device(name))).collect();
    }
    let (physical, others): (Totals, Totals) =
        all.into_iter().partition(|(name, _)| is_physical[name]);
    Ok(if physical.is_empty() { others } else { physical })
}

fn rdma_ports(root: &Path) -> Result<Totals, Gap> {
    let mut ports = Totals::new();
    for device in names(&root.join(RDMA_DEVICES)) {
        let directory = root.join(RDMA_DEVICES).join(&device).join("ports");
        for port in names(&directory) {
            let bytes = |name| {
                let words = read(directory.join(&port).join("counters").join(name))?;
                Ok::<_, Gap>(
                    number(Some(&words.as_str())).ok_or(GapKind::Unsupported)? * RDMA_WORD_BYTES,
                )
            };
            ports.insert(
                format!("{device}/{port}"),
                [bytes("port_rcv_data")?, bytes("port_xmit_data")?],
            );
        }
    }
    Ok(ports)
}

/// In hundredths of a second, so that its rate is a percentage.
fn pressure(root: &Path, resource: &str) -> Result<Totals, Gap> {
    let text = read(root.join("proc/pressure").join(resource))?;
    let total =
        text.lines().find(|line| line.starts_with("some")).and_then(|it| it.rsplit_once("total="));
    let micros = number(total.as_ref().map(|(_, micros)| micros)).ok_or(GapKind::Unsupported)?;
    Ok(Totals::from([(String::new(), [micros / 1e4, 0.0])]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Tree;

    #[test]
    fn no_byte_counts_twice() {
        let tree = Tree::new();
        let row = |name| format!(" 8 0 {name} 1 0 2 0 1 0 4 0 0 0 0\n");
        let names = ["sda", "sda1", "nvme0n1", "nvme0n1p2", "nvme0n12", "dm-0", "md0", "loop3"];
        tree.write("proc/diskstats", String::from_iter(names.map(row)));
        let found = disks(tree.path()).unwrap();
        assert_eq!(Vec::from_iter(found.keys()), ["nvme0n1", "nvme0n12", "sda"]);
        assert_eq!(found["sda"], [1024.0, 2048.0]);

        let row = |name| format!("{name}: 7 0 0 0 0 0 0 0 9 0\n");
        tree.write("proc/net/dev", String::from_iter(["lo", "bond0", "eth0"].map(row)));
        assert_eq!(interfaces(tree.path(), &mut BTreeMap::new()).unwrap().len(), 2);
        tree.write("sys/class/net/eth0/device", "");
        assert_eq!(
            interfaces(tree.path(), &mut BTreeMap::new()).unwrap(),
            Totals::from([("eth0".into(), [7.0, 9.0])])
        );
    }

    #[test]
    fn rdma_counts_words_and_a_new_device_makes_no_jump() {
        let tree = Tree::new();
        let set = |device: &str, words: &str| {
            for name in ["port_rcv_data", "port_xmit_data"] {
                tree.write(&format!("{RDMA_DEVICES}/{device}/ports/1/counters/{name}"), words);
            }
            rdma_ports(tree.path()).unwrap()
        };
        let before = set("mlx5_0", "100\n");
        set("mlx5_0", "150\n");
        assert_eq!(rates(&before, &set("mlx5_1", "9000\n"), 2.0), Ok([100.0; 2]));
        assert_eq!(rates(&before, &set("mlx5_0", "1\n"), 2.0), Err(GapKind::Reset.into()));
    }
}
