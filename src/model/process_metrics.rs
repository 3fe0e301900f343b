//! The metrics of one process's use of a GPU.

use std::sync::{Arc, LazyLock};

use super::{Gap, Metric, Origin, Reading, Unit, portable};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Vram,
    Gtt,
    Graphics,
    Compute,
    Copy,
    Decode,
    Encode,
    Occupancy,
    Evicted,
}

/// Indexed by [`Usage`].
pub static USAGES: LazyLock<[Arc<Metric>; 9]> = LazyLock::new(|| {
    let metrics = [
        (portable::VRAM_USED, Unit::Bytes, "Video memory that the process holds."),
        (portable::GTT_USED, Unit::Bytes, "System memory that it has mapped for the GPU."),
        ("engine.gfx", Unit::Percent, "Time on the graphics engine."),
        ("engine.compute", Unit::Percent, "Time on the compute engines."),
        ("engine.dma", Unit::Percent, "Time on the copy engines."),
        ("engine.decode", Unit::Percent, "Time on the video and JPEG decoders."),
        ("engine.encode", Unit::Percent, "Time on the video encoders."),
        ("cu.occupancy", Unit::Percent, "Compute units that its waves in flight would fill."),
        ("evicted.time", Unit::Seconds, "Time for which the driver has evicted its queues."),
    ];
    metrics.map(|(name, unit, description)| {
        let metric = Metric::new(name, unit, "Process", description, Origin::Sensor);
        Arc::new(Metric { is_cumulative: unit == Unit::Seconds, ..metric })
    })
});

pub fn usage(kind: Usage, value: Result<f64, Gap>) -> Reading {
    Reading::new(&USAGES[kind as usize], value)
}
