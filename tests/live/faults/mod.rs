//! A cluster that misbehaves. Whatever the fault, nothing is evicted that should not be, nothing hangs, and the next
//! cycle recovers.

mod evictions;
mod process;
mod reading;

use crate::harness::{Call, Cluster, Fault, Node, Proxy, Rebalancer, Role, Running, Workload};
use crate::policy::TAINTS;

/// Three replicas have to leave the node `old`, as soon as that is tainted.
struct Scene {
    proxy: Proxy,
    cluster: Cluster,
}

impl Scene {
    fn calm() -> Self {
        Self::with(Workload::deployment("web", &["old"; 3]))
    }

    fn with(workload: Workload) -> Self {
        let cluster = Cluster::new([Node::new("old"), Node::new("new")], [workload]);
        Self { proxy: Proxy::start(&cluster.user(Role::complete().electing())), cluster }
    }

    fn draining() -> Self {
        let scene = Self::calm();
        scene.cluster.taint("old");
        scene
    }

    fn once(&self) -> Rebalancer {
        Rebalancer::once(TAINTS).user(&self.proxy.user)
    }

    /// Returns once a cycle has succeeded.
    fn looping(&self) -> Running {
        let mut daemon = Rebalancer::looping(TAINTS).user(&self.proxy.user).spawn();
        daemon.await_cycles(1);
        daemon
    }

    fn evicted(&self) -> usize {
        self.cluster.kubelets.terminated().len()
    }

    #[track_caller]
    fn assert_next_run_recovers(&self) {
        self.proxy.heal();
        self.cluster.settle();
        self.once().run().exits(0);
        self.assert_drained();
    }

    #[track_caller]
    fn assert_loop_recovers(&self, mut daemon: Running) {
        daemon.until("the node is drained", || self.evicted() >= 3);
        self.assert_drained();
        daemon.get("/readyz");
        daemon.sigterm().wait().exits(0);
    }

    /// Each replica went once, and one at a time.
    #[track_caller]
    fn assert_drained(&self) {
        assert_eq!(self.cluster.placement("web"), ["new"; 3]);
        assert_eq!((self.evicted(), self.cluster.kubelets.fewest_ready("web")), (3, 2));
    }
}

/// A rule that strikes the first such request, and no other.
fn once(strikes: fn(&Call) -> bool, fault: Fault) -> impl FnMut(&Call) -> Option<Fault> {
    let mut fault = Some(fault);
    move |call| fault.take_if(|_| strikes(call))
}
