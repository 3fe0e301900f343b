//! Runs one agent's selected counters, giving each pass an equal share of every window.

use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::pass::Pass;
use super::window::{PassEstimates, Window};
use super::{CounterSet, Counters, Pacing, names};
use crate::model::planner::{plan, split};
use crate::model::{AgentId, Catalogue, Gap, GapKind, MetricIndex, Reading, Selection};
use crate::sampler::{Report, Request, Selected, Source};

/// The largest share of a turn by which its measured length may be wrong.
const MAX_TIMING_ERROR: f64 = 0.1;
/// A badly timed read this soon after the last is only ignored: the next read covers its time too.
const NEGLIGIBLE_TIME: Duration = Duration::from_millis(10);

pub struct Meter<C: Counters> {
    agent: AgentId,
    set: Arc<CounterSet>,
    counters: C,
    selected: Selected,
    free_slots: Option<usize>,
    passes: Vec<Pass>,
    /// Counters that are too big for any pass.
    oversized: Vec<MetricIndex>,
    turn: Option<Turn>,
    /// When the open window began, on the counters' clock.
    window_start: Option<Duration>,
    only_pass: Option<usize>,
}

/// The pass whose turn it is, whether or not it could be started.
struct Turn {
    pass: usize,
    is_running: bool,
    began: Duration,
    read_at: Duration,
    pacing: Pacing,
    next_tick: Duration,
    /// Turns that must fit before the next tick, this one included.
    turns_left: u32,
}

impl<C: Counters> Meter<C> {
    pub fn new(agent: AgentId, set: Arc<CounterSet>, counters: C) -> Self {
        Self {
            agent,
            set,
            counters,
            selected: Selected::default(),
            free_slots: None,
            passes: Vec::new(),
            oversized: Vec::new(),
            turn: None,
            window_start: None,
            only_pass: None,
        }
    }

    fn select(&mut self, selection: &Arc<Selection>) {
        if self.selected.update(&self.set.catalogue, self.agent, selection) {
            self.replan();
            if self.selected.indices().is_empty() {
                self.counters.release();
            }
        }
    }

    /// Leaves the hardware alone if the passes come out the same.
    fn replan(&mut self) {
        let catalogue = &self.set.catalogue;
        let choice = &self.selected.choice;
        let free = self.free_slots.unwrap_or(usize::MAX);
        let capacity: Vec<_> = catalogue.pools.iter().map(|pool| pool.slots.min(free)).collect();
        let planned = plan(catalogue, choice, &capacity);
        let (mut planned, oversized) =
            split(catalogue, choice, planned, |set| self.counters.fits(set));
        self.oversized = oversized;
        // The emptiest pass goes first: it has room for whatever a source adds to check itself.
        planned.reverse();
        if planned.iter().ne(self.passes.iter().map(|pass| &pass.counters)) {
            let passes: Vec<_> = planned.iter().map(|pass| names(catalogue, pass)).collect();
            info!(agent = %self.agent, ?passes, free_slots = self.free_slots, "planned the counters");
            self.stop();
            self.turn = None;
            self.passes = planned.into_iter().map(Pass::new).collect();
        }
    }

    /// Adds what the running pass has counted to the open window.
    fn read(&mut self, request: &Request) {
        let Some(turn) = self.turn.as_mut().filter(|turn| turn.is_running) else { return };
        let index = turn.pass;
        turn.read_at = request.at;
        // The total of an unbroken run is right however it was timed.
        let needs_time = request.totals.is_none() || !self.passes[index].is_unbroken();
        match self.counters.read() {
            Ok(totals) => {
                let pass = &mut self.passes[index];
                let error = self.counters.timing_error();
                let is_badly_timed =
                    |length: &Duration| needs_time && error > length.mul_f64(MAX_TIMING_ERROR);
                let Some(length) = pass.time_since_last_read(&totals).filter(is_badly_timed) else {
                    return pass.record_read(totals);
                };
                pass.drop_turn(
                    GapKind::Stale.because("the host was too busy to time the counters"),
                );
                if length < NEGLIGIBLE_TIME {
                    return;
                }
            }
            Err(gap) if matches!(gap.kind, GapKind::Stale | GapKind::Saturated) => {
                self.passes[index].drop_turn(gap);
            }
            Err(gap) => self.invalidate(index, &gap),
        }
        self.stop();
    }

