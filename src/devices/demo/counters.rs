//! Simulates raw gfx942 counters. They go through the real planner and formulas.

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::load::{Load, MEMORY_PEAK, TOP_CLOCK};
use super::scenario::Workload;
use super::{UNITS_PER_XCC, XCCS};
use crate::devices::amd::rocprofiler::{Chip, built_in_definitions, counter_set};
use crate::model::portable::{CU_BUSY, MATRIX_BUSY, MEM_READ, OCCUPANCY, VECTOR_BUSY};
use crate::model::{Dimension, Gap, Metric, MetricIndex, Position, Total};
use crate::sampler::counters::{CounterSet, Counters, PassTotals, Totals};

/// Counted by default, since simulated counters cost nothing.
const DEFAULTS: [&str; 6] = [CU_BUSY, OCCUPANCY, MATRIX_BUSY, VECTOR_BUSY, MEM_READ, "SQ_WAVES"];
/// Of all memory traffic.
const READ_SHARE: f64 = 0.7;

static GPU_COUNTERS: LazyLock<Arc<CounterSet>> = LazyLock::new(|| build_set(XCCS));
static PARTITION_COUNTERS: LazyLock<Arc<CounterSet>> = LazyLock::new(|| build_set(1));

fn build_set(xccs: usize) -> Arc<CounterSet> {
    let chip = Chip::new("gfx942", |key| match key {
        "simd_count" => Some((4 * UNITS_PER_XCC * xccs) as u64),
        "simd_per_cu" => Some(4),
        "max_engine_clk_fcompute" => Some((TOP_CLOCK / 1e6) as u64),
        "device_id" => Some(0x74a1),
        _ => None,
    });
    let mut definitions = built_in_definitions("gfx942");
    for definition in &mut definitions {
        definition.dimensions = vec![(Dimension::Xcc, xccs)];
        definition.dimensions.extend(match definition.block.as_str() {
            "GRBM" => None,
            "TCC" => Some((Dimension::Instance, 16)),
            _ => Some((Dimension::ShaderEngine, 4)),
        });
    }
    let mut builder = counter_set(&chip, &definitions);
    builder.collect_by_default(&DEFAULTS);
    Arc::new(builder.build())
}

pub struct SimulatedCounters {
    workload: Workload,
    xccs: Range<usize>,
    pub set: Arc<CounterSet>,
    now: Duration,
    /// The time up to which the totals have been worked out.
    counted_to: Duration,
    running: Vec<(Arc<Metric>, Totals)>,
}

impl SimulatedCounters {
    pub fn new(workload: Workload, xccs: Range<usize>) -> Self {
        let set = Arc::clone(if xccs.len() == XCCS { &GPU_COUNTERS } else { &PARTITION_COUNTERS });
        let now = Duration::ZERO;
        Self { workload, xccs, set, now, counted_to: now, running: Vec::new() }
    }

    fn check_reachable(&self) -> Result<(), Gap> {
        self.workload.outage(self.now.as_secs_f64()).map_or(Ok(()), |(_, gap)| Err(gap))
    }
}

impl Counters for SimulatedCounters {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        self.check_reachable()?;
        let at_zero = |&index: &MetricIndex| {
            let metric = self.set.catalogue.metrics[index].clone();
            let positions: Arc<[_]> = Position::grid(&metric.dimensions).into();
            (metric, Totals { instances: vec![Total::default(); positions.len()], positions })
        };
        self.running = set.iter().map(at_zero).collect();
        self.counted_to = self.now;
        Ok(())
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        self.check_reachable()?;
        let elapsed = self.now.saturating_sub(self.counted_to);
        let span = self.counted_to.as_secs_f64()..self.now.as_secs_f64();
        self.counted_to = self.now;
        let clock = self.workload.mean_load(0..XCCS, &span).clock();
        for xcc in self.xccs.clone() {
            let load = self.workload.mean_load(xcc..xcc + 1, &span);
            for (metric, totals) in &mut self.running {
                let width = totals.instances.len() / self.xccs.len();
                let even = rate(&metric.name, load, clock) * elapsed.as_secs_f64() / width as f64;
                let first = (xcc - self.xccs.start) * width;
                for (at, total) in totals.instances[first..][..width].iter_mut().enumerate() {
                    // This makes the instances differ without changing their sum.
                    let tilt = 0.2 * ((at as f64 + 0.5) / width as f64 - 0.5);
                    total.count += (even * (1.0 + tilt)).round();
                    total.nanoseconds += elapsed.as_nanos() as u64;
                }
            }
        }
        Ok(self.running.iter().map(|(_, totals)| Ok(totals.clone())).collect())
    }

    fn stop(&mut self) {
        self.running.clear();
    }

    fn clock(&mut self, scheduled: Duration) -> Duration {
        self.now = self.now.max(scheduled);
        self.now
    }
}

