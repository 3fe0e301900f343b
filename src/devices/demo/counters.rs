//! Raw gfx942 counters that follow the load. The real planner and formulas do the rest.

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::load::{Load, MEMORY_PEAK, TOP_CLOCK};
use super::scenario::Workload;
use super::{UNITS_PER_XCC, XCCS};
use crate::devices::amd::rocprofiler::{Chip, built_in_definitions, counter_set};
use crate::model::{Dimension, Gap, Metric, MetricIndex, Position, Total};
use crate::sampler::counters::{CounterSet, Counters, PassTotals, Totals};

/// Counted unasked, since simulated counters cost no job anything.
const DEFAULTS: [&str; 6] =
    ["cu.busy", "occupancy", "matrix.busy", "vector.busy", "mem.read", "SQ_WAVES"];
const READ_SHARE: f64 = 0.7;

static OF_A_GPU: LazyLock<Arc<CounterSet>> = LazyLock::new(|| build_set(XCCS));
static OF_A_PARTITION: LazyLock<Arc<CounterSet>> = LazyLock::new(|| build_set(1));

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
    set: Arc<CounterSet>,
    now: Duration,
    /// The time up to which the totals have been worked out.
    counted_to: Duration,
    running: Vec<(Arc<Metric>, Totals)>,
}

impl SimulatedCounters {
    pub fn new(workload: Workload, xccs: Range<usize>) -> Self {
        let set = Arc::clone(if xccs.len() == XCCS { &OF_A_GPU } else { &OF_A_PARTITION });
        Self {
            workload,
            xccs,
            set,
            now: Duration::ZERO,
            counted_to: Duration::ZERO,
            running: Vec::new(),
        }
    }

    pub fn set(&self) -> Arc<CounterSet> {
        self.set.clone()
    }

    fn check_reachable(&self) -> Result<(), Gap> {
        self.workload.trouble(self.now.as_secs_f64()).map_or(Ok(()), |(_, gap)| Err(gap))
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
        (self.running, self.counted_to) = (set.iter().map(at_zero).collect(), self.now);
        Ok(())
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        self.check_reachable()?;
        let elapsed = self.now.saturating_sub(self.counted_to);
        let span =
            std::mem::replace(&mut self.counted_to, self.now).as_secs_f64()..self.now.as_secs_f64();
        let clock = self.workload.mean(0..XCCS, span.clone()).clock();
        for (nth, xcc) in self.xccs.clone().enumerate() {
            let load = self.workload.mean(xcc..xcc + 1, span.clone());
            for (metric, totals) in &mut self.running {
                let width = totals.instances.len() / self.xccs.len();
                let even = rate(&metric.name, load, clock) * elapsed.as_secs_f64() / width as f64;
                for (at, total) in totals.instances[nth * width..][..width].iter_mut().enumerate() {
                    // A tilt that cancels out, so that instances differ and their sum does not.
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

/// One XCC's events per second: the formulas of `metrics.toml`, run backwards.
fn rate(counter: &str, load: Load, clock: f64) -> f64 {
    let unit_cycles = clock * UNITS_PER_XCC as f64;
    let vector = load.vector * unit_cycles;
    let wave_cycles = 8.0 * load.waves * unit_cycles;
    let bytes = load.memory * MEMORY_PEAK / XCCS as f64;
    let (reads, writes) = (READ_SHARE * bytes / 128.0, (1.0 - READ_SHARE) * bytes / 64.0);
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
