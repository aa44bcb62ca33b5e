//! The searches against exhaustive ones, which have their own plain reading of the rules.

use std::rc::Rc;

use fastrand::Rng;
use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::{Bin, Group, Item, Problem, RoomSearch, consolidate, lower_bound};

type Places = Vec<Option<usize>>;

/// Bins of 8, 12 or 16 units of two resources, filled to about this share. One item in four avoids
/// its like, and one in five may use only the even bins.
fn random(seed: u64, bins: usize, percent: i64) -> Problem {
    let mut random = Rng::with_seed(seed);
    let mut problem = Problem::default();
    let hosts: Rc<[Option<usize>]> = (0..bins).map(Some).collect();
    problem.groups = vec![Group { domains: hosts, ..Group::default() }; 2];
    for home in 0..bins {
        let units = 4 * random.i64(2..=4);
        let mut free = vec![units; 2];
        for _ in 0..12 {
            let size = vec![random.i64(1..=5), random.i64(1..=5)];
            let group = (random.u8(..4) == 0).then(|| random.usize(..2));
            let is_alone = group.is_none_or(|group| !problem.groups[group].counts.contains_key(&home));
            if is_alone && (0..2).all(|resource| (units - free[resource] + size[resource]) * 100 <= units * percent) {
                (0..2).for_each(|resource| free[resource] -= size[resource]);
                group.into_iter().for_each(|group| _ = problem.groups[group].counts.insert(home, 1));
                let allowed = Rc::new((0..bins).step_by(if random.u8(..5) == 0 { 2 } else { 1 }).collect());
                let groups = Vec::from_iter(group);
                problem.items.push(Item {
                    home: Some(home),
                    size,
                    allowed,
                    member_of: groups.clone(),
                    avoids: groups,
                    floors: Vec::new(),
                });
            }
        }
        let is_empty = free == [units; 2];
        problem.bins.push(Bin { free, cost: units, is_pinned: !is_empty && random.u8(..8) == 0 });
    }
    problem
}

fn homes(problem: &Problem) -> Places {
    problem.items.iter().map(|item| item.home).collect()
}

fn takes(problem: &Problem, places: &Places, item: usize, bin: usize) -> bool {
    let placed = &problem.items[item];
    let at = |places: &Places| {
        places.iter().positions(|&at| at == Some(bin)).map(|other| &problem.items[other]).collect_vec()
    };
    let before = at(&homes(problem));
    let now = at(places);
    let sum = |items: &[&Item], resource: usize| items.iter().map(|item| item.size[resource]).sum::<i64>();
    let free = |resource: usize| problem.bins[bin].free[resource] + sum(&before, resource) - sum(&now, resource);
    placed.allowed.contains(bin)
        && placed.home != Some(bin)
        && (0..2).all(|resource| placed.size[resource] <= free(resource))
        && now.iter().all(|other| other.member_of.iter().all(|group| !placed.avoids.contains(group)))
}

/// Panics if a move is not allowed when its turn comes.
fn after(problem: &Problem, moves: &[(usize, usize)]) -> Places {
    let mut places = homes(problem);
    for &(item, bin) in moves {
        assert!(takes(problem, &places, item, bin), "{item} to {bin} of {moves:?} in {problem:?}");
        places[item] = Some(bin);
    }
    places
}

fn cost(problem: &Problem, places: &Places) -> i64 {
    let in_use = problem.bins.iter().enumerate().filter(|(index, bin)| bin.is_pinned || places.contains(&Some(*index)));
    in_use.map(|(_, bin)| bin.cost).sum()
}

fn can_place(problem: &Problem, places: &mut Places, items: &[usize], bins: &[usize]) -> bool {
    let Some((&item, others)) = items.split_first() else { return true };
    bins.iter().any(|&bin| {
        takes(problem, places, item, bin) && {
            places[item] = Some(bin);
            let is_placed = can_place(problem, places, others, bins);
            places[item] = problem.items[item].home;
            is_placed
        }
    })
}

/// The least cost, and the fewest moves that reach it.
fn best_packing(problem: &Problem) -> (i64, usize) {
    let has_pins =
        |kept: &Vec<usize>| problem.bins.iter().positions(|bin| bin.is_pinned).all(|bin| kept.contains(&bin));
    let choices = (0..problem.bins.len()).powerset().filter(has_pins).map(|kept| {
        let moved = problem.items.iter().positions(|item| !kept.contains(&item.home.unwrap())).collect_vec();
        ((kept.iter().map(|&bin| problem.bins[bin].cost).sum::<i64>(), moved.len()), moved, kept)
    });
    choices.sorted().find(|(_, moved, kept)| can_place(problem, &mut homes(problem), moved, kept)).unwrap().0
}