/// One XCC's events per second: the inverse of the formulas in `assets/amd/metrics.toml`.
fn rate(counter: &str, load: Load, clock: f64) -> f64 {
    let unit_cycles = clock * UNITS_PER_XCC as f64;
    let vector = load.vector * unit_cycles;
    let wave_cycles = 8.0 * load.waves * unit_cycles;
    let bytes = load.memory * MEMORY_PEAK / XCCS as f64;
    let reads = READ_SHARE * bytes / 128.0;
    let writes = (1.0 - READ_SHARE) * bytes / 64.0;
    let l2_requests = (reads + writes) / (1.0 - load.l2_hits);
    match counter {
        "GRBM_COUNT" => clock,
        "GRBM_GUI_ACTIVE" => load.busy * clock,
        "SQ_WAVES" => wave_cycles / 2e4,
        "SQ_WAVE_CYCLES" => wave_cycles,
        "SQ_WAIT_ANY" => wave_cycles * (0.15 + 0.8 * load.memory),
        "SQ_WAIT_INST_ANY" => wave_cycles * 0.3 * load.matrix,
        "SQ_BUSY_CU_CYCLES" => load.units * unit_cycles,
        "SQ_INSTS" | "SQC_ICACHE_HITS" => 2.2 * vector + 0.5 * load.matrix * unit_cycles,
        "SQC_ICACHE_MISSES" => 0.004 * vector,
        "SQ_ACTIVE_INST_VALU" | "SQ_INSTS_VALU" => vector,
        "SQ_THREAD_CYCLES_VALU" => 61.0 * vector,
        "SQ_INST_CYCLES_SALU" | "SQ_INSTS_VALU_FMA_F32" => 0.4 * vector,
        "SQ_INSTS_VALU_ADD_F32" | "SQ_INSTS_VALU_MUL_F32" => 0.15 * vector,
        "SQ_INSTS_VALU_TRANS_F32" => 0.02 * vector,
        "SQ_VALU_MFMA_BUSY_CYCLES" | "SQ_INSTS_VALU_MFMA_MOPS_BF16" => {
            4.0 * load.matrix * unit_cycles
        }
        "SQ_LDS_IDX_ACTIVE" => 0.4 * load.matrix * unit_cycles,
        "SQ_LDS_BANK_CONFLICT" => 0.02 * load.matrix * unit_cycles,
        "TA_TA_BUSY" => 3.6 * load.memory * clock,
        "TCP_TOTAL_CACHE_ACCESSES" => 2.5 * l2_requests,
        "TCP_TCC_READ_REQ" => READ_SHARE * l2_requests,
        "TCP_TCC_WRITE_REQ" => (1.0 - READ_SHARE) * l2_requests,
        "TCC_REQ" => l2_requests,
        "TCC_HIT" => load.l2_hits * l2_requests,
        "TCC_MISS" => reads + writes,
        "TCC_BUBBLE" | "TCC_EA0_RDREQ" => reads,
        "TCC_EA0_WRREQ" | "TCC_EA0_WRREQ_64B" => writes,
        _ => 0.0,
    }
}
