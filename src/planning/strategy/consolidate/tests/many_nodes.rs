//! Clusters that are too large to keep a place for each pod.

use super::*;

#[test]
fn among_many_nodes_the_packing_comes_close_to_the_bound_with_few_taints_of_its_own() {
    let nodes = (0..120).map(|index| format!("{}{index}", ["a", "b", "c"][index % 3])).collect_vec();
    let mut world = World::new(&nodes.join(" "));
    let mut random = fastrand::Rng::with_seed(1);
    for (app, cpu) in ["200m", "300m", "500m", "600m"].into_iter().enumerate() {
        let places = nodes.iter().flat_map(|node| std::iter::repeat_n(node, random.usize(..3))).join(" ");
        world = world.app(&format!("app{app}"), &places, "").cpu(&format!("app{app}-*"), cpu);
    }
    let plan = world.plan(&[(NAME, "")], "steering: true\nmaxSteeringTaints: 40");
    let cores = plan.consolidations[0].remaining.millicores as f64 / 1000.0;
    let bound = plan.consolidations[0].lower_bound.unwrap();
    assert!(bound <= cores && cores <= bound * 1.05, "{cores} against {bound}");
    assert!(plan.nth(0).steering.len() <= 40);
    let config = policy(&[(NAME, "")], STEERING).config;
    let revalidation = plan::revalidate(&world.snapshot(), &config, plan.moves(), &[], NOW, 1);
    assert!(revalidation.moves[0].steering.len() + 1 >= plan.consolidations[0].emptied.len());
}

/// Nodes of 4 to 16 cores in three zones, two fifths full of pods of up to 2 cores.
fn mixed(nodes: usize) -> World {
    let names = (0..nodes).map(|index| format!("{}{index}", ["a", "b", "c"][index % 3])).collect_vec();
    let mut world = World::new(&names.join(" "));
    let mut random = fastrand::Rng::with_seed(1);
    let sizes = [100, 250, 250, 500, 500, 1000, 2000];
    let mut places = vec![Vec::new(); 7];
    for name in &names {
        let cores = [4, 8, 16, 16][random.usize(..4)];
        world = world.patch(name, &format!("status: {{allocatable: {{cpu: '{cores}', memory: {}Gi}}}}", cores * 4));
        let mut left = cores * 400 - 300;
        while left > 0 {
            let app = random.usize(..sizes.len());
            places[app].push(name);
            left -= sizes[app];
        }
    }
    sizes.iter().zip(places).enumerate().fold(world, |world, (app, (cpu, places))| {
        let world = world.app(&format!("app{app}"), &places.iter().join(" "), "");
        world.cpu(&format!("app{app}-*"), &format!("{cpu}m"))
    })
}

#[test]
fn where_the_scheduler_samples_the_nodes_large_pods_still_find_room_to_the_end() {
    let plan = plan(&mixed(400), "");
    let sums = &plan.consolidations[0];
    let cores = sums.remaining.millicores as f64 / 1000.0;
    let bound = sums.lower_bound.unwrap();
    assert!(bound <= cores && cores <= bound * 1.05, "{cores} against {bound}");
}

#[test]
fn among_many_nodes_the_taints_of_one_move_serve_the_next_ones() {
    let world = mixed(150);
    let config = policy(&[(NAME, "")], STEERING).config;
    let revalidation = plan::revalidate(&world.snapshot(), &config, plan(&world, "").moves(), &[], NOW, 10);
    assert!(revalidation.moves.len() > 1);
    assert!(revalidation.moves.iter().map(|sound| &sound.steering).all_equal());
}

#[test]
fn among_many_nodes_a_move_that_our_taints_shut_out_names_a_few_to_lift() {
    let top = "steering: true\nsurge: Always";
    // With a taint on every node, this one would get each pod.
    let empty = "kind: Node, metadata: {name: z1, labels: {kubernetes.io/hostname: z1, topology.kubernetes.io/zone: z}}, \
                 status: {allocatable: {cpu: '64', memory: 256Gi, pods: '110'}, conditions: [{type: Ready, status: 'True'}]}";
    let world = mixed(110).add(empty);
    let config = policy(&[(NAME, "")], top).config;
    let plan = world.plan(&[(NAME, "")], top);
    let revalidate = |world: &World| plan::revalidate(&world.snapshot(), &config, plan.moves(), &[], NOW, 1);
    let free = revalidate(&world);
    assert!(free.moves[0].attempts > 1 && free.shares_taints && free.in_the_way.is_empty());

    let steer = "spec: {taints: [{key: rebalancer/steer, value: '9999999999', effect: PreferNoSchedule}]}";
    let names = world.snapshot().nodes().map(|(_, node)| node.name.clone()).collect_vec();
    let shut_out = revalidate(&names.iter().fold(world, |world, node| world.patch(node, steer)));
    assert_eq!((shut_out.moves.len(), shut_out.in_the_way.len()), (0, 8));
}

