//! One agent and its job over a short time, reduced to the numbers that findings rest on.

use std::time::SystemTime;

use strum::{EnumCount, VariantArray};

use crate::analysis::signals::Signals;
use crate::model::{AgentFrame, AgentId, EventKind, Frame, Link, Process, Usage, portable};

/// Shares are in percent, and all else is in base units.
#[derive(Debug, Clone, Copy, PartialEq, EnumCount, VariantArray)]
pub enum Signal {
    Busy,
    /// Of the compute units, those at work.
    Units,
    Waves,
    Matrix,
    Vector,
    Memory,
    L1,
    L2,
    Launches,
    /// Of the capacity of the busiest link to another GPU.
    PeerLinks,
    /// Of the capacity of the busiest kind of link, PCIe included.
    AnyLink,
    PcieRate,
    /// In the quieter direction.
    PcieBothWays,
    PcieShare,
    /// Of the cap.
    Power,
    /// Of the default cap.
    Cap,
    /// Of the top clock.
    Clock,
    ThermalThrottle,
    PowerThrottle,
    Vram,
    VramTotal,
    Gtt,
    /// The driver's migrations and evictions in a second.
    Moves,
    // The job's.
    JobVram,
    JobWaves,
    /// How much of the GPU's work is the job's, and how much is other jobs'.
    JobShare,
    OthersShare,
    Copy,
    EvictedSeconds,
    Cpu,
    MainThread,
    BusiestThread,
    CpuWait,
    AllowedCores,
    Quota,
    QuotaThrottle,
    DiskRead,
    DiskWrite,
    DiskBlocked,
    /// 1 for a server, and for a program that draws.
    WorksOnRequest,
    Interactive,
    Workers,
    WorkersCpu,
    BusiestWorker,
    WorkersWait,
    // The machine's.
    NetworkRate,
    IdleCores,
}

const CPU_BUSY: &str = "cpu.busy";
const OF_JOB: [(Signal, Usage); 19] = [
    (Signal::JobVram, Usage::Vram),
    (Signal::JobWaves, Usage::Occupancy),
    (Signal::Copy, Usage::Copy),
    (Signal::EvictedSeconds, Usage::Evicted),
    (Signal::Cpu, Usage::Cpu),
    (Signal::MainThread, Usage::MainThread),
    (Signal::BusiestThread, Usage::BusiestThread),
    (Signal::CpuWait, Usage::CpuWait),
    (Signal::AllowedCores, Usage::AllowedCores),
    (Signal::Quota, Usage::Quota),
    (Signal::QuotaThrottle, Usage::Throttled),
    (Signal::DiskRead, Usage::DiskRead),
    (Signal::DiskWrite, Usage::DiskWrite),
    (Signal::DiskBlocked, Usage::DiskBlocked),
    (Signal::Interactive, Usage::Interactive),
    (Signal::Workers, Usage::Workers),
    (Signal::WorkersCpu, Usage::WorkersCpu),
    (Signal::BusiestWorker, Usage::BusiestWorker),
    (Signal::WorkersWait, Usage::WorkersWait),
];

#[derive(Clone)]
pub struct Observation {
    pub end: SystemTime,
    pub seconds: f64,
    /// The process that is judged.
    pub pid: Option<u32>,
    /// NaN is a gap.
    values: [f32; Signal::COUNT],
}

impl Observation {
    /// `None` if it is unknown how busy the agent is.
    pub fn of(
        frame: &Frame,
        agent: &AgentFrame,
        job: Option<&Process>,
        others: Option<f64>,
    ) -> Option<Self> {
        let signals = Signals::of(agent)?;
        let mut new = Self {
            end: frame.time,
            seconds: frame.window.as_secs_f64(),
            pid: job.map(|process| process.info.pid),
            values: [f32::NAN; Signal::COUNT],
        };
        new.add_device(frame, agent, &signals);
        if let Some(process) = job {
            for (signal, usage) in OF_JOB {
                new.set(signal, process.value(usage));
            }
            let draws = process.value(Usage::Graphics) > Some(0.0);
            new.set(
                Signal::WorksOnRequest,
                if draws { Some(1.0) } else { process.value(Usage::Serves) },
            );
            new.set(Signal::JobShare, share_of_gpu(process));
            new.set(Signal::OthersShare, others);
        }
        if let Some(cpu) = frame.agent(AgentId::Cpu) {
            new.set(Signal::NetworkRate, cpu.value(portable::NET_RX));
            let cores = cpu.reading(CPU_BUSY).filter(|busy| !busy.instances.is_empty());
            let idle = |core: f64| 1.0 - core / 100.0;
            new.set(
                Signal::IdleCores,
                cores.map(|it| it.instances.iter().flat_map(|it| it.value).map(idle).sum()),
            );
        }
        Some(new)
    }

