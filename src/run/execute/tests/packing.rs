//! Packings of many nodes.

use super::*;

/// Large nodes that stay, and after them small ones. Each app has a replica on each of so many of those.
fn packing(large: usize, apps: usize, replicas: usize) -> World {
    let large = (0..large).map(|index| format!("a{index:02}")).collect_vec();
    let small = (0..apps * replicas).map(|index| format!("b{index:02}")).collect_vec();
    let world = World::new(&large.iter().chain(&small).join(" "));
    let world = world.app("db", &large.join(" "), "spec: {volumes: [{name: data, emptyDir: {}}]}");
    let world =
        large.iter().fold(world, |world, node| world.patch(node, "status: {allocatable: {cpu: 64, memory: 256Gi}}"));
    let apps = small.chunks(replicas).enumerate();
    apps.fold(world, |world, (app, nodes)| {
        world.app(&format!("app{app:02}"), &nodes.join(" "), "").cpu(&format!("app{app:02}-*"), "1")
    })
}

fn consolidating(world: &World, top: &str) -> Run {
    Run { policy: policy(&[("ConsolidateNodes", "")], top), ..Run::new(world, top) }
}

#[tokio::test(start_paused = true)]
async fn nodes_that_are_given_up_do_not_take_those_with_them_that_wait_their_turn() {
    let world = packing(1, 5, 1);
    let mut run = consolidating(&world, "surge: Always");
    run.follow_for = DEADLINE;
    let plan = run.plan();
    let rollout = "metadata: {generation: 2}, status: {observedGeneration: 1}";
    let later = ["app00", "app01", "app02"].iter().fold(world, |world, app| world.patch(app, rollout)).objects();
    run.cluster.after(Duration::ZERO, move |objects| *objects = later);
    assert_eq!(statuses(&run.carry_out(&plan).await), "skipped skipped skipped evicted evicted");
}

#[tokio::test(start_paused = true)]
async fn while_pods_start_slowly_other_nodes_are_emptied_and_the_taints_stay_on() {
    let mut run = consolidating(&packing(30, 10, 2), "steering: true");
    run.cluster.startup = Some(Duration::from_secs(20));
    run.deadline = Duration::from_secs(35);
    assert_eq!(statuses(&run.cycle().await), ["evicted"; 20].join(" "));
    let writes = run.writes();
    let patches = writes.split(", ").filter(|write| !write.starts_with("evict")).collect_vec();
    assert!(patches.len() == 20 && patches.iter().all(|write| write.starts_with("emptied")), "{writes}");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_given_up_keeps_its_taint_until_the_steered_replacements_have_nodes() {
    let mut run = consolidating(&packing(46, 3, 1), "steering: true").answering([Reply::Denied("no".into())]);
    assert_eq!(statuses(&run.cycle().await), "denied evicted evicted");
    let writes = run.cluster.writes.borrow();
    let time = |prefix: &str| writes.iter().find(|(_, write)| write.starts_with(prefix)).unwrap().0;
    assert!(time("unemptied b00") >= time("evict") + 600, "{writes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_pod_has_lost_its_room_is_given_up_without_waiting_for_the_taints_to_go() {
    let world = packing(46, 3, 1);
    let mut run = consolidating(&world, "steering: true");
    let plan = run.plan();
    let later = world.patch("app01-0", "spec: {nodeSelector: {pool: none}}").objects();
    run.cluster.after(Duration::ZERO, move |objects| *objects = later);
    let began = Instant::now();
    assert_eq!(statuses(&run.carry_out(&plan).await), "evicted evicted skipped");
    assert!(began.elapsed() < DEADLINE / 2);
}

#[tokio::test(start_paused = true)]
async fn all_the_nodes_to_be_emptied_are_tainted_together() {
    let mut run = consolidating(&packing(30, 24, 1), "steering: true");
    assert_eq!(statuses(&run.cycle().await), ["evicted"; 24].join(" "));
    let writes = run.cluster.writes.borrow();
    let rounds = writes.iter().filter(|(_, write)| write.starts_with("emptied")).map(|(time, _)| time).dedup();
    assert_eq!(rounds.count(), 1, "{writes:?}");
}

/// 110 nodes of 4 to 16 cores, two fifths full of workloads of up to six replicas with up to 2 cores.
fn half_empty(seed: u64) -> (World, Vec<(String, usize)>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let node = |index: usize| (format!("{}{index:03}", ["a", "b", "c"][index % 3]), [4, 8, 8, 16][random.usize(..4)]);
    let nodes = (0..110).map(node).collect_vec();
    let mut world = World::new(&nodes.iter().map(|(name, _)| name).join(" "));
    for (name, cores) in &nodes {
        world = world.patch(name, &format!("status: {{allocatable: {{cpu: '{cores}', memory: {}Gi}}}}", cores * 4));
    }
    let mut left = nodes.iter().map(|(_, cores)| cores * 400).collect_vec();
    for app in (0..150).map(|index| format!("app{index}")) {
        let cpu = [250, 500, 1000, 2000][random.usize(..4)];
        let roomy = left.iter().positions(|&left| left >= cpu).collect_vec();
        let replicas = random.usize(1..=6);
        let hosts = random.choose_multiple(roomy, replicas);
        hosts.iter().for_each(|&host| left[host] -= cpu);
        if !hosts.is_empty() {
            let hosts = hosts.iter().map(|&host| &nodes[host].0).join(" ");
            world = world.app(&app, &hosts, "").cpu(&format!("{app}-*"), &format!("{cpu}m"));
        }
    }
    (world, nodes)
}

#[tokio::test(start_paused = true)]
#[ignore = "slow"]
async fn where_the_scheduler_samples_one_cycle_keeps_the_plans_promise_with_few_patches() {
    let (world, nodes) = half_empty(1);
    let mut run = consolidating(&world, "steering: true\nsurge: WhenNeeded\nevictionsPerSecond: 20");
    run.deadline = 2 * DEADLINE;
    let plan = run.plan();
    let attempts = run.carry_out(&plan).await;
    run.wait(10).await;

    assert_eq!(attempts.iter().find(|attempt| attempt.result == Status::Deferred).map(|left| &left.detail), None);
    let objects = run.cluster.objects().unwrap();
    let is_in_use = |name: &str| objects.pods().any(|pod| pod.node.as_deref() == Some(name));
    let millicores: usize = nodes.iter().filter(|(name, _)| is_in_use(name)).map(|(_, cores)| cores * 1000).sum();
    assert!(millicores as f64 <= plan.consolidations[0].remaining.millicores as f64 * 1.03);
    let patches = run.cluster.writes.borrow().iter().filter(|(_, write)| !write.starts_with("evict")).count();
    assert!(patches <= 3 * plan.moves().count(), "{patches} for {} moves", plan.moves().count());
}
