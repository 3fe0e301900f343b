//! The metrics of one process: its use of a GPU, and what it does on the host.

use std::sync::{Arc, LazyLock};

use super::{Gap, Metric, Origin, Reading, Unit, portable};

macro_rules! usages {
    ($($variant:ident: $name:expr, $unit:ident, $description:literal;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Usage { $($variant,)* }

        const DECLARATIONS: &[(&str, Unit, &str)] = &[$(($name, Unit::$unit, $description),)*];
    };
}

usages! {
    Vram: portable::VRAM_USED, Bytes, "Video memory that the process holds.";
    Gtt: portable::GTT_USED, Bytes, "System memory that it has mapped for the GPU.";
    Graphics: "engine.gfx", Percent, "Time on the graphics engine.";
    Compute: "engine.compute", Percent, "Time on the compute engines.";
    Copy: "engine.dma", Percent, "Time on the copy engines.";
    Decode: "engine.decode", Percent, "Time on the video and JPEG decoders.";
    Encode: "engine.encode", Percent, "Time on the video encoders.";
    Occupancy: "cu.occupancy", Percent, "Compute units that its waves in flight would fill.";
    Evicted: "evicted.time", Seconds, "Time for which the driver has evicted its queues.";
    Cpu: "cpu.used", Percent, "The CPU time of all its threads, as a share of one core.";
    MainThread: "cpu.main_thread", Percent, "The CPU time of its main thread.";
    BusiestThread: "cpu.busiest_thread", Percent, "The CPU time of its busiest thread.";
    CpuWait: "cpu.wait", Percent, "Time for which its threads were ready to run and had no core, summed.";
    AllowedCores: "cpu.allowed", Count, "The cores that its affinity allows.";
    Quota: "cpu.quota", Count, "The cores' worth of CPU time that its cgroup may use.";
    Throttled: "cpu.throttled", Percent, "The periods in which its cgroup ran out of quota.";
    Ram: "ram.used", Bytes, "Its resident memory.";
    DiskRead: "disk.read", BytesPerSecond, "What it and its workers read from storage, past the page cache.";
    DiskWrite: "disk.write", BytesPerSecond, "What it and its workers write to storage.";
    DiskBlocked: "disk.blocked", Count, "Of it and its workers, those that wait for storage at this moment.";
    Serves: "net.serves", Count, "1 if it is a server that takes requests on a TCP port, else 0.";
    Interactive: "interactive", Count, "1 for a notebook's kernel, which waits for its user.";
    Workers: "workers.count", Count, "Its descendant processes.";
    WorkersCpu: "workers.cpu", Percent, "The CPU time of its workers, as a share of one core.";
    BusiestWorker: "workers.busiest", Percent, "The CPU time of its busiest worker.";
    WorkersWait: "workers.wait", Percent, "Time for which its workers were ready to run and had no core, summed.";
    WorkersRam: "workers.ram", Bytes, "The resident memory of its workers. A page that they share counts for each.";
}

/// Indexed by [`Usage`].
pub static USAGES: LazyLock<Vec<Arc<Metric>>> = LazyLock::new(|| {
    let metric = |&(name, unit, description)| {
        let metric = Metric::new(name, unit, "Process", description, Origin::Sensor);
        Arc::new(Metric { is_cumulative: unit == Unit::Seconds, ..metric })
    };
    DECLARATIONS.iter().map(metric).collect()
});

impl Usage {
    pub fn name(self) -> &'static str {
        DECLARATIONS[self as usize].0
    }
}

pub fn usage(kind: Usage, value: Result<f64, Gap>) -> Reading {
    Reading::new(&USAGES[kind as usize], value)
}