#[test]
fn consolidation_finds_the_least_cost_with_the_fewest_moves_and_never_beats_the_bound() {
    let mut optimal = 0;
    let mut saving = 0;
    for problem in (0..100).map(|seed| random(seed, 6, 55)) {
        let moves = consolidate(&problem);
        let best = best_packing(&problem);
        let found = (cost(&problem, &after(&problem, &moves)), moves.len());
        assert!(lower_bound(&problem) <= best.0 && best <= found, "{found:?} against {best:?} in {problem:?}");
        optimal += usize::from(found == best);
        saving += usize::from(!moves.is_empty());
    }
    assert!(optimal >= 98 && saving >= 90, "{optimal} optimal, {saving} saving");
}

fn line(free: &[i64], items: &[(usize, i64)]) -> Problem {
    let allowed: Rc<FixedBitSet> = Rc::new((0..free.len()).collect());
    let item = |&(home, size): &(usize, i64)| Item {
        home: (home < free.len()).then_some(home),
        size: vec![size, 0],
        allowed: allowed.clone(),
        ..Item::default()
    };
    let bins = free.iter().map(|&free| Bin { free: vec![free, 0], cost: 10, is_pinned: false }).collect();
    Problem { bins, items: items.iter().map(item).collect(), ..Problem::default() }
}

#[test]
fn the_bound_counts_pinned_bins_and_whole_others() {
    let mut problem = line(&[6, 6, 6, 10], &[(0, 4), (1, 4), (2, 4)]);
    assert_eq!(lower_bound(&problem), 20);
    (problem.bins[3].is_pinned, problem.bins[3].free) = (true, vec![1, 0]);
    assert_eq!(lower_bound(&problem), 30);
}

#[test]
fn a_spread_keeps_the_domains_that_it_needs() {
    let mut problem = line(&[9, 9, 9, 9], &[(0, 1), (1, 1), (2, 1), (3, 1)]);
    problem.items.iter_mut().for_each(|item| item.member_of.push(0));
    let domains = [0, 0, 1, 1].map(Some).into();
    let counts = [(0, 2), (1, 2)].into_iter().collect();
    problem.groups.push(Group { domains, counts, bounds: Some((2, 3)), level_across: Some(2), ..Group::default() });
    let moves = consolidate(&problem);
    assert!(moves.len() == 2 && moves.iter().all(|&(item, bin)| item / 2 == bin / 2), "{moves:?}");
}

fn has_room_within(problem: &Problem, places: &mut Places, moves: usize) -> bool {
    let pending = problem.items.len() - 1;
    let bins = 0..problem.bins.len();
    if moves == 0 {
        return bins.clone().any(|bin| takes(problem, places, pending, bin));
    }
    (0..pending).cartesian_product(bins).any(|(item, bin)| {
        let home = problem.items[item].home;
        places[item] == home && takes(problem, places, item, bin) && {
            places[item] = Some(bin);
            let has_room = has_room_within(problem, places, moves - 1);
            places[item] = home;
            has_room
        }
    })
}

#[test]
fn where_three_moves_make_room_the_search_finds_it_with_at_most_one_more() {
    let solvable = (0..).filter_map(|seed| {
        let mut problem = random(seed, 4, 85);
        let mut random = Rng::with_seed(!seed);
        let size = vec![random.i64(4..=9), random.i64(2..=9)];
        let groups = Vec::from_iter(random.bool().then_some(0));
        let allowed = Rc::new((0..4).collect());
        problem.items.push(Item {
            home: None,
            size,
            allowed,
            member_of: groups.clone(),
            avoids: groups,
            floors: Vec::new(),
        });
        let fewest = (0..=3).find(|&moves| has_room_within(&problem, &mut homes(&problem), moves))?;
        (fewest > 0).then_some((problem, fewest))
    });
    let mut close = 0;
    let mut exact = 0;
    let mut by_moves = [0; 4];
    for (problem, fewest) in solvable.take(200) {
        by_moves[fewest] += 1;
        let pending = problem.items.len() - 1;
        let Some(room) = RoomSearch::new(&problem).find(pending, 5, &|_| true) else { continue };
        assert!(takes(&problem, &after(&problem, &room.moves), pending, room.bin), "{room:?} in {problem:?}");
        close += usize::from(room.moves.len() <= fewest + 1);
        exact += usize::from(room.moves.len() == fewest);
    }
    println!("of 200, by fewest moves {by_moves:?}: {exact} with as few, {close} with at most one more");
    assert!(close >= 198 && by_moves[3] >= 10, "{close} of {by_moves:?}");
}