    /// Makes the open window a gap for the pass that failed. On shared registers, a crash or a
    /// reset may already have spoilt the turn before, so it does that for every pass.
    fn invalidate(&mut self, failed: usize, gap: &Gap) {
        let spoils_others = self.rotates()
            && self.counters.restart_period().is_some()
            && matches!(gap.kind, GapKind::Error | GapKind::Reset);
        for (index, pass) in self.passes.iter_mut().enumerate() {
            if index == failed || spoils_others {
                pass.invalidate(gap);
            }
        }
    }

    fn stop(&mut self) {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.is_running) {
            turn.is_running = false;
            self.counters.stop();
        }
    }

    /// Gives the next pass its turn, as the first of `turns_left` before the next tick.
    fn rotate(&mut self, at: Duration, next_tick: Duration, turns_left: u32) {
        self.stop();
        if self.selected.indices().is_empty() {
            return;
        }
        let free_slots = self.counters.free_slots();
        if free_slots != self.free_slots {
            self.free_slots = free_slots;
            self.replan();
        }
        let (next, turns_left) = match &self.turn {
            Some(turn) => ((turn.pass + 1) % self.passes.len(), turns_left.max(1)),
            None => (0, self.passes.len() as u32),
        };
        let index = self.only_pass.unwrap_or(next);
        let Some(pass) = self.passes.get_mut(index) else { return };
        let started = self.counters.start(&pass.counters);
        if let Err(gap) = &started
            && pass.refusal.as_ref() != Some(gap)
        {
            let counters = names(&self.set.catalogue, &pass.counters);
            warn!(agent = %self.agent, ?counters, ?gap, "counters did not start");
        }
        let is_running = started.is_ok();
        pass.record_start(started.clone());
        let pacing = self.counters.pacing(&pass.counters);
        if let Err(gap) = started {
            self.invalidate(index, &gap);
        }
        self.turn = Some(Turn {
            pass: index,
            is_running,
            began: at,
            read_at: at,
            pacing,
            next_tick,
            turns_left,
        });
    }

    /// When the current turn is over. `None` for a lone pass that can run for ever.
    fn turn_end(&self) -> Option<Duration> {
        let turn = self.turn.as_ref()?;
        let share = turn.next_tick.saturating_sub(turn.began) / turn.turns_left;
        let max_turn = turn.pacing.max_turn.filter(|_| turn.is_running);
        let length = if self.rotates() || turn.pacing.restarts_each_window {
            share.min(max_turn.unwrap_or(Duration::MAX))
        } else {
            max_turn?
        };
        Some(turn.began + length.max(turn.pacing.min_turn))
    }

    fn is_due_for_restart(&self, request: &Request) -> bool {
        let Some(turn) = self.turn.as_ref().filter(|_| request.totals.is_none()) else {
            return false;
        };
        self.counters.restart_period().is_some_and(|period| turn.began + period <= request.at)
    }

    fn rotates(&self) -> bool {
        self.passes.len() > 1 && self.only_pass.is_none()
    }

    /// Gives rates; or while totalling, nothing until the run ends and then totals.
    fn close_window(&mut self, now: Duration, request: &Request) -> Vec<Reading> {
        let opened = self.window_start.replace(now);
        let seconds = now.saturating_sub(opened.unwrap_or(now)).as_secs_f64();
        let Some(totals) = request.totals else {
            let rates = self.passes.iter_mut().map(|pass| pass.take_rates(seconds)).collect();
            return self.readings(rates, opened.is_some());
        };
        for (index, pass) in self.passes.iter_mut().enumerate() {
            if self.only_pass.is_none_or(|only| only == index) {
                pass.run_seconds += seconds;
            }
        }
        if !totals.reports || request.next_tick.is_some() {
            return Vec::new();
        }
        let rotates = self.rotates();
        let take = |pass: &mut Pass| pass.take_totals(&self.set.catalogue, rotates);
        let totals = self.passes.iter_mut().map(take).collect();
        self.readings(totals, true)
    }

    fn readings(&self, mut passes: Vec<PassEstimates>, had_window: bool) -> Vec<Reading> {
        let uncounted = if self.free_slots == Some(0) {
            GapKind::NotScheduled.because("other programs hold every slot for these counters")
        } else if !had_window || (self.turn.is_none() && self.only_pass.is_none()) {
            Gap::no_window()
        } else {
            GapKind::NotScheduled.because("its pass had no turn in this window")
        };
        let too_big = GapKind::Unsupported
            .because("it needs several passes by itself, which sampling cannot give it");
        passes
            .push(self.oversized.iter().map(|&counter| (counter, Err(too_big.clone()))).collect());
        let window = Window { passes, uncounted };
        self.selected.indices().iter().map(|&index| window.reading(&self.set, index)).collect()
    }
}

