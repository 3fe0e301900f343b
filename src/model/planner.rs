//! Packs a selection of counters into the fewest passes that fit the hardware's slots.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{Catalogue, Choice, MetricIndex, Origin};

/// How many placements the search tries for one number of passes before it gives up.
const MAX_SEARCH_STEPS: usize = 2000;
/// How many numbers of passes it tries, from the lower bound up.
const MAX_SEARCHES: usize = 2;

/// Counters that run at the same time, sorted.
pub type Pass = Vec<MetricIndex>;
/// Counters that should share a pass.
type Group = Vec<MetricIndex>;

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
    let needed = slots_taken(catalogue, BTreeSet::from_iter(groups.concat()));
    let per_pool = needed.iter().zip(capacity).map(|(slots, &room)| slots.div_ceil(room.max(1)));
    let lower_bound = per_pool.max().unwrap_or(0);

    let greedy = packer.greedy(&groups);
    let better = (lower_bound..greedy.len()).take(MAX_SEARCHES).find_map(|pass_count| {
        let mut bins = vec![packer.empty_bin(); pass_count];
        let mut steps_left = MAX_SEARCH_STEPS;
        packer.search(&groups, &mut bins, &mut steps_left).then_some(bins)
    });
    better.unwrap_or(greedy).into_iter().map(|bin| Vec::from_iter(bin.counters)).collect()
}

/// Splits each pass that the hardware rejects. Also returns the counters that it rejects alone.
pub fn split(
    catalogue: &Catalogue,
    selected: &Choice,
    passes: Vec<Pass>,
    mut fits: impl FnMut(&[MetricIndex]) -> bool,
) -> (Vec<Pass>, Vec<MetricIndex>) {
    let mut accepted = Vec::new();
    let mut rejected = Vec::new();
    for pass in passes {
        if fits(&pass) {
            accepted.push(pass);
            continue;
        }
        // The inputs of ratios go first, so that they stay together if they can.
        let unlimited = vec![usize::MAX; catalogue.pools.len()];
        let mut groups = Packer { catalogue, capacity: &unlimited }.groups(selected);
        groups.retain(|group| group.len() > 1 && contains_all(&pass, group));
        groups.extend(pass.iter().map(|&counter| vec![counter]));
        let mut parts: Vec<Pass> = Vec::new();
        for group in groups {
            if parts.iter().any(|part| contains_all(part, &group)) {
                continue;
            }
            match parts.iter_mut().find(|part| fits(&union(part, &group))) {
                Some(part) => *part = union(part, &group),
                None if fits(&group) => parts.push(group),
                None if group.len() == 1 => rejected.extend(group),
                None => {}
            }
        }
        accepted.append(&mut parts);
    }
    (accepted, rejected)
}

fn contains_all(pass: &Pass, group: &Group) -> bool {
    group.iter().all(|counter| pass.contains(counter))
}

fn union(pass: &Pass, group: &Group) -> Pass {
    Vec::from_iter(BTreeSet::from_iter(pass.iter().chain(group).copied()))
}

/// The raw counters that must run for `metrics` to have values.
fn counters_of(catalogue: &Catalogue, metrics: &[MetricIndex]) -> BTreeSet<MetricIndex> {
    let counters = |&index: &MetricIndex| match &catalogue.metrics[index].origin {
        Origin::Sensor => Vec::new(),
        Origin::Counter(_) => vec![index],
        Origin::Derived { inputs, .. } => inputs.clone(),
    };
    metrics.iter().flat_map(counters).collect()
}

fn slots_taken(catalogue: &Catalogue, counters: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut taken = vec![0; catalogue.pools.len()];
    for counter in counters {
        if let Origin::Counter(claims) = &catalogue.metrics[counter].origin {
            for claim in claims {
                taken[claim.pool] += claim.slots;
            }
        }
    }
    taken
}

/// A pass that is being filled, and the slots that it takes of each pool.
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
    /// The inputs of each ratio that fits a pass, and every other counter alone. Largest first.
    fn groups(&self, Choice { metrics, couplings }: &Choice) -> Vec<Group> {
        let ratios = metrics.iter().filter_map(|&at| match &self.catalogue.metrics[at].origin {
            Origin::Derived { inputs, is_coupled: true } => Some(inputs.clone()),
            _ => None,
        });
        let coupled = couplings.iter().map(|set| Vec::from_iter(counters_of(self.catalogue, set)));
        let size = |group: &Group| self.cost(&self.empty_bin(), group);
        let fits = |group: &Group| !group.is_empty() && size(group).is_some();
        let mut groups: Vec<_> = ratios.chain(coupled).filter(fits).collect();
        let grouped: BTreeSet<_> = groups.iter().flatten().copied().collect();
        let counters = counters_of(self.catalogue, metrics);
        groups.extend(counters.difference(&grouped).map(|&counter| vec![counter]).filter(fits));
        groups.sort_by_cached_key(|group| Reverse(size(group)));
        groups
    }

    fn greedy(&self, groups: &[Group]) -> Vec<Bin> {
        let mut bins = Vec::new();
        for group in groups {
            match self.bins_with_room(&bins, group).first() {
                Some(&cheapest) => self.add(&mut bins[cheapest], group),
                None => self.add(bins.push_mut(self.empty_bin()), group),
            }
        }
        bins
    }

    /// Whether backtracking gets all of `groups` into `bins`.
    fn search(&self, groups: &[Group], bins: &mut [Bin], steps_left: &mut usize) -> bool {
        let Some((group, rest)) = groups.split_first() else { return true };
        for at in self.bins_with_room(bins, group) {
            if *steps_left == 0 {
                return false;
            }
            *steps_left -= 1;
            let before = bins[at].clone();
            self.add(&mut bins[at], group);
            if self.search(rest, bins, steps_left) {
                return true;
            }
            // Empty bins are all alike, and no bin is better than one where the group cost nothing.
            let was_best = before.counters.is_empty() || before.taken == bins[at].taken;
            bins[at] = before;
            if was_best {
                break;
            }
        }
        false
    }

    /// Their indices, cheapest first.
    fn bins_with_room(&self, bins: &[Bin], group: &Group) -> Vec<usize> {
        let with_cost = |at: usize| Some((self.cost(&bins[at], group)?, at));
        let mut candidates: Vec<_> = (0..bins.len()).filter_map(with_cost).collect();
        candidates.sort_unstable();
        candidates.into_iter().map(|(_, at)| at).collect()
    }

    /// The further slots that `group` would take in `bin`, if it fits there.
    fn cost(&self, bin: &Bin, group: &Group) -> Option<usize> {
        let new = group.iter().copied().filter(|counter| !bin.counters.contains(counter));
        let extra = slots_taken(self.catalogue, new);
        let has_room = |pool: usize| bin.taken[pool] + extra[pool] <= self.capacity[pool];
        (0..extra.len()).all(has_room).then(|| extra.iter().sum())
    }

    fn add(&self, bin: &mut Bin, group: &Group) {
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
            let in_pool = |pool: usize| pools.iter().filter(|&&other| other == pool).count();
            let fewest = (0..3).map(|pool| in_pool(pool).div_ceil(capacity[pool])).max();
            prop_assert_eq!(Some(plan_all(&catalogue(3, &counters, &[]), &capacity).len()), fewest);
        }
    }
}