#[test]
fn room_is_made_for_a_victim_first_and_only_within_the_limit() {
    let problem = line(&[3, 2, 2], &[(1, 2), (0, 4), (9, 7)]);
    let find = |most: usize, may_move: &dyn Fn(usize) -> bool| RoomSearch::new(&problem).find(2, most, may_move);
    assert_eq!(find(2, &|_| true).map(|room| (room.bin, room.moves)), Some((0, vec![(0, 2), (1, 1)])));
    assert_eq!([find(1, &|_| true), find(5, &|item| item != 0)], [None, None]);
}

#[test]
fn of_equally_few_moves_the_least_harmful_are_chosen() {
    let problem = line(&[3, 3, 3], &[(1, 2), (0, 2), (2, 2), (9, 5)]);
    assert_eq!(RoomSearch::new(&problem).find(3, 5, &|_| true).unwrap().bin, 1);
}

#[test]
fn a_resource_that_is_to_spare_does_not_make_small_bins_look_cheap() {
    // Each bin has a hundred slots, whatever its size. Items of 3 fill a bin of 12, and leave a quarter of one of 4.
    let mut problem = line(&[[1, 9]; 300].concat(), &(0..600).map(|home| (home, 3)).collect_vec());
    problem.items.iter_mut().for_each(|item| item.size[1] = 1);
    problem.bins.iter_mut().for_each(|bin| (bin.cost, bin.free[1]) = (bin.free[0] + 3, 99));
    assert_eq!(cost(&problem, &after(&problem, &consolidate(&problem))), 1800);
}

#[test]
fn hopeless_items_leave_the_steps_to_others() {
    let residents = (0..30_000).map(|index| (index % 1000, 1));
    let problem = line(&[5; 1000], &residents.chain([(1000, 30)]).collect_vec());
    let mut search = RoomSearch::new(&problem);
    assert!((0..4000).all(|_| search.find(30_000, 5, &|_| true).is_none()) && !search.is_spent());
}

#[test]
fn with_next_to_no_steps_for_a_deeper_search_an_item_still_gets_the_fewest_moves_that_need_no_chain() {
    // The first 40 bins would need one move, but of an item that fits nowhere. The last needs three.
    let large = (0..40).map(|home| (home, 8));
    let small = [(40, 2), (40, 2), (40, 2), (40, 1), (40, 1)];
    let homeless = std::iter::repeat_n((99, 8), 100_000);
    let problem = line(&[2; 41], &large.chain(small).chain(homeless).collect_vec());
    let room = RoomSearch::new(&problem).find(45, 5, &|_| true).unwrap();
    assert_eq!((room.bin, room.moves.iter().map(|&(item, _)| item).collect_vec()), (40, vec![40, 41, 42]));
}

#[test]
fn where_the_places_are_loose_small_items_move_rather_than_few() {
    let moved = |is_loose: bool| {
        let problem = line(&[60, 60, 50], &[(0, 40), (1, 20), (1, 20), (2, 50)]);
        let mut problem = Problem { is_loose, ..problem };
        problem.bins[2].is_pinned = true;
        problem.items.iter_mut().for_each(|item| item.allowed = Rc::new([2].into_iter().collect()));
        consolidate(&problem).into_iter().map(|(item, _)| item).collect_vec()
    };
    assert_eq!([moved(false), moved(true)], [vec![0], vec![1, 2]]);
}

#[test]
fn a_loose_packing_that_was_cut_short_is_finished_and_not_begun_anew() {
    // The large bin has one item left, and its others have filled four small bins.
    let small = (1..=4).flat_map(|bin| [(bin, 4); 8]);
    let items = [(0, 30)].into_iter().chain(small).collect_vec();
    let mut problem = Problem { is_loose: true, ..line(&[130, 8, 8, 8, 8, 30], &items) };
    problem.bins.iter_mut().zip([160, 40, 40, 40, 40, 30]).for_each(|(bin, cost)| bin.cost = cost);
    problem.bins[5].is_pinned = true;
    assert_eq!(consolidate(&problem), [(0, 5)]);
}

#[test]
fn offers_whose_resources_make_up_for_one_another_are_mixed() {
    // Each present bin holds one item of 3 and 1, and one of 1 and 3. Two offers of different shapes hold six items.
    let mut problem = line(&[0; 90], &(0..60).map(|item| (item / 2, 0)).collect_vec());
    problem.items.iter_mut().enumerate().for_each(|(index, item)| item.size = [[3, 1], [1, 3]][index % 2].to_vec());
    problem.offers = (30..90).collect();
    for bin in problem.offers.ones() {
        problem.bins[bin].free = [[9, 3], [3, 9]][bin % 2].to_vec();
    }
    assert_eq!(cost(&problem, &after(&problem, &consolidate(&problem))), 200);
    assert!(lower_bound(&problem) <= 200);
}
