//! Chooses the bins to empty: the best of a few greedy starts, and then exchanges of emptied bins for kept ones.
//!
//! Only the items of emptied bins move. Of two choices that cost the same, the one with fewer moves is better.

use std::cmp::Ordering;

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashSet};
use itertools::{Itertools, izip};

use super::cover::{Cover, MANNERS};
use super::problem::{Problem, add};
use super::refill::Refill;

/// For the exchanges, in bins and guests looked at.
const MOST_STEPS: u64 = 12_000_000;
/// Most exchanges that are drawn fail by their sums alone, which is quick.
const MOST_DRAWS: usize = 1 << 16;
/// On each side of an exchange.
const MOST_EXCHANGED: usize = 4;
/// How often the same choice of bins is tried. The refill is random, so a second try can succeed.
const MOST_TRIES: u8 = 3;
const PUSHES_AT_THE_START: usize = 30;
const PUSHES_AT_A_GLANCE: usize = 6;
const PUSHES_IN_AN_EXCHANGE: usize = 150;

/// The sums know nothing of zones and pools. Each further start keeps the bins that earlier ones had to give up.
const MOST_STARTS: usize = 4;
/// Once the starts of one sort have taken so many steps, no further one is made.
const STEPS_FOR_STARTS: u64 = 20_000_000;
/// An item's size is counted in these parts of a usual bin. Up to `EASY_PARTS` of them, it is easy to place.
const PARTS_OF_A_BIN: f64 = 32.0;
const EASY_PARTS: f64 = 2.0;
/// For how many offers of its cost an emptied bin is tried.
const MOST_SWAPS: usize = 3;
/// Where the places are loose, other bins are kept only if each further move saves this part of what an item costs.
const SHARE_SAVED_BY_A_MOVE: f64 = 1.0 / 3.0;
/// Bins count as equally full to within one of so many parts.
const LOAD_STEPS: f64 = 8.0;

/// Each item that moves, with its new bin. There are none unless the cost falls.
pub(crate) fn consolidate(problem: &Problem) -> Vec<(usize, usize)> {
    let mut search = Search::new(problem);
    let at_start = search.cost();
    // The first suits bins of one shape, and the second those whose resources make up for one another.
    let orders = [search.usable_shares(), search.sizes()].map(|values| search.kept_by_promise(&values));
    let mut steps = 0;
    for mut order in orders.iter().dedup().cloned() {
        for start in 0..MOST_STARTS {
            if start > 0 && steps >= STEPS_FOR_STARTS {
                break;
            }
            let mut other = Search::new(problem);
            let reopened = other.start(&order);
            steps += other.refill.steps;
            if other.cost() < search.cost() {
                search = other;
            }
            if reopened.is_empty() {
                break;
            }
            order.retain(|bin| !reopened.contains(bin));
        }
    }
    // With exact places, an empty bin that exists is taken into use only where that saves something at once, which
    // takes an exchange.
    let may_open = !problem.offers.is_clear() || problem.is_loose;
    let is_usable = |bin: &usize| may_open && search.capacities[*bin].iter().any(|&amount| amount > 0);
    let fresh = Search::new(problem).emptied.into_iter().rev().filter(is_usable).collect_vec();
    steps = if fresh.is_empty() { steps } else { 0 };
    let choice = fresh.into_iter().chain(orders[0].iter().copied()).collect_vec();
    let cover = Cover::new(problem);
    for bins in MANNERS.into_iter().map(|manner| cover.choose(&choice, &FixedBitSet::new(), manner)).unique() {
        if steps >= STEPS_FOR_STARTS {
            break;
        }
        let mut other = Search::new(problem);
        other.start_with(&bins);
        steps += other.refill.steps;
        if search.is_worth(other.cost() - search.cost(), other.moves() - search.moves()) {
            search = other;
        }
    }
    search.improve();
    // After a run that was cut short, the starts above would keep half-emptied bins and empty those that it has filled.
    if problem.is_loose && steps < STEPS_FOR_STARTS {
        let mut other = Search::new(problem);
        other.start(&other.emptiest_first(&orders[0]));
        if other.cost_with_moves() < search.cost_with_moves() {
            other.improve();
            search = other;
        }
    }
    search.spare_offers();
    if search.cost() >= at_start {
        return Vec::new();
    }
    let places = (0..problem.items.len()).filter_map(|item| Some((item, search.refill.placement.bin_of(item)?)));
    places.filter(|&(item, bin)| problem.items[item].home != Some(bin)).collect()
}

