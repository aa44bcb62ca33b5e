//! Fills a real control plane, and times dry runs against the floor. See docs/performance.md.

#[allow(dead_code, reason = "only the manifests are needed")]
#[path = "../planning/clusters.rs"]
mod clusters;
mod fill;
mod guard;
#[allow(dead_code, unused_imports, reason = "only the control plane is needed")]
#[path = "../../tests/live/harness/mod.rs"]
mod harness;
mod measure;
mod reaction;

use std::net::TcpListener;
use std::path::PathBuf;

use clap::Parser;
use clusters::Shape;
use harness::{ControlPlane, NAMESPACE};
use itertools::Itertools;
use measure::Usage;
use serde_json::json;
use strum::VariantArray;

/// Fills a real control plane, and times dry runs against the download of its pods.
#[derive(Parser)]
struct Args {
    /// Programs that take upstream descheduler's flags
    #[arg(default_value = env!("CARGO_BIN_EXE_rebalancer"))]
    programs: Vec<PathBuf>,
    /// Each has 30 pods, on average
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(10..))]
    nodes: u16,
    /// One of the planning benchmark's
    #[arg(long, default_value = "Typical", value_parser = shape)]
    shape: Shape,
    /// Repeatable; each is timed with each program
    #[arg(long, value_name = "FILE", default_value = "benches/scale/usual.yaml")]
    policy: Vec<PathBuf>,
    /// Also time the command `snapshot`
    #[arg(long)]
    snapshot: bool,
    /// Last, time the eviction guard of this build, with the first policy
    #[arg(long)]
    guard: bool,
    /// The figures are medians of this many
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Afterwards, time how soon this build's loop reacts to a cordon. That evicts pods
    #[arg(long)]
    reaction: bool,
    /// Keep the cluster up until Enter is pressed
    #[arg(long)]
    wait: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn shape(name: &str) -> Result<Shape, String> {
    let found = Shape::VARIANTS.iter().copied().find(|shape| format!("{shape:?}") == name);
    found.ok_or_else(|| format!("the shapes are {:?}", Shape::VARIANTS))
}

fn main() {
    let args = Args::parse();
    for path in args.programs.iter().chain(&args.policy) {
        assert!(path.is_file(), "there is no file {}", path.display());
    }
    guard::use_x25519();
    let plane = ControlPlane::without_controllers();
    let mut manifests = clusters::manifests(args.nodes.into(), args.shape);
    if args.guard {
        manifests.extend(guard::manifests(args.nodes.into()));
    }
    let pods = fill::fill(&plane, manifests);
    // The harness keeps its service accounts there.
    plane.api.post("/api/v1/namespaces", &json!({"metadata": {"name": NAMESPACE}}));
    let user = plane.user_with_token("admin");
    let kubeconfig = format!("--kubeconfig={}", user.kubeconfig().display());
    println!("{} nodes and {pods} pods, at {kubeconfig}", args.nodes);

    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let dry_runs = args.policy.iter().map(|policy| {
        let flags = [format!("--policy-config-file={}", policy.display()), format!("--secure-port={port}")];
        let flags = flags.into_iter().chain(["--dry-run", "--bind-address=127.0.0.1", &kubeconfig].map(String::from));
        (policy.display().to_string(), flags.collect_vec())
    });
    let snapshot = args.snapshot.then(|| ("snapshot".to_owned(), vec!["snapshot".to_owned(), kubeconfig.clone()]));
    let cases = dry_runs.chain(snapshot).cartesian_product(&args.programs).collect_vec();

    // They take turns, so that a slow spell of the server costs all alike.
    let mut floors = Vec::new();
    let mut usages = vec![Vec::new(); cases.len()];
    for _ in 0..args.runs {
        floors.push(measure::floor(&plane.api));
        for (((_, flags), program), runs) in cases.iter().zip(&mut usages) {
            runs.push(measure::run(program, flags));
        }
    }
    let floor = median(floors.iter().map(|run| run.seconds));
    println!("The floor is {floor:.2} s, for {} MiB of protobuf.\n", floors[0].bytes >> 20);
    println!("{:>8} {:>8} {:>8} {:>9}  PROGRAM", "WALL", "× FLOOR", "CPU", "PEAK");
    for (((name, _), program), runs) in cases.iter().zip(&usages) {
        let of = |figure: fn(&Usage) -> f64| median(runs.iter().map(figure));
        let wall = of(|run| run.wall_seconds);
        let cpu = of(|run| run.cpu_seconds);
        let peak = of(|run| run.peak_mib);
        println!("{wall:>6.2} s {:>8.2} {cpu:>6.2} s {peak:>5.0} MiB  {}, {name}", wall / floor, program.display());
    }
    if args.reaction {
        reaction::measure(&plane);
    }
    if args.guard {
        guard::measure(&plane, &std::fs::read_to_string(&args.policy[0]).unwrap());
    }
    if args.wait {
        println!("\nPress Enter to end the cluster.");
        std::io::stdin().read_line(&mut String::new()).unwrap();
    }
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let sorted = figures.sorted_by(f64::total_cmp).collect_vec();
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
