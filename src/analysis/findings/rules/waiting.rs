//! A GPU that waits in every step, and what it waits for.

use super::{Case, ON_REQUEST, rate};
use crate::analysis::findings::advice::Advice;
use crate::analysis::findings::observation::Signal;
use crate::analysis::findings::rounded_share;
use crate::analysis::findings::span::{Span, quantile};
use crate::model::FindingKind::{self, *};
use crate::model::display::pluralize;

/// Pinned copies reach about this share of what PCIe can carry.
const PCIE_EFFICIENCY: f64 = 0.85;
/// Where the link's capacity is not known, in bytes a second.
const PINNED_RATE: f64 = 15e9;
/// What one thread copies from pageable memory, at the least.
const PAGEABLE_RATE: f64 = 4e9;
/// Of the GPU's idle time, a cause must explain this share.
const MOST: f64 = 0.6;
const MIN_DISK_RATE: f64 = 10e6;
const MIN_NETWORK_RATE: f64 = 10e6;
/// In percent of a core. Helpers that only exist, such as a compiler's, use less.
const MIN_WORKER_CPU: f64 = 0.2;
/// Tiny kernels leave more of the compute units empty than this.
const SMALL_KERNEL_UNITS: f64 = 0.5;
const MANY_LAUNCHES: f64 = 15_000.0;
const MIN_BUSY: f64 = 5.0;
const KINDS: [FindingKind; 5] = [CpuStarved, TransferBound, InputStarved, LaunchBound, HostBound];

/// A cause, with the end of the sentence that begins with the GPU's idle time.
type Cause = (FindingKind, String, Advice);

/// Returns whether the GPU waits so much that its kernels are not what matters.
pub fn examine(case: &mut Case, span: Span) -> bool {
    // Rounded as the time lost is, so that the two read the same.
    let idle = 100.0 * rounded_share(1.0 - span.busy() / 100.0);
    // One pause must not pass for waiting in every step.
    let parts = span.split((span.seconds() / 2.0).max(1.0) as usize);
    let usual_idle = quantile(parts.map(|part| 100.0 - part.busy()), 0.5).unwrap_or(0.0);
    if idle < case.limits.waiting || usual_idle < MOST * case.limits.waiting {
        return false;
    }
    let rules = [cpu_shortage, pinned_copies, input, pageable_copies, own_thread, silent_input];
    match rules.into_iter().find_map(|rule| rule(case, span, idle)) {
        Some((kind, cause, advice)) => {
            let evidence = format!("the GPU idles {idle:.0}% of the time while {cause}");
            case.find(kind, Some(idle / 100.0), evidence, advice);
        }
        // Such a GPU may only drive a display.
        None if case.pid.is_none() && span.busy() < MIN_BUSY => {}
        None => {
            let state = match span.mean(Signal::Cpu) {
                _ if case.works_on_request() => ON_REQUEST,
                Some(_) => "the job mostly sleeps then, with no sign of what it waits for",
                None => "what the job does on the host cannot be seen",
            };
            let place = case.blame(InputStarved).and_then(|it| it.places.into_iter().next());
            let place =
                place.map(|it| format!("; of that time, it spends {it}")).unwrap_or_default();
            case.doubt(&KINDS, format!("the GPU idles {idle:.0}% of the time; {state}{place}"));
        }
    }
    true
}

fn cpu_shortage(case: &Case, span: Span, _: f64) -> Option<Cause> {
    let ran = span.mean(Signal::Cpu)? + span.amount(Signal::WorkersCpu);
    let waited = span.amount(Signal::CpuWait) + span.amount(Signal::WorkersWait);
    let throttled = span.amount(Signal::QuotaThrottle);
    if let Some(quota) = span.last(Signal::Quota).filter(|_| throttled >= case.limits.cpu_wait) {
        let cause = format!(
            "its cgroup runs out of its quota of {quota:.1} cores in {throttled:.0}% of the periods"
        );
        return Some((CpuStarved, cause, Advice::RaiseQuota));
    }
    let share = 100.0 * waited / (ran + waited);
    if waited < case.limits.cpu_wait || share < case.limits.cpu_wait {
        return None;
    }
    let waits = format!("the job waits for a core {share:.0}% of the time that it could run");
    Some(match span.last(Signal::AllowedCores) {
        Some(cores) if ran >= case.limits.saturated * cores => {
            let cores = pluralize(cores as usize, "core", "cores");
            (CpuStarved, format!("{waits}: it may use only {cores}"), Advice::WidenAffinity)
        }
        _ => (CpuStarved, format!("{waits}: other processes have its cores"), Advice::MoveRivals),
    })
}

fn pinned_copies(_: &Case, span: Span, idle: f64) -> Option<Cause> {
    let traffic = span.mean(Signal::PcieRate);
    let of_link = span.mean(Signal::PcieShare).map(|share| share / PCIE_EFFICIENCY);
    let of_rate = traffic.map(|traffic| 100.0 * traffic / PINNED_RATE);
    // The copy engines also move data between GPUs.
    let of_engine = span.mean(Signal::Copy).filter(|_| span.amount(Signal::PeerLinks) < 5.0);
    let copying = of_link.or(of_engine.filter(|&it| it > 0.0)).or(of_rate)?;
    let cause = match traffic.filter(|&traffic| traffic >= PAGEABLE_RATE / 4.0) {
        Some(traffic) => format!("PCIe carries {}", rate(traffic)),
        None => format!("the job's copies take {copying:.0}% of the time"),
    };
    (copying >= MOST * idle).then_some((TransferBound, cause, Advice::CopyLess))
}