/// The bins that would be out of use if items could be cut, and had no rules.
pub(crate) fn emptiable_by_sums(problem: &Problem) -> Vec<usize> {
    let mut search = Search::new(problem);
    for bin in search.kept_by_promise(&search.usable_shares()) {
        if search.has_slack_for(&[], &[bin]) {
            search.book(&[], &[bin]);
        }
    }
    search.emptied
}

struct Search<'p> {
    problem: &'p Problem,
    refill: Refill<'p>,
    residents: Vec<Vec<usize>>,
    capacities: Vec<Vec<i64>>,
    /// By resource, what the open bins could hold beyond the items.
    slack: Vec<i64>,
    /// The bins that are not pinned, by whether they stay in use.
    kept: Vec<usize>,
    emptied: Vec<usize>,
    /// These two are 0 unless the places are loose. A scheduler leaves about one item's room unused in each bin, so
    /// few large bins hold more than many small ones.
    price_of_a_move: f64,
    price_of_unused_room: i64,
}

impl<'p> Search<'p> {
    fn new(problem: &'p Problem) -> Self {
        let residents = problem.residents();
        let capacities = problem.capacities();
        let is_in_use = |&bin: &usize| problem.bins[bin].is_pinned || !residents[bin].is_empty();
        let (open, emptied): (Vec<_>, Vec<_>) = (0..problem.bins.len()).partition(is_in_use);
        let mut slack = problem.demand().into_iter().map(|demand| -demand).collect_vec();
        open.iter().for_each(|&bin| add(&mut slack, &capacities[bin], 1));
        let kept = open.iter().copied().filter(|&bin| !problem.bins[bin].is_pinned).collect();
        let mut refill = Refill::new(problem);
        refill.open = open;
        let mut search = Self {
            problem,
            refill,
            residents,
            capacities,
            slack,
            kept,
            emptied,
            price_of_a_move: 0.0,
            price_of_unused_room: 0,
        };
        if problem.is_loose {
            let cost = search.cost() as f64;
            let capacity =
                |resource: usize| search.kept.iter().map(|&bin| search.capacities[bin][resource]).sum::<i64>();
            let sizes = problem.typical_size().into_iter().enumerate();
            let share = sizes.map(|(resource, size)| size / capacity(resource).max(1) as f64).fold(0.0, f64::max);
            search.price_of_a_move = SHARE_SAVED_BY_A_MOVE * cost / problem.items.len().max(1) as f64;
            search.price_of_unused_room = (share.min(1.0) * cost) as i64;
        }
        search
    }

    fn cost(&self) -> i64 {
        self.cost_of(&self.kept)
    }

    fn cost_of(&self, bins: &[usize]) -> i64 {
        bins.iter().map(|&bin| self.problem.bins[bin].cost + self.price_of_unused_room).sum()
    }

    fn moves(&self) -> i64 {
        self.emptied.iter().map(|&bin| self.residents[bin].len() as i64).sum()
    }

    fn cost_with_moves(&self) -> f64 {
        self.cost() as f64 + self.moves() as f64 * self.price_of_a_move
    }

    /// Whether such a change of the cost pays for so many further moves.
    fn is_worth(&self, cost: i64, moves: i64) -> bool {
        cost < 0 && moves as f64 * self.price_of_a_move < -cost as f64
    }

