//! Packs a selection into the fewest passes that fit the hardware's slots.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{Catalogue, Choice, MetricIndex, Origin};

/// Placements to try for each pass count before settling for one pass more.
const SEARCH_BUDGET: usize = 2000;

/// Counters that run at the same time, sorted.
pub type Pass = Vec<MetricIndex>;

/// The slots that `selected` asks of each pool, counting a shared input once.
pub fn demand(catalogue: &Catalogue, selected: &[MetricIndex]) -> Vec<usize> {
    slots_taken(catalogue, counters_of(catalogue, selected))
}

/// Passes that together hold every counter behind `selected`, within `capacity` for each pool.
///
/// The inputs of a ratio share a pass whenever they fit one, even if that repeats a counter.
/// A counter too big for its pool is in no pass.
pub fn plan(catalogue: &Catalogue, selected: &Choice, capacity: &[usize]) -> Vec<Pass> {
    let packer = Packer { catalogue, capacity };
    let groups = packer.groups(selected);
    let needed = slots_taken(catalogue, groups.iter().flatten().copied().collect::<BTreeSet<_>>());
    let at_least = needed.iter().zip(capacity).map(|(need, &has)| need.div_ceil(has.max(1))).max();

    let greedy = packer.greedy(&groups);
    let best = (at_least.unwrap_or(0)..greedy.len()).take(2).find_map(|pass_count| {
        let mut bins = vec![packer.empty_bin(); pass_count];
        packer.search(&groups, &mut bins, &mut { SEARCH_BUDGET }).then_some(bins)
    });
    best.unwrap_or(greedy).into_iter().map(|bin| bin.counters.into_iter().collect()).collect()
}

/// Splits each pass that the hardware says does not fit. Also returns the counters that fit nowhere.
pub fn split(
    catalogue: &Catalogue,
    selected: &Choice,
    passes: Vec<Pass>,
    mut fits: impl FnMut(&[MetricIndex]) -> bool,
) -> (Vec<Pass>, Vec<MetricIndex>) {
    let (mut result, mut unfit) = (Vec::new(), Vec::new());
    for pass in passes {
        if fits(&pass) {
            result.push(pass);
            continue;
        }
        let unlimited = vec![usize::MAX; catalogue.pools.len()];
        let groups = Packer { catalogue, capacity: &unlimited }.groups(selected);
        let groups = groups
            .into_iter()
            .filter(|group| group.len() > 1 && group.iter().all(|c| pass.contains(c)));
        let mut parts: Vec<Pass> = Vec::new();
        for group in groups.chain(pass.iter().map(|&alone| vec![alone])) {
            if parts.iter().any(|part| group.iter().all(|counter| part.contains(counter))) {
                continue;
            }
            let joined = |part: &Pass| {
                Vec::from_iter(BTreeSet::from_iter(part.iter().chain(&group).copied()))
            };
            match parts.iter().position(|part| fits(&joined(part))) {
                Some(at) => parts[at] = joined(&parts[at]),
                None if fits(&group) => parts.push(group),
                None => unfit.extend(group.first().filter(|_| group.len() == 1)),
            }
        }
        result.append(&mut parts);
    }
    (result, unfit)
}

fn counters_of(catalogue: &Catalogue, selected: &[MetricIndex]) -> BTreeSet<MetricIndex> {
    let behind = |index: &MetricIndex| match &catalogue.metrics[*index].origin {
        Origin::Sensor => Vec::new(),
        Origin::Counter(_) => vec![*index],
        Origin::Derived { inputs, .. } => inputs.clone(),
    };
    selected.iter().flat_map(behind).collect()
}

fn slots_taken(
    catalogue: &Catalogue,
    counters: impl IntoIterator<Item = MetricIndex>,
) -> Vec<usize> {
    let mut taken = vec![0; catalogue.pools.len()];
    for counter in counters {
        if let Origin::Counter(claims) = &catalogue.metrics[counter].origin {
            claims.iter().for_each(|claim| taken[claim.pool] += claim.slots);
        }
    }
    taken
}

