//! Sources and the sampler, on a machine tree or on made-up counters.

use std::hint::black_box;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::Stepper;
use crate::devices::amd::AmdProvider;
use crate::devices::amd::rocprofiler::{Chip, built_in_definitions, counter_set};
use crate::devices::amd::xgmi::{Smi, SmiRoute};
use crate::model::{
    AgentId, Catalogue, Dimension, Gap, MetricIndex, Pattern, Position, Selection, Total,
};
use crate::sampler::counters::{Counters, Meter, PassTotals, Totals};
use crate::sampler::{Provider, Request, Run, Sampler, Settings, Source};

fn amd(root: &Path) -> AmdProvider {
    AmdProvider::new(root.into(), Smi::new(SmiRoute::Kernel))
}

/// Each call makes one frame of the GPUs under `root`, a second after the last, and counts its readings.
pub fn sensor_sample(root: &Path, with_verdicts: bool) -> impl FnMut() -> usize + use<> {
    let mut stepper =
        Stepper::new(amd(root).scan().expect("a readable tree"), Duration::from_secs(1));
    stepper.select(Selection::default());
    let next = if with_verdicts { Stepper::step } else { Stepper::sample };
    move || black_box(next(&mut stepper)).agents.iter().map(|agent| agent.readings.len()).sum()
}

/// Runs the real sampler, with its threads, timers and rescans. Each call waits for one frame.
pub fn sampler_tick(root: &Path, interval: Duration) -> impl FnMut() -> usize + use<> {
    let settings = Settings { interval, ..Settings::default() };
    let (sender, frames) = mpsc::channel();
    let sampler =
        Sampler::open(vec![Box::new(amd(root))], settings).expect("the tree can be scanned");
    let running = sampler.start(Run::Live, move |frame| drop(sender.send(frame)));
    move || {
        // The closure must own the sampler, which stops when it is dropped.
        let _sampler = &running;
        frames.recv().map_or(0, |frame| frame.agents.len())
    }
}

/// Each call scans the processes a second after the last, and counts those on GPUs.
pub fn process_scan(root: &Path) -> impl FnMut() -> usize + use<> {
    let mut provider = amd(root);
    let mut scanner = provider.process_scanner().expect("AMD has a process scanner");
    provider.scan().expect("a readable tree");
    let mut seconds = 0..;
    move || {
        let by_gpu = scanner.scan(Duration::from_secs(seconds.next().unwrap_or(0)));
        by_gpu.iter().flatten().map(|(_, processes)| processes.list.len()).sum()
    }
}

/// Each call turns one pass on each of `gpus` MI300X into readings, and counts their instances.
pub fn counter_pass(gpus: u32) -> impl FnMut() -> usize {
    const METRICS: &str = "cu.busy occupancy matrix.busy vector.busy scalar.busy lanes.active mem.read \
        mem.unit_busy SQ_WAVES SQ_INSTS SQ_BUSY_CU_CYCLES SQ_WAVE_CYCLES SQ_VALU_MFMA_BUSY_CYCLES \
        SQ_ACTIVE_INST_VALU SQ_INST_CYCLES_SALU SQ_THREAD_CYCLES_VALU GRBM_* TCC_EA0_RDREQ* TCC_BUBBLE \
        TCC_HIT TA_TA_BUSY TCP_TCC_READ_REQ";
    let mut definitions = built_in_definitions("gfx942");
    for definition in &mut definitions {
        let per_xcc = match definition.block.as_str() {
            "GRBM" => 1,
            "SQ" => 4,
            "TCC" => 16,
            _ => 32,
        };
        definition.dimensions = vec![(Dimension::Xcc, 8), (Dimension::Instance, per_xcc)];
    }
    let chip = Chip::new("gfx942", |key| Some(if key == "simd_count" { 1216 } else { 4 }));
    let set = Arc::new(counter_set(&chip, &definitions).build());
    let meter = |index| {
        let counters =
            Rising { catalogue: set.catalogue.clone(), positions: Vec::new(), seconds: 0 };
        Meter::new(AgentId::Gpu { index, partition: None }, set.clone(), counters)
    };
    let mut meters: Vec<_> = (0..gpus).map(meter).collect();
    let selection =
        Selection::new(false, Some(METRICS.split_whitespace().map(Pattern::new).collect()));
    let mut request = Request { selection: Arc::new(selection), ..Request::default() };
    move || {
        request.at += Duration::from_secs(1);
        request.next_tick = Some(request.at + Duration::from_secs(1));
        let reports: Vec<_> = meters.iter_mut().flat_map(|meter| meter.sample(&request)).collect();
        assert!(meters.iter().all(|meter| meter.next_turn().is_none()), "it is one pass");
        let readings = black_box(&reports).iter().flat_map(|report| &report.readings);
        readings.map(|reading| reading.instances.len()).sum()
    }
}

/// Counters that all rise by a million a second.
struct Rising {
    catalogue: Arc<Catalogue>,
    positions: Vec<Arc<[Position]>>,
    seconds: u32,
}

impl Counters for Rising {
    fn start(&mut self, set: &[MetricIndex]) -> Result<(), Gap> {
        let grid = |&index: &MetricIndex| Position::grid(&self.catalogue.metrics[index].dimensions);
        self.positions = set.iter().map(grid).map(Arc::from).collect();
        Ok(())
    }

    fn read(&mut self) -> Result<PassTotals, Gap> {
        self.seconds += 1;
        let total = Total {
            count: 1e6 * f64::from(self.seconds),
            nanoseconds: u64::from(self.seconds) * 1_000_000_000,
        };
        let totals = |positions: &Arc<[_]>| {
            Ok(Totals { instances: vec![total; positions.len()], positions: positions.clone() })
        };
        Ok(self.positions.iter().map(totals).collect())
    }

    fn stop(&mut self) {}
}