    /// By bin, the share of all items that it could hold if they were evenly mixed. A resource that it has to spare
    /// adds nothing. About one item's room stays unused, which counts for more in a small bin.
    fn usable_shares(&self) -> Vec<f64> {
        let demand = self.problem.demand();
        let unused = self.problem.typical_size();
        let share = |capacity: &Vec<i64>| {
            let amounts =
                izip!(capacity, &demand, &unused).filter(|&(&capacity, &demand, _)| capacity > 0 && demand > 0);
            let shares =
                amounts.map(|(&all, &demand, unused)| (all as f64 - unused).max(all as f64 / 2.0) / demand as f64);
            shares.reduce(f64::min).unwrap_or(0.0)
        };
        self.capacities.iter().map(share).collect()
    }

    /// By bin, all that it can hold as one number.
    fn sizes(&self) -> Vec<f64> {
        self.capacities.iter().map(|capacity| self.refill.weigh(capacity)).collect()
    }

    /// By bin, how hard its largest item is to place for a scheduler, which leaves a little room in each bin.
    fn difficulties(&self) -> Vec<f64> {
        if !self.problem.is_loose {
            return vec![0.0; self.residents.len()];
        }
        let usual = (0..self.problem.resources()).map(|resource| {
            let amounts = self.capacities.iter().map(|capacity| capacity[resource]).filter(|&amount| amount > 0);
            let amounts = amounts.sorted_unstable().collect_vec();
            amounts.get(amounts.len() / 2).map_or(f64::INFINITY, |&amount| amount as f64)
        });
        let usual = usual.collect_vec();
        let shares =
            |&item: &usize| self.problem.items[item].size.iter().zip(&usual).map(|(&size, all)| size as f64 / all);
        let largest = |items: &Vec<usize>| items.iter().flat_map(shares).fold(0.0, f64::max);
        self.residents.iter().map(|items| (largest(items) * PARTS_OF_A_BIN).ceil().max(EASY_PARTS)).collect()
    }

    /// The bins that cost the most for their value come first, and then those with the fewest items. Where the places
    /// are loose, small items count for more than few.
    fn kept_by_promise(&self, values: &[f64]) -> Vec<usize> {
        let worth = |&bin: &usize| values[bin] / self.problem.bins[bin].cost as f64;
        let best = self.kept.iter().map(worth).fold(f64::MIN_POSITIVE, f64::max);
        let difficulties = self.difficulties();
        let key = |bin: &usize| {
            // In steps of a twentieth, so that a daemon more or less does not outweigh the moves.
            let steps = ((best / worth(bin)).ln() * 20.0).floor();
            [-steps, difficulties[*bin], self.residents[*bin].len() as f64 / self.problem.bins[*bin].cost as f64]
        };
        let keyed = self.kept.iter().map(|bin| (key(bin), *bin));
        let compare = |a: &[f64; 3], b: &[f64; 3]| {
            a.iter().zip(b).fold(Ordering::Equal, |order, (a, b)| order.then(a.total_cmp(b)))
        };
        keyed.sorted_by(|(a, _), (b, _)| compare(a, b)).map(|(_, bin)| bin).collect()
    }

    /// Bins that are about as full keep their order.
    fn emptiest_first(&self, bins: &[usize]) -> Vec<usize> {
        let load = |&bin: &usize| {
            let mut sum = vec![0; self.problem.resources()];
            self.residents[bin].iter().for_each(|&item| add(&mut sum, &self.problem.items[item].size, 1));
            let shares = sum.iter().zip(&self.capacities[bin]).map(|(&used, &all)| used as f64 / all.max(1) as f64);
            (shares.fold(0.0, f64::max) * LOAD_STEPS) as i64
        };
        bins.iter().copied().sorted_by_cached_key(load).collect()
    }

    /// Empties as many bins as the sums allow. Gives up each one that has an item left over, and returns those.
    fn start(&mut self, order: &[usize]) -> HashSet<usize> {
        let mut reopened = HashSet::default();
        for &bin in order {
            if self.has_slack_for(&[], &[bin]) {
                self.refill.close(bin, &self.residents[bin]);
                self.book(&[], &[bin]);
            }
        }
        while let Err(item) = self.refill.settle(PUSHES_AT_THE_START) {
            if let Some(home) = self.problem.items[item].home {
                self.refill.reopen(home, &self.residents[home]);
                self.book(&[home], &[]);
                reopened.insert(home);
            }
        }
        self.refill.commit();
        reopened
    }