    fn add_device(&mut self, frame: &Frame, agent: &AgentFrame, signals: &Signals) {
        use portable::*;
        let of_limit = |name: &str| Some(100.0 * agent.reading(name)?.share_of_limit()?);
        let highest = |names: &[&str]| names.iter().copied().filter_map(of_limit).reduce(f64::max);
        // On a mesh, a job with two GPUs has one link of seven.
        let of_capacity = |link: &Link| Some(100.0 * link.tx.ok()? / link.capacity?);
        let busiest_port = agent.links().iter().filter_map(of_capacity).reduce(f64::max);
        let pcie = agent.value(PCIE_RX).zip(agent.value(PCIE_TX));
        let cap = agent.value(POWER_CAP).zip(agent.value(POWER_CAP_DEFAULT));
        let is_move = |kind| matches!(kind, EventKind::Migration | EventKind::QueueEviction);
        let moves =
            frame.events.iter().filter(|it| it.agent == Some(agent.id()) && is_move(it.kind));
        let moves = moves.map(|event| event.count as f64).sum::<f64>() / self.seconds;
        // An APU keeps its memory in GTT by design.
        let gtt = agent.value(GTT_USED).filter(|_| !agent.agent.identity.integrated);
        for (signal, value) in [
            (Signal::Busy, Some(signals.busy)),
            (Signal::Units, signals.units),
            (Signal::Waves, agent.value(OCCUPANCY)),
            (Signal::Matrix, signals.matrix),
            (Signal::Vector, signals.vector),
            (Signal::Memory, signals.memory),
            (Signal::L1, agent.value(L1_BUSY)),
            (Signal::L2, agent.value(L2_BUSY)),
            (Signal::Launches, agent.value(KERNEL_LAUNCHES)),
            (
                Signal::PeerLinks,
                highest(&[XGMI_TX, XGMI_RX, NVLINK_TX, NVLINK_RX])
                    .into_iter()
                    .chain(busiest_port)
                    .reduce(f64::max),
            ),
            (Signal::AnyLink, signals.link),
            (Signal::PcieRate, pcie.map(|(rx, tx)| rx.max(tx)).or(agent.value(PCIE_BANDWIDTH))),
            (Signal::PcieBothWays, pcie.map(|(rx, tx)| rx.min(tx))),
            (Signal::PcieShare, highest(&[PCIE_RX, PCIE_TX])),
            (Signal::Power, signals.power),
            (Signal::Cap, cap.map(|(cap, default)| 100.0 * cap / default)),
            (Signal::Clock, signals.clock),
            (Signal::ThermalThrottle, signals.thermal_throttle),
            (Signal::PowerThrottle, signals.power_throttle),
            (Signal::Vram, agent.value(VRAM_USED)),
            (Signal::VramTotal, agent.value(VRAM_TOTAL)),
            (Signal::Gtt, gtt),
            (Signal::Moves, Some(moves)),
        ] {
            self.set(signal, value);
        }
    }

    pub fn get(&self, signal: Signal) -> Option<f64> {
        Some(f64::from(self.values[signal as usize])).filter(|value| value.is_finite())
    }

    pub fn busy(&self) -> f64 {
        self.get(Signal::Busy).unwrap_or(0.0)
    }

    fn set(&mut self, signal: Signal, value: Option<f64>) {
        self.values[signal as usize] = value.map_or(f32::NAN, |value| value as f32);
    }

    /// Makes it cover the observation after it too.
    pub fn absorb(&mut self, next: &Self) {
        let seconds = self.seconds + next.seconds;
        for &signal in Signal::VARIANTS {
            let mean = match (self.get(signal), next.get(signal)) {
                (Some(own), Some(other)) => Some(own + (other - own) * next.seconds / seconds),
                (own, other) => own.or(other),
            };
            self.set(signal, mean);
        }
        self.end = next.end;
        self.seconds = seconds;
        self.pid = next.pid.or(self.pid);
    }
}

/// The best sign that the driver gives of how much a process works on the GPU.
pub fn share_of_gpu(process: &Process) -> Option<f64> {
    let signs = [Usage::Compute, Usage::Occupancy, Usage::Graphics];
    signs.into_iter().filter_map(|usage| process.value(usage)).reduce(f64::max)
}
