use std::sync::Arc;
use std::time::Duration;

use super::tally::Tally;
use super::window::{PassRates, Window};
use super::{CounterSet, Counters, Pacing};
use crate::model::planner::{plan, split};
use crate::model::{AgentId, Catalogue, Gap, GapKind, MetricIndex, Selection};
use crate::sampler::{Report, Request, Selected, Source};

/// Runs one agent's selected counters, giving each pass an equal share of every window.
pub struct Meter<C: Counters> {
    agent: AgentId,
    set: Arc<CounterSet>,
    counters: C,
    selected: Selected,
    free_slots: Option<usize>,
    passes: Vec<Pass>,
    /// Counters that are too big for any pass.
    unfit: Vec<MetricIndex>,
    turn: Option<Turn>,
    /// When the open window began, on the counters' clock.
    window_start: Option<Duration>,
    only_pass: Option<usize>,
}

struct Pass {
    counters: Vec<MetricIndex>,
    tallies: Vec<Tally>,
    /// While totalling: how often it was started, and the seconds that its totals stand for.
    starts: u32,
    owed: f64,
}

/// The pass whose turn it is, whether or not it could be started.
struct Turn {
    pass: usize,
    running: bool,
    began: Duration,
    read_at: Duration,
    pacing: Pacing,
    next_tick: Duration,
    /// Passes that must still get a turn before the next tick, this one included.
    sharers: u32,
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
            unfit: Vec::new(),
            turn: None,
            window_start: None,
            only_pass: None,
        }
    }

    fn adopt(&mut self, selection: &Arc<Selection>) {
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
        let free = self.free_slots.unwrap_or(usize::MAX);
        let capacity: Vec<_> = catalogue.pools.iter().map(|pool| pool.slots.min(free)).collect();
        let choice = &self.selected.choice;
        let (mut planned, unfit) =
            split(catalogue, choice, plan(catalogue, choice, &capacity), |set| {
                self.counters.fits(set)
            });
        self.unfit = unfit;
        // The emptiest pass goes first: it has room for whatever a source adds to check itself.
        planned.reverse();
        if planned.iter().ne(self.passes.iter().map(|pass| &pass.counters)) {
            self.stop();
            self.turn = None;
            let tallies = |counters: &[_]| counters.iter().map(|_| Tally::default()).collect();
            let pass = |counters: Vec<_>| Pass {
                tallies: tallies(&counters),
                counters,
                starts: 0,
                owed: 0.0,
            };
            self.passes = planned.into_iter().map(pass).collect();
        }
    }

    /// Adds what the running pass has counted to the window.
    fn collect(&mut self, at: Duration) {
        let Some(turn) = self.turn.as_mut().filter(|turn| turn.running) else { return };
        turn.read_at = at;
        let tallies = &mut self.passes[turn.pass].tallies;
        match self.counters.read() {
            Ok(totals) => {
                for (tally, totals) in tallies.iter_mut().zip(totals) {
                    match totals {
                        Ok(totals) => tally.add(totals),
                        Err(gap) => tally.spoil(gap),
                    }
                }
            }
            Err(gap) => {
                tallies.iter_mut().for_each(|tally| tally.spoil(gap.clone()));
                self.stop();
            }
        }
    }

    fn stop(&mut self) {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.running) {
            turn.running = false;
            self.counters.stop();
        }
    }

    /// Gives the next pass its turn, as one of `sharers` before the next tick.
    fn rotate(&mut self, at: Duration, next_tick: Duration, sharers: u32) {
        self.stop();
        if self.selected.indices().is_empty() {
            return;
        }
        let free_slots = self.counters.free_slots();
        if free_slots != self.free_slots {
            self.free_slots = free_slots;
            self.replan();
        }
        let (index, sharers) = match &self.turn {
            Some(turn) => ((turn.pass + 1) % self.passes.len(), sharers.max(1)),
            None => (0, self.passes.len() as u32),
        };
        let index = self.only_pass.unwrap_or(index);
        let Some(pass) = self.passes.get_mut(index) else { return };
        pass.starts += 1;
        let started = self.counters.start(&pass.counters);
        for tally in &mut pass.tallies {
            tally.restart();
            if let Err(gap) = &started {
                tally.spoil(gap.clone());
            }
        }
        let (running, pacing) = (started.is_ok(), self.counters.pacing(&pass.counters));
        self.turn =
            Some(Turn { pass: index, running, began: at, read_at: at, pacing, next_tick, sharers });
    }

    /// When the current turn is over. `None` for a lone pass that can run for ever.
    fn turn_ends(&self) -> Option<Duration> {
        let turn = self.turn.as_ref()?;
        let longest = turn.pacing.longest.filter(|_| turn.running);
        let share = turn.next_tick.saturating_sub(turn.began) / turn.sharers;
        let length = (self.rotates() || turn.pacing.per_window)
            .then_some(share)
            .into_iter()
            .chain(longest)
            .min()?;
        Some(turn.began + length.max(turn.pacing.shortest))
    }

    fn rotates(&self) -> bool {
        self.passes.len() > 1 && self.only_pass.is_none()
    }

    /// Notes the time that has passed. Returns the totals once they are to be reported.
    fn total_up(&mut self, now: Duration, is_due: bool) -> Option<Window> {
        let elapsed =
            now.saturating_sub(self.window_start.replace(now).unwrap_or(now)).as_secs_f64();
        let (only_pass, rotates) = (self.only_pass, self.rotates());
        let passes = self.passes.iter_mut().enumerate();
        passes
            .filter(|(at, _)| only_pass.is_none_or(|only| only == *at))
            .for_each(|(_, p)| p.owed += elapsed);
        let mut window = is_due.then(|| self.close_window(now))?;
        for (rates, pass) in window.passes.iter_mut().zip(&mut self.passes) {
            let is_exact = std::mem::take(&mut pass.starts) == 1 && !rotates;
            let owed = std::mem::take(&mut pass.owed);
            for (&counter, rates) in rates {
                let is_amount = self.set.catalogue.metrics[counter].is_rate();
                rates.iter_mut().for_each(|rates| rates.total_over(owed, is_exact, is_amount));
            }
        }
        Some(Window { seconds: 1.0, ..window })
    }

    fn close_window(&mut self, now: Duration) -> Window {
        let opened = self.window_start.replace(now);
        let rates = |pass: &mut Pass| -> PassRates {
            let tallies = pass.counters.iter().zip(&mut pass.tallies);
            tallies.filter_map(|(&counter, tally)| Some((counter, tally.take()?))).collect()
        };
        let uncounted = if self.free_slots == Some(0) {
            GapKind::NotScheduled.because("other programs hold every slot for these counters")
        } else if opened.is_none() || (self.turn.is_none() && self.only_pass.is_none()) {
            Gap::no_window()
        } else {
            GapKind::NotScheduled.because("its pass had no turn in this window")
        };
        let too_big = GapKind::Unsupported
            .because("it needs several passes by itself, which sampling cannot give it");
        let unfit = self.unfit.iter().map(|&counter| (counter, Err(too_big.clone())));
        Window {
            passes: self.passes.iter_mut().map(rates).chain([unfit.collect()]).collect(),
            seconds: now.saturating_sub(opened.unwrap_or(now)).as_secs_f64(),
            uncounted,
        }
    }
}