    /// Has just these bins in use beside the pinned ones, and one more for each item that is left over.
    fn start_with(&mut self, bins: &[usize]) {
        let chosen: FixedBitSet = bins.iter().copied().collect();
        let opened = self.emptied.iter().copied().filter(|&bin| chosen.contains(bin)).collect_vec();
        let closed = self.kept.iter().copied().filter(|&bin| !chosen.contains(bin)).collect_vec();
        self.switch(&opened, &closed);
        self.book(&opened, &closed);
        while let Err(item) = self.refill.settle(PUSHES_AT_THE_START) {
            self.refill.lift(item);
            let Some(bin) = self.best_further_bin(item) else { break };
            self.switch(&[bin], &[]);
            self.book(&[bin], &[]);
        }
        self.close_unused();
        self.refill.commit();
    }

    /// The item's home, or an offer that takes it: whichever costs least for what it can hold of the waiting items.
    fn best_further_bin(&self, item: usize) -> Option<usize> {
        let placed = &self.problem.items[item];
        let placement = &self.refill.placement;
        let takes_it = |&bin: &usize| {
            placed.allowed.contains(bin) && placement.has_room(item, bin) && placement.keeps_rules(item, bin)
        };
        let is_on_offer = |&bin: &usize| {
            self.problem.offers.contains(bin) || (self.problem.is_loose && self.residents[bin].is_empty())
        };
        let offers = self.emptied.iter().copied().filter(is_on_offer).filter(takes_it);
        let waiting = self.refill.weigh_waiting();
        let price =
            |bin: usize| self.problem.bins[bin].cost as f64 / self.refill.weigh(&self.capacities[bin]).min(waiting);
        placed.home.into_iter().chain(offers).min_by(|&a, &b| price(a).total_cmp(&price(b)))
    }

    /// Keeps a bin that exists in place of an offer that costs as much.
    fn spare_offers(&mut self) {
        let limit = self.refill.steps + MOST_STEPS;
        let Problem { bins, offers, .. } = self.problem;
        for bin in self.emptied.iter().copied().filter(|&bin| !offers.contains(bin)).collect_vec() {
            let rivals =
                self.kept.iter().copied().filter(|&kept| offers.contains(kept) && bins[kept].cost >= bins[bin].cost);
            let rivals = rivals.filter(|&offer| self.has_slack_for(&[bin], &[offer])).take(MOST_SWAPS).collect_vec();
            for offer in rivals {
                if self.refill.steps >= limit || self.exchange(&[bin], &[offer], PUSHES_IN_AN_EXCHANGE) {
                    break;
                }
            }
        }
    }

    fn improve(&mut self) {
        // Among hundreds of bins, a few hard ones would use up the steps before the easy ones were tried.
        for pushes in [PUSHES_AT_A_GLANCE, PUSHES_IN_AN_EXCHANGE] {
            let limit = self.refill.steps + MOST_STEPS / 2;
            for bin in self.kept_by_promise(&self.usable_shares()) {
                if self.refill.steps < limit && self.has_slack_for(&[], &[bin]) {
                    self.exchange(&[], &[bin], pushes);
                }
            }
        }
        let limit = self.refill.steps + MOST_STEPS;
        let mut tries: HashMap<_, u8> = HashMap::default();
        let mut reopened = Vec::new();
        let mut closed = Vec::new();
        let choices = (self.kept.len() + self.emptied.len()).min(16);
        // Exchanges that only save moves wait until the cost has had its share of the steps.
        let phases = [(MOST_DRAWS, true, limit - MOST_STEPS / 4), (MOST_DRAWS / 2, false, limit)];
        // Where the places are loose, the fewer moves must not be of larger items, which the scheduler may not place.
        let difficulties = self.difficulties();
        let difficulty = |bins: &[usize]| bins.iter().map(|&bin| difficulties[bin]).fold(0.0, f64::max);
        for (draws, saves_cost, limit) in phases {
            for _ in 0..draws.min(8 << choices) {
                if self.refill.steps >= limit {
                    break;
                }
                draw(&mut self.refill.random, &self.emptied, 0, &mut reopened);
                draw(&mut self.refill.random, &self.kept, 1, &mut closed);
                let (cost, moves) = self.change(&reopened, &closed);
                // Fewer moves may pay for more unused room, but not for a higher bill.
                let further_room = self.price_of_unused_room * (reopened.len() as i64 - closed.len() as i64);
                let saves_moves =
                    moves < 0 && cost <= further_room && cost as f64 <= -moves as f64 * self.price_of_a_move;
                let is_better = self.is_worth(cost, moves)
                    || (!saves_cost && saves_moves && difficulty(&closed) <= difficulty(&reopened));
                if is_better && self.has_slack_for(&reopened, &closed) {
                    let tried = tries.entry((reopened.clone(), closed.clone())).or_default();
                    *tried = tried.saturating_add(1);
                    if *tried <= MOST_TRIES && self.exchange(&reopened, &closed, PUSHES_IN_AN_EXCHANGE) {
                        tries.clear();
                    }
                }
            }
        }
    }