fn pageable_copies(case: &Case, span: Span, idle: f64) -> Option<Cause> {
    let traffic = span.mean(Signal::PcieRate).filter(|&it| it >= PAGEABLE_RATE * idle / 100.0)?;
    let cause =
        format!("a thread copies {} over PCIe, far below what the link can carry", rate(traffic));
    (span.mean(Signal::Cpu)? >= case.limits.saturated).then_some((
        TransferBound,
        cause,
        Advice::PinMemory,
    ))
}

/// The share of the GPU's idle time in which these threads must have run. A thread that waits for
/// the GPU spins, so only its time beyond the GPU's counts.
fn share_of_idle_time(span: Span, threads: Signal, idle: f64) -> Option<f64> {
    Some((span.mean(threads)? - span.busy()) / idle)
}

fn input(case: &Case, span: Span, idle: f64) -> Option<Cause> {
    let main = span.mean(Signal::MainThread).or(span.mean(Signal::Cpu))?;
    let read = span.amount(Signal::DiskRead);
    let is_blocked = read > 0.0 && span.amount(Signal::DiskBlocked) >= 0.3;
    let is_main_busy = main >= case.limits.saturated && (main - span.busy()) / idle >= MOST;
    if case.works_on_request() || is_main_busy {
        return None;
    }
    let busiest = span.amount(Signal::BusiestWorker);
    if busiest >= case.limits.saturated && !is_blocked {
        let count = (span.amount(Signal::WorkersCpu) / busiest)
            .round()
            .min(span.amount(Signal::Workers).round());
        let workers = match count as usize {
            ..=1 => "its worker process uses".into(),
            count => format!("{count} worker processes each use"),
        };
        return Some((InputStarved, format!("{workers} a whole core"), advice_on_workers(case)));
    }
    if is_blocked || read >= MIN_DISK_RATE {
        let cause = format!("the job waits for storage, which gives it {}", rate(read));
        return Some((InputStarved, cause, Advice::FasterStorage));
    }
    // A main thread that does nothing at all only started the one that launches.
    let is_main_waiting = main >= 2.0 && (main - span.busy()) / idle < 1.0 - MOST;
    let has_busy_thread =
        span.amount(Signal::BusiestThread) >= case.limits.saturated.max(main + 5.0);
    let cause = "its main thread waits for another, which uses a whole core";
    (is_main_waiting && has_busy_thread).then(|| (InputStarved, cause.into(), Advice::LoaderThread))
}

fn advice_on_workers(case: &Case) -> Advice {
    if case.free_cores() >= Some(1.0) { Advice::AddWorkers } else { Advice::CheaperInput }
}

fn own_thread(case: &Case, span: Span, idle: f64) -> Option<Cause> {
    let cpu = span.mean(Signal::Cpu)?;
    // One that sleeps while the GPU works runs for just the GPU's idle time.
    let alternates = (cpu - idle).abs() < 10.0 && cpu - span.busy() > 15.0;
    let is_computing =
        cpu >= case.limits.saturated && share_of_idle_time(span, Signal::Cpu, idle)? >= MOST;
    if !is_computing && !alternates {
        return None;
    }
    let launches = span.mean(Signal::Launches).filter(|&rate| rate >= MANY_LAUNCHES);
    let of_busy_time = |signal| span.mean(signal).map(|value| value / span.busy());
    let filled = of_busy_time(Signal::Units).or_else(|| {
        // Without counters: full kernels have waves in flight, or touch memory.
        let signs = [of_busy_time(Signal::JobWaves), of_busy_time(Signal::Memory)];
        signs.into_iter().flatten().reduce(f64::max).map(|share| 5.0 * share)
    });
    Some(match (launches, filled) {
        (Some(launches), _) => (
            LaunchBound,
            format!("its thread launches {launches:.0} kernels a second"),
            Advice::FewerLaunches,
        ),
        (_, Some(filled)) if filled < SMALL_KERNEL_UNITS => {
            let cause = match span.mean(Signal::Units) {
                Some(_) => format!(
                    "its thread launches kernels that each fill only {:.0}% of the GPU",
                    100.0 * filled
                ),
                None => "its thread launches kernels that hardly load the GPU".into(),
            };
            (LaunchBound, cause, Advice::FewerLaunches)
        }
        _ => (
            HostBound,
            format!("the job's own threads compute, at {cpu:.0}% of a core"),
            Advice::OverlapHostWork,
        ),
    })
}

/// The job sleeps, and so do its workers: they wait for something that leaves no trace on the host.
fn silent_input(case: &Case, span: Span, idle: f64) -> Option<Cause> {
    if case.works_on_request() || share_of_idle_time(span, Signal::Cpu, idle)? >= MOST {
        return None;
    }
    let network = span.mean(Signal::NetworkRate).filter(|&it| it >= MIN_NETWORK_RATE);
    let network = network.map(|it| format!(", and the machine receives {}", rate(it)));
    let workers_cpu = span.amount(Signal::WorkersCpu);
    // Workers that live for one batch are never seen as the busiest.
    if workers_cpu >= MOST * 100.0 * span.amount(Signal::Workers).max(1.0) {
        let cause = format!("the job waits for its workers, which use {workers_cpu:.0}% of a core");
        return Some((InputStarved, cause, advice_on_workers(case)));
    }
    let cause = if workers_cpu >= MIN_WORKER_CPU {
        format!(
            "the job waits for its workers, which use {workers_cpu:.0}% of a core and mostly wait too"
        )
    } else {
        network.as_ref().map(|_| "the job sleeps".to_owned())?
    };
    Some((InputStarved, cause + &network.unwrap_or_default(), Advice::Prefetch))
}