impl<C: Counters> Source for Meter<C> {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        (agent == self.agent).then(|| self.set.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let now = self.counters.clock(request.at);
        self.select(&request.selection);
        self.read(request);
        self.only_pass = request.totals.and_then(|totals| totals.only_pass);
        let readings = self.close_window(now, request);

        let turns = if self.rotates() { self.passes.len() as u32 } else { 1 };
        let is_over = self.turn_end().is_some_and(|end| end <= request.at)
            || self.is_due_for_restart(request);
        match (request.next_tick, &mut self.turn) {
            (None, _) => {
                self.stop();
                self.turn = None;
                self.window_start = None;
            }
            (Some(next_tick), None) => {
                self.rotate(request.at, next_tick, turns);
                // Starting up is not part of the window.
                self.window_start = Some(self.counters.clock(request.at));
            }
            (Some(next_tick), Some(turn)) if turn.is_running && !is_over => {
                turn.next_tick = next_tick;
                turn.turns_left = turns;
            }
            (Some(next_tick), Some(_)) => self.rotate(request.at, next_tick, turns),
        }
        vec![Report { passes: self.passes.len(), ..Report::new(self.agent, readings) }]
    }

    fn adjust(&mut self, request: &Request) {
        let Some(next_tick) = request.next_tick else { return };
        // This also advances simulated counters.
        let entered = self.counters.clock(request.at);
        self.select(&request.selection);
        let Some(turn) = &mut self.turn else {
            self.rotate(request.at, next_tick, 1);
            return;
        };
        turn.next_tick = next_tick;
        let turns_left = turn.turns_left - 1;
        if self.next_turn().is_some_and(|due| due <= request.at) {
            let is_over = self.turn_end().is_some_and(|end| end <= request.at);
            self.read(request);
            if is_over {
                // A slow read must not shorten the next turn.
                let spent = self.counters.clock(request.at).saturating_sub(entered);
                self.rotate(request.at + spent, next_tick, turns_left);
            }
        }
    }

    fn next_turn(&self) -> Option<Duration> {
        let turn = self.turn.as_ref()?;
        let read_period = turn.pacing.read_period.filter(|_| turn.is_running);
        let next_read = read_period.map(|period| turn.read_at + period);
        let due = [self.turn_end(), next_read].into_iter().flatten().min()?;
        // What is due just before a tick is left to that tick, so that no pass gets a tiny turn.
        (due + turn.pacing.min_turn / 2 < turn.next_tick).then_some(due)
    }

    fn start_timeout(&self) -> Duration {
        self.counters.start_timeout()
    }
}

impl<C: Counters> Drop for Meter<C> {
    fn drop(&mut self) {
        self.stop();
        self.counters.release();
    }
}