#[derive(Clone)]
struct Bin {
    counters: BTreeSet<MetricIndex>,
    taken: Vec<usize>,
}

struct Packer<'a> {
    catalogue: &'a Catalogue,
    capacity: &'a [usize],
}

impl Packer<'_> {
    /// Sets of counters that must not be split, largest first.
    fn groups(&self, Choice { metrics: selected, couplings }: &Choice) -> Vec<Vec<MetricIndex>> {
        let ratios = selected.iter().filter_map(|&at| match &self.catalogue.metrics[at].origin {
            Origin::Derived { inputs, is_coupled: true } => Some(inputs.clone()),
            _ => None,
        });
        let fits = |group: &Vec<MetricIndex>| self.cost(&self.empty_bin(), group).is_some();
        let coupled =
            couplings.iter().map(|metrics| Vec::from_iter(counters_of(self.catalogue, metrics)));
        let mut groups: Vec<_> =
            ratios.chain(coupled).filter(|g| !g.is_empty()).filter(fits).collect();
        let grouped: BTreeSet<_> = groups.iter().flatten().copied().collect();
        let counters = counters_of(self.catalogue, selected);
        groups.extend(counters.difference(&grouped).map(|&alone| vec![alone]).filter(fits));
        groups.sort_by_cached_key(|group| Reverse(self.cost(&self.empty_bin(), group)));
        groups
    }

    fn greedy(&self, groups: &[Vec<MetricIndex>]) -> Vec<Bin> {
        let mut bins = Vec::new();
        for group in groups {
            let at = self.places(&bins, group).first().copied().unwrap_or_else(|| {
                bins.push(self.empty_bin());
                bins.len() - 1
            });
            self.add(&mut bins[at], group);
        }
        bins
    }

    fn search(&self, groups: &[Vec<MetricIndex>], bins: &mut [Bin], budget: &mut usize) -> bool {
        let Some((group, rest)) = groups.split_first() else { return true };
        for at in self.places(bins, group) {
            let Some(left) = budget.checked_sub(1) else { return false };
            *budget = left;
            let before = bins[at].clone();
            self.add(&mut bins[at], group);
            if self.search(rest, bins, budget) {
                return true;
            }
            // Empty bins are all alike, and no place beats one that cost nothing.
            let was_best = before.counters.is_empty() || before.taken == bins[at].taken;
            bins[at] = before;
            if was_best {
                break;
            }
        }
        false
    }

    /// The bins with room for `group`, cheapest first.
    fn places(&self, bins: &[Bin], group: &[MetricIndex]) -> Vec<usize> {
        let cost = |at: usize| Some((self.cost(&bins[at], group)?, at));
        let mut places: Vec<_> = (0..bins.len()).filter_map(cost).collect();
        places.sort_unstable();
        places.into_iter().map(|(_, at)| at).collect()
    }

    /// The further slots that `group` would take in `bin`, if it fits there.
    fn cost(&self, bin: &Bin, group: &[MetricIndex]) -> Option<usize> {
        let new = group.iter().copied().filter(|counter| !bin.counters.contains(counter));
        let extra = slots_taken(self.catalogue, new);
        let fits =
            (0..extra.len()).all(|pool| bin.taken[pool] + extra[pool] <= self.capacity[pool]);
        fits.then(|| extra.iter().sum())
    }

    fn add(&self, bin: &mut Bin, group: &[MetricIndex]) {
        bin.counters.extend(group);
        bin.taken = slots_taken(self.catalogue, bin.counters.iter().copied());
    }

    fn empty_bin(&self) -> Bin {
        Bin { counters: BTreeSet::new(), taken: vec![0; self.capacity.len()] }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Claim, Metric, SlotPool, Unit};

    /// `counters` gives each one's pool and slots. Each of `ratios` becomes a derived metric.
    fn catalogue(pools: usize, counters: &[(usize, usize)], ratios: &[Vec<usize>]) -> Catalogue {
        let counters =
            counters.iter().map(|&(pool, slots)| Origin::Counter(vec![Claim { pool, slots }]));
        let ratios = ratios.iter().map(|r| Origin::Derived { inputs: r.clone(), is_coupled: true });
        let metric = |origin| Arc::new(Metric::new("", Unit::Count, "", "", origin));
        Catalogue {
            metrics: counters.chain(ratios).map(metric).collect(),
            pools: vec![SlotPool { name: String::new(), slots: 0 }; pools],
            ..Catalogue::default()
        }
    }

    fn plan_all(catalogue: &Catalogue, capacity: &[usize]) -> Vec<Pass> {
        let metrics = Vec::from_iter(0..catalogue.metrics.len());
        plan(catalogue, &Choice { metrics, couplings: Vec::new() }, capacity)
    }

    #[test]
    fn six_links_need_two_passes_of_four_slots() {
        let links = catalogue(1, &[(0, 1); 6], &[]);
        assert_eq!(plan_all(&links, &[4]), [vec![0, 1, 2, 3], vec![4, 5]]);
        assert_eq!(plan_all(&links, &[0]), [] as [Pass; 0]);
    }

    #[test]
    fn a_shared_denominator_is_repeated_in_each_pass() {
        let two_ratios = catalogue(2, &[(0, 1), (1, 1), (1, 1)], &[vec![0, 1], vec![0, 2]]);
        assert_eq!(plan_all(&two_ratios, &[2, 1]), [vec![0, 1], vec![0, 2]]);
    }

    #[test]
    fn the_inputs_of_a_users_ratio_share_a_pass() {
        let choice = Choice { metrics: vec![0, 1, 2, 3], couplings: vec![vec![0, 3]] };
        assert_eq!(plan(&catalogue(1, &[(0, 1); 4], &[]), &choice, &[2]), [[0, 3], [1, 2]]);
    }

    #[test]
    fn the_search_finds_what_first_fit_misses() {
        let mut next = 0;
        let ratios = [3, 3, 2, 2, 2, 2].map(|size| {
            next += size;
            Vec::from_iter(next - size..next)
        });
        assert_eq!(plan_all(&catalogue(1, &[(0, 1); 14], &ratios), &[7]).len(), 2);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_plan_exceeds_a_limit_drops_a_counter_or_splits_a_ratio_that_fits(
            capacity in vec(2..9usize, 3),
            counters in vec((0..3usize, 1..3usize), 24),
            ratios in vec(btree_set(0..24usize, 2..7), 0..8),
        ) {
            let ratios: Vec<_> = ratios.into_iter().map(Vec::from_iter).collect();
            let catalogue = catalogue(3, &counters, &ratios);
            let fits = |set: &[usize]| demand(&catalogue, set).iter().zip(&capacity).all(|(n, c)| n <= c);
            let passes = plan_all(&catalogue, &capacity);

            prop_assert!(passes.iter().all(|pass| !pass.is_empty() && fits(pass)));
            prop_assert_eq!(passes.iter().flatten().collect::<BTreeSet<_>>().len(), 24);
            for ratio in ratios.iter().filter(|ratio| fits(ratio)) {
                prop_assert!(passes.iter().any(|pass| ratio.iter().all(|c| pass.contains(c))));
            }
        }

        #[test]
        fn plain_counters_take_the_fewest_passes(
            capacity in vec(1..9usize, 3),
            pools in vec(0..3usize, 1..60),
        ) {
            let counters: Vec<_> = pools.iter().map(|&pool| (pool, 1)).collect();
            let in_pool = |pool: usize| pools.iter().filter(|&&own| own == pool).count();
            let fewest = (0..3).map(|pool| in_pool(pool).div_ceil(capacity[pool])).max();
            prop_assert_eq!(Some(plan_all(&catalogue(3, &counters, &[]), &capacity).len()), fewest);
        }
    }
}