#[test]
fn small_pods_do_not_overtake_a_large_one_while_its_room_is_scarce() {
    let goes = |cpu_that_stays: &str, large_pods_node: &str| {
        let kept = (0..100).map(|index| format!("a{index:02}")).join(" ");
        let world =
            World::new(&format!("{kept} x1 x2")).app("db", &kept, "spec: {volumes: [{name: data, emptyDir: {}}]}");
        let world = world.app("large", "x1", "").cpu("large-*", "2").app("small", "x2", "").cpu("small-*", "100m");
        let plan = plan(&world, "");
        let (large, small) = (plan.nth(0), plan.nth(1));
        let later = world.cpu("db-*", cpu_that_stays).patch("x1", large_pods_node).snapshot();
        let config = policy(&[(NAME, "")], STEERING).config;
        let revalidation = plan::revalidate(&later, &config, [small].into_iter(), &[large], NOW, 9);
        (revalidation.moves.len(), revalidation.is_cut_short)
    };
    assert_eq!([goes("1", ""), goes("2", "")], [(1, false), (0, true)]);
    // The large pod is not going to be moved any more.
    assert_eq!(goes("2", "status: {conditions: [{type: Ready, status: 'False'}]}"), (1, false));
}

#[test]
fn a_plain_eviction_needs_better_odds_than_a_surge_because_a_miss_overfills_a_node() {
    let methods = |roomy: usize, top: &str| {
        let kept = (0..149).map(|index| format!("a{index:03}")).collect_vec();
        let world = World::new(&format!("{} a149", kept.join(" ")));
        let world =
            world.app("db", &kept.join(" "), "spec: {volumes: [{name: data, emptyDir: {}}]}").cpu("db-*", "3300m");
        let world = (0..roomy).fold(world, |world, index| world.cpu(&format!("db-{}", index * 149 / roomy), "1"));
        let world = world.app("web", "a001 a002 a149", "").cpu("web-*", "10m").cpu("web-2", "500m");
        let plan = world.plan(&[(NAME, "")], &format!("steering: true\n{top}"));
        plan.moves().map(|planned| planned.method).collect_vec()
    };
    // A sample of 100 meets one of three nodes in 96 cases of 100.
    assert_eq!(methods(3, "surge: WhenNeeded"), [plan::Method::Surge]);
    assert_eq!(methods(3, "surge: Never"), []);
    assert_eq!(methods(6, "surge: WhenNeeded"), [plan::Method::Evict]);
}

/// Every other node costs 1 and runs three pods. Those between are empty, and have this price.
fn dear_and_cheap(nodes: usize, price: f64) -> World {
    let names = (0..nodes).map(|index| format!("{}{index:03}", ["a", "b", "c"][index % 3])).collect_vec();
    names.iter().enumerate().fold(World::new(&names.join(" ")), |world, (index, node)| match index % 2 {
        0 => world.patch(node, &format!("metadata: {{labels: {{price: '{price}'}}}}")),
        _ => (0..3).fold(world.patch(node, "metadata: {labels: {price: '1'}}"), |world, app| {
            world.app(&format!("{node}x{app}"), node, "").cpu(&format!("{node}x{app}-*"), "800m")
        }),
    })
}

#[test]
fn a_large_cluster_goes_to_cheaper_empty_nodes_in_one_plan() {
    let plan = plan(&dear_and_cheap(120, 0.3), "nodePrice: {label: price}");
    // A node takes four of the 180 pods.
    assert!(plan.consolidations[0].remaining.price <= Some(45.0 * 0.3 * 1.1), "{}", plan.consolidations[0].remaining);
}

#[test]
fn no_empty_node_is_taken_into_use_if_a_limit_leaves_too_few_moves_to_pay_for_it() {
    let world = dear_and_cheap(120, 0.6);
    // The scheduler would give each of a node's three pods a node of its own.
    let plan = world.plan(&[(NAME, "nodePrice: {label: price}")], "steering: true\nmaxNoOfPodsToEvictTotal: 3");
    assert!(plan.consolidations[0].saved.price >= Some(0.0), "{:?}", plan.routes());
}
