//! Decodes tables that are built from the offsets in the kernel's structs.

use std::time::Duration;

use proptest::prelude::*;

use super::layout::{Family, Layout};
use super::*;
use crate::model::{Dimension, GapKind};
use crate::os::sysfs::Attribute;
use crate::testing::Tree;

const FIXED_VERSIONS: [(u8, u8, u16); 15] = [
    (1, 0, 80),
    (1, 1, 96),
    (1, 2, 104),
    (1, 3, 120),
    (1, 4, 288),
    (1, 5, 360),
    (1, 6, 1664),
    (1, 7, 2208),
    (1, 8, 3872),
    (2, 0, 120),
    (2, 1, 120),
    (2, 2, 128),
    (2, 3, 152),
    (2, 4, 168),
    (3, 0, 264),
];

/// A table as the driver initialises it: a header, and all ones.
fn blank(format: u8, content: u8, size: u16) -> Vec<u8> {
    let mut table = vec![0xff; size.into()];
    table[..2].copy_from_slice(&size.to_le_bytes());
    table[2..4].copy_from_slice(&[format, content]);
    table
}

/// Each cell is an offset, a width and a value.
fn fixed(format: u8, content: u8, size: u16, cells: &[(usize, usize, u64)]) -> Vec<u8> {
    let mut table = blank(format, content, size);
    for &(offset, width, value) in cells {
        table[offset..offset + width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
    table
}

/// A self-describing table. Each record is an attribute id, a type and its values.
fn dynamic(content: u8, records: &[(u64, u64, &[i64])]) -> Vec<u8> {
    let mut body = (records.len() as u32).to_le_bytes().to_vec();
    for &(id, kind, values) in records {
        body.extend((values.len() as u64 | id << 10 | kind << 20).to_le_bytes());
        for value in values {
            body.extend(&value.to_le_bytes()[..1 << (kind / 2 % 4)]);
        }
    }
    let mut table = blank(1, content, 4 + body.len() as u16);
    table[4..].copy_from_slice(&body);
    table
}

struct Fixture {
    tree: Tree,
    file: MetricsFile,
    now: Duration,
    arch: Option<&'static str>,
}

type Values = Result<Vec<Result<f64, GapKind>>, GapKind>;

impl Fixture {
    fn new(family: Family, table: &[u8]) -> Self {
        let tree = Tree::new();
        let file = MetricsFile::new(Attribute::new(tree.path().join("table")), family);
        let mut gpu = Self { tree, file, now: Duration::ZERO, arch: None };
        gpu.publish(table);
        gpu
    }

    fn publish(&mut self, table: &[u8]) {
        self.tree.write("table", table);
        self.now += Duration::from_millis(400);
        self.file.refresh(self.now, None);
    }

    fn reader(&self, name: &str, scope: Scope) -> FieldReader {
        FieldReader::new(self.file.layout().unwrap().field(name).unwrap(), scope, self.arch)
            .unwrap()
    }

    fn values_in(&self, name: &str, scope: Scope) -> Values {
        let instances = self.reader(name, scope).values(&self.file).map_err(|gap| gap.kind)?;
        Ok(instances.iter().map(|instance| instance.value).collect())
    }

    fn values(&self, name: &str) -> Values {
        self.values_in(name, Scope::Whole)
    }

    fn rates(&self, name: &str) -> Values {
        let instances =
            self.reader(name, Scope::Whole).rates(&self.file).map_err(|gap| gap.kind)?;
        Ok(instances.iter().map(|instance| instance.value).collect())
    }
}

fn all_ok(values: &[f64]) -> Values {
    Ok(values.iter().copied().map(Ok).collect())
}

/// Version 1.8 at `millis`, with its energy, power residency, activity and link 1 totals.
fn mi300(millis: u64, [energy, residency, activity, link]: [u64; 4]) -> Vec<u8> {
    let cells = [
        (288, 8, millis * 100_000),
        (40, 4, millis),
        (24, 8, energy),
        (48, 4, residency),
        (76, 4, activity),
        (208, 8, link),
    ];
    fixed(1, 8, 3872, &cells)
}

#[test]
fn every_fixed_version_decodes_and_all_ones_is_absent_in_each_field() {
    for (format, content, size) in FIXED_VERSIONS {
        let gpu = Fixture::new(Family::Device, &blank(format, content, size));
        let fields = &gpu.file.layout().unwrap().fields;
        assert!(fields.len() > 25, "{format}.{content}");
        for field in &fields[3..] {
            let end = field.starts.last().unwrap().element(field.count).offset;
            assert!(end <= size.into(), "{format}.{content} {}", field.name);
            assert_eq!(gpu.values(field.name), Err(GapKind::Unsupported), "{}", field.name);
        }
    }
}

#[test]
fn the_scale_follows_the_version() {
    let radeon = Fixture::new(Family::Device, &fixed(1, 3, 120, &[(16, 2, 55), (106, 2, 775)]));
    assert_eq!(radeon.values("average_gfx_activity"), all_ok(&[55.0]));
    assert_eq!(radeon.values("voltage_gfx"), all_ok(&[0.775]));

    let apu =
        Fixture::new(Family::Device, &fixed(2, 1, 120, &[(4, 2, 4550), (28, 2, 55), (40, 2, 15)]));
    assert_eq!(apu.values("temperature_gfx"), all_ok(&[45.5]));
    assert_eq!(apu.values("average_gfx_activity"), all_ok(&[0.55]));
    let renoir = Fixture { arch: Some("gfx90c"), ..apu };
    assert_eq!(renoir.values("average_socket_power"), all_ok(&[15.0]));
    let van_gogh = Fixture { arch: Some("gfx1033"), ..renoir };
    assert_eq!(van_gogh.values("average_gfx_activity"), all_ok(&[55.0]));
}

#[test]
fn unknown_and_damaged_tables_are_named() {
    let error = |table: &[u8]| Layout::parse(table, Family::Device).unwrap_err().to_string();
    assert!(error(&blank(1, 12, 500)).starts_with("unsupported: gpu_metrics 1.12"));
    assert!(error(&blank(1, 3, 128)).contains("1.3 of 128 bytes"));
    assert!(error(&blank(1, 3, 120)[..100]).ends_with("cut short"));
    assert!(error(&[0xff; 120]).ends_with("blank"));

    let mut padded = blank(1, 3, 120);
    padded.resize(4096, 0);
    assert_eq!(Layout::parse(&padded, Family::Device).unwrap().size, 120);
}

#[test]
fn partitions_see_their_own_slot_and_the_whole_gpu_sees_them_all() {
    let slots = [(338, 2, 2), (344, 4, 10), (348, 4, 11), (784, 4, 20), (788, 4, 21), (1224, 4, 0)];
    let clocks = [(296, 2, 1), (298, 2, 2), (300, 2, 3), (302, 2, 4)];
    let gpu = Fixture::new(Family::Device, &fixed(1, 8, 3872, &[&slots[..], &clocks].concat()));
    let second = Scope::Partition { index: 1, xccs: 2 };
    assert_eq!(gpu.values_in("gfx_busy_inst", second), all_ok(&[20.0, 21.0]));
    assert_eq!(gpu.values_in("current_gfxclk", second), all_ok(&[3e6, 4e6]));

    let whole = gpu.reader("gfx_busy_inst", Scope::Whole).values(&gpu.file).unwrap();
    let xccs: Vec<_> = whole.iter().map(|i| (i.at.index(Dimension::Xcc), i.value)).collect();
    assert_eq!(xccs, [(0, 10.0), (1, 11.0), (2, 20.0), (3, 21.0)].map(|(x, v)| (Some(x), Ok(v))));
}

#[test]
fn a_self_describing_table_is_read_in_any_order_and_width() {
    let table =
        dynamic(9, &[(0, 2, &[82]), (999, 6, &[1, 2]), (40, 0, &[97, -1, 95]), (1, 3, &[-5])]);
    assert_eq!(table[8..12], 0x0020_0001_u32.to_le_bytes());
    let mut gpu = Fixture::new(Family::Device, &table);
    assert_eq!(gpu.values("temperature_hotspot"), all_ok(&[82.0]));
    assert_eq!(gpu.values("gfx_busy_inst"), all_ok(&[97.0, 95.0]));
    assert_eq!(gpu.values("temperature_mem"), all_ok(&[-5.0]));

    let reordered = [(1, 2, &[70][..]), (999, 6, &[1, 2]), (40, 0, &[1, 2, 3]), (0, 3, &[60])];
    gpu.publish(&dynamic(9, &reordered));
    assert_eq!(gpu.values("temperature_hotspot"), all_ok(&[60.0]));

    gpu.publish(&dynamic(9, &[(0, 2, &[50]), (1, 9, &[1]), (3, 2, &[700])]));
    assert_eq!(gpu.values("temperature_hotspot"), all_ok(&[50.0]));
    assert!(gpu.file.layout().unwrap().field("curr_socket_power").is_none());
}

#[test]
fn partition_tables_have_their_own_versions() {
    let old = Fixture::new(Family::Partition, &fixed(1, 0, 488, &[(48, 4, 64)]));
    assert_eq!(old.values("gfx_busy_inst"), all_ok(&[64.0]));
    let new = Fixture::new(Family::Partition, &dynamic(1, &[(33, 2, &[2100])]));
    assert_eq!(new.values("current_gfxclk"), all_ok(&[2.1e9]));
}

#[test]
fn accumulators_become_rates_on_the_firmwares_clock() {
    let mut gpu = Fixture::new(Family::Device, &mi300(1000, [0, 0, 0, 0]));
    assert_eq!(gpu.rates("energy_accumulator"), Err(GapKind::NotScheduled));
    gpu.publish(&mi300(3000, [1400 << 16, 500, 180_000, 80_000_000]));
    assert_eq!(gpu.rates("energy_accumulator"), all_ok(&[700.0]));
    assert_eq!(gpu.rates("ppt_residency_acc"), all_ok(&[25.0]));
    assert_eq!(gpu.rates("gfx_activity_acc"), all_ok(&[90.0]));
    assert_eq!(gpu.rates("xgmi_write_data_acc"), all_ok(&[4e10]));
    assert_eq!(gpu.rates("xgmi_read_data_acc"), Err(GapKind::Unsupported));
}

#[test]
fn rates_survive_a_wrap_even_in_a_widened_field() {
    let top = 1 << 32;
    let mut gpu = Fixture::new(Family::Device, &mi300(top - 400, [0, top - 100, top - 30_000, 0]));
    gpu.publish(&mi300(top + 600, [0, 150, 60_000, 0]));
    assert_eq!(gpu.rates("ppt_residency_acc"), all_ok(&[25.0]));
    assert_eq!(gpu.rates("gfx_activity_acc"), all_ok(&[90.0]));

    let wide =
        |time, ticks, held| dynamic(9, &[(32, 6, &[time]), (9, 6, &[ticks]), (11, 6, &[held])]);
    gpu.publish(&wide(100_000_000, top as i64 - 400, top as i64 - 100));
    gpu.publish(&wide(200_000_000, 600, 150));
    assert_eq!(gpu.rates("ppt_residency_acc"), all_ok(&[25.0]));
}

#[test]
fn a_pause_in_which_a_total_could_wrap_is_a_gap() {
    const HOUR: u64 = 3_600_000;
    let at_full_load =
        |millis| mi300(millis, [(millis / 1000 * 700) << 16, millis, 100 * millis, 0]);
    let mut gpu = Fixture::new(Family::Device, &at_full_load(HOUR));
    gpu.publish(&at_full_load(12 * HOUR));
    assert_eq!(gpu.rates("gfx_activity_acc"), all_ok(&[100.0]));
    gpu.publish(&at_full_load(25 * HOUR));
    assert_eq!(gpu.rates("gfx_activity_acc"), Ok(vec![Err(GapKind::Saturated)]));
    assert_eq!(gpu.rates("ppt_residency_acc"), all_ok(&[100.0]));
    gpu.publish(&at_full_load(60 * 24 * HOUR));
    assert_eq!(gpu.rates("ppt_residency_acc"), Ok(vec![Err(GapKind::Saturated)]));
    assert_eq!(gpu.rates("energy_accumulator"), all_ok(&[700.0]));
}

#[test]
fn a_table_of_zeros_is_a_gap_in_every_version() {
    for (format, content, size) in FIXED_VERSIONS {
        let mut table = blank(format, content, size);
        let mut gpu = Fixture::new(Family::Device, &table);
        table[4..].fill(0);
        gpu.publish(&table);
        assert_eq!(gpu.values("average_gfx_activity"), Err(GapKind::Error), "{format}.{content}");
    }
    let mut gpu = Fixture::new(Family::Device, &dynamic(9, &[(0, 2, &[50]), (32, 6, &[7])]));
    gpu.publish(&dynamic(9, &[(0, 2, &[0]), (32, 6, &[8])]));
    assert_eq!(gpu.values("temperature_hotspot"), Err(GapKind::Error));
}

#[test]
fn a_reset_is_a_gap_and_then_a_new_baseline() {
    let mut gpu = Fixture::new(Family::Device, &mi300(9000, [900 << 16, 900, 900, 900]));
    gpu.publish(&mi300(10_000, [5, 5, 5, 5]));
    for name in ["energy_accumulator", "ppt_residency_acc", "xgmi_write_data_acc"] {
        assert_eq!(gpu.rates(name), Ok(vec![Err(GapKind::Reset)]), "{name}");
    }
    gpu.publish(&mi300(10, [0, 0, 0, 0]));
    assert_eq!(gpu.rates("energy_accumulator"), Err(GapKind::Reset));
    gpu.publish(&mi300(1010, [300 << 16, 0, 0, 0]));
    assert_eq!(gpu.rates("energy_accumulator"), all_ok(&[300.0]));
}

#[test]
fn a_stopped_clock_keeps_the_last_rate_for_a_second_at_most() {
    let mut gpu = Fixture::new(Family::Device, &mi300(1000, [0, 0, 0, 0]));
    let last = mi300(2000, [300 << 16, 0, 0, 0]);
    let rates = [(); 4].map(|()| {
        gpu.publish(&last);
        gpu.rates("energy_accumulator")
    });
    assert_eq!(rates, [all_ok(&[300.0]), all_ok(&[300.0]), all_ok(&[300.0]), Err(GapKind::Stale)]);
}

#[test]
fn a_radeons_energy_total_is_not_trusted() {
    let radeon = |nanos, energy| fixed(1, 3, 120, &[(32, 8, nanos), (24, 8, energy)]);
    let mut gpu = Fixture::new(Family::Device, &radeon(1_000_000_000, 100));
    gpu.publish(&radeon(2_000_000_000, 900_000));
    assert_eq!(gpu.rates("energy_accumulator"), Err(GapKind::Unsupported));
}

#[test]
fn firmware_is_asked_at_most_every_tenth_of_a_second() {
    let mut gpu = Fixture::new(Family::Device, &fixed(1, 3, 120, &[(4, 2, 40)]));
    gpu.tree.write("table", fixed(1, 3, 120, &[(4, 2, 50)]));
    for (millis, expected) in [(99, 40.0), (100, 50.0)] {
        gpu.file.refresh(gpu.now + Duration::from_millis(millis), None);
        assert_eq!(gpu.values("temperature_edge"), all_ok(&[expected]));
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_damaged_table_is_refused_or_stays_within_its_bytes(
        damage in proptest::collection::vec((0..200usize, any::<u8>()), 0..6),
        length in 0..200usize,
    ) {
        let mut table = dynamic(9, &[(0, 2, &[82]), (32, 6, &[7]), (29, 6, &[1; 8]), (40, 4, &[9; 8])]);
        for (at, byte) in damage {
            let at = at % table.len();
            table[at] = byte;
        }
        table.truncate(length.max(140 * (length % 2)));
        if let Ok(layout) = Layout::parse(&table, Family::Device) {
            prop_assert!(layout.matches(&table));
            for field in &layout.fields {
                prop_assert!(field.starts.iter().all(|s| s.element(field.count).offset <= table.len()));
            }
        }
    }
}
