//! The figures that analysis works from. They come only from portable metrics.

use crate::model::{AgentFrame, State, Vendor, portable};

const LINKS: [&str; 6] = [
    portable::XGMI_TX,
    portable::XGMI_RX,
    portable::NVLINK_TX,
    portable::NVLINK_RX,
    portable::PCIE_TX,
    portable::PCIE_RX,
];

/// One agent in one frame, in percent. `None` is a gap, which no rule may read as zero.
#[derive(Clone)]
pub struct Signals {
    pub busy: f64,
    /// Of the compute units, those at work.
    pub units: Option<f64>,
    pub matrix: Option<f64>,
    pub vector: Option<f64>,
    /// Those two are shares of the time for which the GPU is busy, as in AMD's formulas.
    pub is_compute_of_busy_time: bool,
    /// Of peak bandwidth.
    pub memory: Option<f64>,
    /// Of the capacity of the busiest kind of link.
    pub link: Option<f64>,
    /// Of the power cap.
    pub power: Option<f64>,
    /// Of the top clock.
    pub clock: Option<f64>,
    /// Of the time.
    pub thermal_throttle: Option<f64>,
    pub power_throttle: Option<f64>,
}

impl Signals {
    /// `None` if it is unknown how busy the agent is.
    pub fn of(agent: &AgentFrame) -> Option<Self> {
        if agent.state != State::Active {
            return None;
        }
        let of_limit = |name: &str| Some(100.0 * agent.reading(name)?.share_of_limit()?);
        // Reads alone can prove that memory is the limit, but not that it is idle.
        let heavy_reads = || of_limit(portable::MEM_READ).filter(|&reads| reads >= 50.0);
        Some(Self {
            busy: agent.value(portable::GPU_BUSY)?,
            units: agent.value(portable::CU_BUSY),
            matrix: agent.value(portable::MATRIX_BUSY),
            vector: agent.value(portable::VECTOR_BUSY),
            is_compute_of_busy_time: agent.agent.identity.vendor == Some(Vendor::Amd),
            memory: of_limit(portable::MEM_TOTAL)
                .or(agent.value(portable::MEM_BUSY))
                .or_else(heavy_reads),
            link: LINKS.into_iter().filter_map(of_limit).reduce(f64::max),
            power: of_limit(portable::POWER_DRAW),
            clock: of_limit(portable::CLOCK_GFX),
            thermal_throttle: agent.thermal_throttle_percent(),
            power_throttle: agent.power_throttle_percent(),
        })
    }

    /// Fills gaps from the signals of a `whole` run, of which these cover the steady phase.
    /// Counters give only totals, and nearly all that they count falls into that phase.
    pub fn completed_by(&self, whole: Option<Self>) -> Self {
        let Some(whole) = whole.filter(|whole| whole.busy > 0.0) else { return self.clone() };
        let condensed =
            |share: Option<f64>| share.map(|it| (it * self.busy / whole.busy).min(100.0));
        Self {
            units: self.units.or(condensed(whole.units)),
            matrix: self.matrix.or(whole.matrix),
            vector: self.vector.or(whole.vector),
            is_compute_of_busy_time: whole.is_compute_of_busy_time,
            memory: self.memory.or(condensed(whole.memory)),
            link: self.link.or(condensed(whole.link)),
            ..self.clone()
        }
    }

    /// Like [`Self::compute`], where it is to be shown low. Idle matrix units alone do not show that.
    pub fn all_compute(&self) -> Option<f64> {
        self.vector.and(self.compute())
    }

    /// Like [`Self::compute`], with the idle time counted in on every vendor's GPU.
    pub fn compute_of_all_time(&self) -> Option<f64> {
        let time = if self.is_compute_of_busy_time { self.busy / 100.0 } else { 1.0 };
        self.compute().map(|compute| compute * time)
    }

    /// The busier of the matrix and the vector units.
    pub fn compute(&self) -> Option<f64> {
        self.matrix.into_iter().chain(self.vector).reduce(f64::max)
    }
}
