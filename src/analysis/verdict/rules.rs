//! The rules, which `docs/verdicts.md` explains.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{AgentFrame, GapKind, State, VerdictKind};

/// All but `hold` are percentages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Thresholds {
    pub idle: f64,
    pub memory: f64,
    pub compute: f64,
    pub link: f64,
    pub underused: f64,
    pub low_power: f64,
    pub throttled: f64,
    pub low_clock: f64,
    pub odd: f64,
    /// By how many points a threshold eases for the verdict that is already shown.
    pub margin: f64,
    pub hold: Duration,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            idle: 5.0,
            memory: 60.0,
            compute: 50.0,
            link: 60.0,
            underused: 20.0,
            low_power: 35.0,
            throttled: 20.0,
            low_clock: 50.0,
            odd: 25.0,
            margin: 5.0,
            hold: Duration::from_secs(1),
        }
    }
}

/// What is known of one agent, in percent. `None` is a gap, and no rule reads it as zero.
pub struct Facts {
    busy: f64,
    units: Option<f64>,
    matrix: Option<f64>,
    vector: Option<f64>,
    memory: Option<f64>,
    link: Option<f64>,
    power: Option<f64>,
    clock: Option<f64>,
    hot: Option<f64>,
    capped: Option<f64>,
}

impl Facts {
    /// `None` unless it is known how busy the agent is, and no counter is blind to the job.
    pub fn of(agent: &AgentFrame) -> Option<Self> {
        let mut gaps = agent.readings.iter().filter_map(|reading| reading.value.as_ref().err());
        if agent.state != State::Active || gaps.any(|gap| gap.kind == GapKind::NotVisible) {
            return None;
        }
        let busy = agent.value("gpu.busy")?;
        let share = |name: &str| agent.reading(name)?.share_of_limit().map(|share| 100.0 * share);
        let links = ["xgmi.tx", "xgmi.rx", "nvlink.tx", "nvlink.rx", "pcie.tx", "pcie.rx"];
        Some(Self {
            busy,
            units: agent.value("cu.busy"),
            matrix: agent.value("matrix.busy"),
            vector: agent.value("vector.busy"),
            // Reads alone are only a floor, which can prove that memory is the limit but not that it is idle.
            memory: (share("mem.total").or(agent.value("mem.busy")))
                .or(share("mem.read").filter(|&reads| reads >= 50.0)),
            link: links.into_iter().filter_map(share).reduce(f64::max),
            power: share("power.draw"),
            clock: share("clock.gfx"),
            hot: agent.time_too_hot(),
            capped: agent.time_capped(),
        })
    }

    fn compute(&self) -> Option<f64> {
        self.matrix.into_iter().chain(self.vector).reduce(f64::max)
    }

    /// The first rule that holds.
    pub fn classify(&self, limits: &Thresholds, shown: Option<VerdictKind>) -> Option<VerdictKind> {
        use VerdictKind::*;
        let holds = |kind: VerdictKind| {
            let ease = if shown == Some(kind) { limits.margin } else { 0.0 };
            let above = |fact: Option<f64>, limit: f64| {
                fact.is_some_and(|fact| fact >= limit - ease && fact > 0.0)
            };
            let below =
                |fact: Option<f64>, limit: f64| fact.is_some_and(|fact| fact < limit + ease);
            let rival =
                self.compute().filter(|_| shown == Some(ComputeBound)).map(|c| c + limits.margin);
            match kind {
                Idle => below(Some(self.busy), limits.idle),
                Throttled => {
                    above(self.hot, limits.throttled)
                        || (above(self.capped, limits.throttled)
                            && below(self.clock, limits.low_clock))
                }
                MemoryBound => {
                    above(self.memory, limits.memory)
                        && above(self.memory, rival.or(self.compute()).unwrap_or(0.0))
                }
                ComputeBound => above(self.compute(), limits.compute),
                LinkBound => above(self.link, limits.link),
                Underused if self.link.is_some_and(|link| link >= limits.underused + ease) => false,
                Underused if self.compute().is_some() || self.units.is_some() => {
                    let is_memory_low = below(self.memory, limits.underused);
                    (below(self.compute(), limits.underused) && is_memory_low)
                        || (below(self.units, limits.underused)
                            && (is_memory_low || self.memory.is_none()))
                }
                // Without counters, a GPU that is always busy yet draws little is spinning.
                Underused => {
                    above(Some(self.busy), 100.0 - 2.0 * limits.idle)
                        && below(self.power, limits.low_power)
                        && below(self.memory, limits.idle)
                }
                Mixed => self.can_support(Mixed),
            }
        };
        [Idle, Throttled, MemoryBound, ComputeBound, LinkBound, Underused, Mixed]
            .into_iter()
            .find(|&kind| holds(kind))
    }

    /// Whether the figures that `kind` rests on are there.
    pub fn can_support(&self, kind: VerdictKind) -> bool {
        match kind {
            VerdictKind::Idle => true,
            VerdictKind::Throttled => self.hot.or(self.capped).is_some(),
            VerdictKind::MemoryBound => self.memory.is_some(),
            VerdictKind::ComputeBound => self.compute().is_some(),
            VerdictKind::LinkBound => self.link.is_some(),
            VerdictKind::Underused => self.compute().or(self.units).or(self.power).is_some(),
            VerdictKind::Mixed => self.compute().and(self.memory).is_some(),
        }
    }

    pub fn evidence(&self, kind: VerdictKind) -> String {
        let say = |fact: Option<f64>, before: &str, after: &str| {
            fact.map(|fact| format!("{before}{fact:.0}%{after}"))
        };
        let busy = || say(Some(self.busy), "", " busy");
        let memory = || say(self.memory, "memory at ", " of peak");
        let compute = || match self.matrix >= self.vector {
            true => say(self.matrix, "matrix units ", " busy"),
            false => say(self.vector, "vector units ", " busy"),
        };
        let held =
            |fact: Option<f64>, by| say(fact.filter(|&time| time >= 1.0), by, " of the time");
        let capped = || held(self.capped, "at its power limit ");
        let parts = match kind {
            VerdictKind::Idle => vec![busy()],
            VerdictKind::Throttled => vec![
                held(self.hot, "too hot "),
                capped(),
                say(self.clock, "clock at ", " of its top"),
            ],
            VerdictKind::MemoryBound => vec![memory(), compute()],
            VerdictKind::ComputeBound => vec![compute(), memory(), capped()],
            VerdictKind::LinkBound => vec![say(self.link, "links at ", " of capacity"), compute()],
            VerdictKind::Underused => {
                let units = say(self.units, "", " of compute units at work").or_else(compute);
                vec![
                    busy(),
                    units.or_else(|| say(self.power, "power at ", " of its cap")),
                    memory(),
                ]
            }
            VerdictKind::Mixed => vec![busy(), compute(), memory()],
        };
        let evidence = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        if evidence.is_empty() { busy().unwrap_or_default() } else { evidence }
    }
}