    /// In cost, and in moves and offers together.
    fn change(&self, reopened: &[usize], closed: &[usize]) -> (i64, i64) {
        let moves = |bins: &[usize]| bins.iter().map(|&bin| self.residents[bin].len() as i64).sum::<i64>();
        let offers = |bins: &[usize]| bins.iter().filter(|&&bin| self.problem.offers.contains(bin)).count() as i64;
        (
            self.cost_of(reopened) - self.cost_of(closed),
            moves(closed) - moves(reopened) + offers(reopened) - offers(closed),
        )
    }

    fn has_slack_for(&self, reopened: &[usize], closed: &[usize]) -> bool {
        self.slack.iter().enumerate().all(|(resource, slack)| {
            let capacity = |bins: &[usize]| bins.iter().map(|&bin| self.capacities[bin][resource]).sum::<i64>();
            slack + capacity(reopened) >= capacity(closed)
        })
    }

    /// Changes nothing unless every item finds a place.
    fn exchange(&mut self, reopened: &[usize], closed: &[usize], pushes: usize) -> bool {
        let open = self.refill.open.clone();
        self.switch(reopened, closed);
        if self.refill.settle(pushes).is_err() {
            self.refill.roll_back(open);
            return false;
        }
        self.book(reopened, closed);
        self.close_unused();
        self.refill.commit();
        true
    }

    fn switch(&mut self, reopened: &[usize], closed: &[usize]) {
        reopened.iter().for_each(|&bin| self.refill.reopen(bin, &self.residents[bin]));
        closed.iter().for_each(|&bin| self.refill.close(bin, &self.residents[bin]));
    }

    fn close_unused(&mut self) {
        let is_unused = |bin: &usize| self.residents[*bin].is_empty() && !self.refill.has_guests(*bin);
        let unused = self.kept.iter().copied().filter(is_unused).collect_vec();
        self.switch(&[], &unused);
        self.book(&[], &unused);
    }

    fn book(&mut self, reopened: &[usize], closed: &[usize]) {
        reopened.iter().for_each(|&bin| add(&mut self.slack, &self.capacities[bin], 1));
        closed.iter().for_each(|&bin| add(&mut self.slack, &self.capacities[bin], -1));
        self.kept.retain(|bin| !closed.contains(bin));
        self.kept.extend(reopened);
        self.emptied.retain(|bin| !reopened.contains(bin));
        self.emptied.extend(closed);
    }
}

/// A few of the bins, sorted.
fn draw(random: &mut fastrand::Rng, bins: &[usize], fewest: usize, drawn: &mut Vec<usize>) {
    let count = if bins.is_empty() { 0 } else { random.usize(fewest..=MOST_EXCHANGED) };
    drawn.clear();
    drawn.extend((0..count).map(|_| bins[random.usize(..bins.len())]));
    drawn.sort_unstable();
    drawn.dedup();
}