impl<C: Counters> Source for Meter<C> {
    fn catalogue(&self, agent: AgentId) -> Option<Arc<Catalogue>> {
        (agent == self.agent).then(|| self.set.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        let now = self.counters.clock(request.at);
        self.adopt(&request.selection);
        self.collect(request.at);
        self.only_pass = request.totals.and_then(|totals| totals.only_pass);
        let is_fresh = self.turn.is_none();
        let window = match request.totals {
            Some(totals) => self.total_up(now, totals.reports && request.next_tick.is_none()),
            None => Some(self.close_window(now)),
        };
        let read = |window: Window| {
            self.selected.indices().iter().map(|&at| window.reading(&self.set, at)).collect()
        };
        let readings = window.map(read).unwrap_or_default();

        let sharers = if self.rotates() { self.passes.len() as u32 } else { 1 };
        let is_over = self.turn_ends().is_some_and(|end| end <= request.at);
        match (request.next_tick, &mut self.turn) {
            (None, _) => {
                self.stop();
                (self.turn, self.window_start) = (None, None);
            }
            (Some(next_tick), Some(turn)) if turn.running && !is_over => {
                (turn.next_tick, turn.sharers) = (next_tick, sharers);
            }
            (Some(next_tick), _) => {
                self.rotate(request.at, next_tick, sharers);
                // Starting up is not part of the window.
                if is_fresh {
                    self.window_start = Some(self.counters.clock(request.at));
                }
            }
        }
        vec![Report { passes: self.passes.len(), ..Report::new(self.agent, readings) }]
    }

    fn adjust(&mut self, request: &Request) {
        let Some(next_tick) = request.next_tick else { return };
        self.counters.clock(request.at);
        self.adopt(&request.selection);
        let Some(turn) = &mut self.turn else { return self.rotate(request.at, next_tick, 1) };
        turn.next_tick = next_tick;
        let sharers = turn.sharers - 1;
        if self.next_turn().is_some_and(|due| due <= request.at) {
            self.collect(request.at);
            if self.turn_ends().is_some_and(|end| end <= request.at) {
                self.rotate(request.at, next_tick, sharers);
            }
        }
    }

    fn next_turn(&self) -> Option<Duration> {
        // A turn that ends just short of a tick is left to that tick, so that no pass gets a sliver.
        let turn = self.turn.as_ref()?;
        let next_read =
            turn.pacing.read_every.filter(|_| turn.running).map(|every| turn.read_at + every);
        let due = self.turn_ends().into_iter().chain(next_read).min();
        due.filter(|&due| due + turn.pacing.shortest / 2 < turn.next_tick)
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
