//! A GPU that is kept busy, with work that suits it badly.

use super::{Case, rate};
use crate::analysis::findings::advice::Advice;
use crate::analysis::findings::observation::Signal;
use crate::analysis::findings::span::{Span, mean_of};
use crate::model::FindingKind::*;

/// In percent. A unit that is this busy may well be the limit, and one below `LOW` is not.
const HIGH: f64 = 50.0;
const LOW: f64 = 30.0;
const UNUSED: f64 = 5.0;
/// Of the waves that fit. A matrix product runs well on 14%.
const FEW_WAVES: f64 = 6.0;
/// Of the cap. A GPU that draws less is not hard at work.
const LOW_POWER: f64 = 50.0;
/// Of the time. Every job with several GPUs spends some on its exchanges.
const MIN_LINK_TIME: f64 = 0.25;
const DEEP: &str = "only hardware counters would tell why: try `why --deep`";

pub fn examine(case: &mut Case, span: Span) {
    let rules = [links, few_units, cache, matrix_unused];
    if !rules.into_iter().any(|rule| rule(case, span)) {
        doubt_low_load(case, span);
    }
}

pub fn note_missing_counters(case: &mut Case, span: Span) {
    let needs: [(_, &[_]); 3] = [
        (CacheBound, &[Signal::L2]),
        (MatrixUnused, &[Signal::Matrix]),
        (LowParallelism, &[Signal::Units, Signal::JobWaves]),
    ];
    for (kind, signals) in needs {
        if signals.iter().all(|&signal| span.mean(signal).is_none()) {
            case.leave_undecided(
                &[kind],
                "it takes hardware counters, such as `--preset overview,cache`",
            );
        }
    }
}

fn compute(span: Span) -> Option<f64> {
    [Signal::Matrix, Signal::Vector].into_iter().filter_map(|it| span.mean(it)).reduce(f64::max)
}

fn links(case: &mut Case, span: Span) -> bool {
    let limit = case.limits.link;
    let is_computing = |matrix: Option<f64>| matrix >= Some(HIGH);
    let bound = span.0.iter().filter(|it| {
        it.get(Signal::PeerLinks) >= Some(limit) && !is_computing(it.get(Signal::Matrix))
    });
    let share = bound.clone().map(|it| it.seconds).sum::<f64>() / span.seconds();
    if share >= MIN_LINK_TIME {
        let evidence = format!(
            "for {:.0}% of the time the links to other GPUs carry over {limit}% of what they can",
            100.0 * share
        );
        // Exchanges take at least this long, but may overlap with work that sensors cannot see.
        let exchanging = mean_of(bound, Signal::PeerLinks).map(|load| share * load / 100.0);
        return case.find(LinkBound, compute(span).and(exchanging), evidence, Advice::LessTraffic);
    }
    // Some GPUs count a copy as work.
    let is_copying = span.mean(Signal::PcieShare).or(span.mean(Signal::Copy)) >= Some(limit);
    let is_working = compute(span) >= Some(LOW) || span.amount(Signal::Memory) >= LOW / 2.0;
    if is_copying && !is_working && span.amount(Signal::PeerLinks) < UNUSED {
        let evidence = match span.mean(Signal::PcieRate) {
            Some(traffic) => {
                format!("PCIe carries {} while the GPU does little else", rate(traffic))
            }
            None => format!(
                "copies take {:.0}% of the time while the GPU does little else",
                span.amount(Signal::Copy)
            ),
        };
        return case.find(TransferBound, None, evidence, Advice::CopyLess);
    }
    false
}

fn few_units(case: &mut Case, span: Span) -> bool {
    if compute(span) >= Some(LOW)
        || span.amount(Signal::Memory) >= LOW
        || span.amount(Signal::PeerLinks) >= UNUSED
    {
        return false;
    }
    let waves =
        span.mean(Signal::Waves).or(span.mean(Signal::JobWaves)).filter(|&it| it < FEW_WAVES);
    let load = match (span.mean(Signal::Units), waves) {
        (Some(units), _) if units < case.limits.few_units => {
            format!("only {units:.0}% of its compute units have work")
        }
        (Some(_), Some(waves)) => format!("it holds only {waves:.1}% of the waves that fit"),
        (None, Some(waves)) if span.amount(Signal::Power) < LOW_POWER => {
            format!("the job's waves would fill only {waves:.0}% of its compute units")
        }
        _ => return false,
    };
    let evidence = format!("the GPU is {:.0}% busy, but {load}", span.busy());
    case.find(LowParallelism, None, evidence, Advice::MoreParallelWork)
}

fn cache(case: &mut Case, span: Span) -> bool {
    let caches = [("L2", Signal::L2), ("L1", Signal::L1)].map(|(name, it)| (name, span.amount(it)));
    let Some((name, load)) = caches.into_iter().find(|&(_, load)| load >= case.limits.cache) else {
        return false;
    };
    let Some(memory) = span.mean(Signal::Memory).filter(|&it| it < HIGH) else { return false };
    if compute(span).is_none_or(|it| it >= LOW) {
        return false;
    }
    let evidence = format!("{name} is {load:.0}% busy while memory is at {memory:.0}% of its peak");
    case.find(CacheBound, None, evidence, Advice::RegularAccess)
}

fn matrix_unused(case: &mut Case, span: Span) -> bool {
    let Some((vector, matrix)) = span.mean(Signal::Vector).zip(span.mean(Signal::Matrix)) else {
        return false;
    };
    if vector < case.limits.vector || matrix >= UNUSED * 2.0 || span.amount(Signal::Memory) > vector
    {
        return false;
    }
    let evidence =
        format!("the vector units are {vector:.0}% busy, and the matrix units {matrix:.0}%");
    case.find(MatrixUnused, None, evidence, Advice::UseMatrixUnits)
}

fn doubt_low_load(case: &mut Case, span: Span) {
    if span.amount(Signal::Memory) >= HIGH || case.works_on_request() || !case.findings.is_empty() {
        return;
    }
    let busy = span.busy();
    match compute(span) {
        None => case.doubt(&[], format!("the GPU is {busy:.0}% busy; only hardware counters would tell how well it is used: try `why --deep`")),
        Some(load) if load < LOW && span.mean(Signal::L2).is_none() => {
            case.doubt(&[], format!("the GPU is {busy:.0}% busy, but neither its arithmetic nor its memory is; {DEEP}"));
        }
        Some(_) => {}
    }
}
