//! One cycle's evictions: rounds of recheck and request, until nothing is left to wait for.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use super::{Attempt, Cluster, Evictor, Fate, Listener, Reply};
use crate::cluster::election::Leadership;
use crate::model::{Time, duration};
use crate::plan::{self, Config, Eviction, Hold};

/// The shortest time between rounds.
const TICK: Duration = Duration::from_millis(50);
/// A round runs at least this often even if nothing changes, because some waits just run out.
const IDLE_ROUND: Duration = Duration::from_secs(1);
const BUDGET_RETRY: Duration = Duration::from_secs(1);
/// How long the watch gets to show what became of a request without a clear answer.
const LOST_REPLY_WAIT: Duration = Duration::from_secs(3);
/// How long requests that are under way may take once the process is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(4);

/// When a cycle stops starting evictions.
pub(crate) struct Bounds {
    pub began: Instant,
    pub deadline: Duration,
    pub stop: CancellationToken,
    pub leadership: Leadership,
}

impl Bounds {
    /// Why the cycle has to end before its deadline.
    fn interruption(&self) -> Option<&'static str> {
        if self.stop.is_cancelled() {
            return Some("the process was told to stop");
        }
        (!self.leadership.is_held()).then_some("this process is not the leader any more")
    }
}

struct Waiting {
    eviction: Eviction,
    not_before: Instant,
    /// What it was last waiting for, if that was not the rate.
    blocked: Option<Attempt>,
}

pub(super) struct Cycle<'a, C> {
    evictor: &'a mut Evictor,
    cluster: &'a C,
    config: &'a Config,
    listener: Listener<'a>,
    planned_at: Time,
    ledger: Ledger,
    waiting: Vec<Waiting>,
    under_way: Vec<Eviction>,
    attempts: Vec<Attempt>,
    /// The server asked for a pause until then.
    throttled_until: Instant,
    /// The revision and time of a round that left nothing to do but wait.
    idle: Option<(u64, Instant)>,
    /// Once set it stays, even if the lead comes back: another process may have acted in between.
    interruption: Option<&'static str>,
}

impl<'a, C: Cluster> Cycle<'a, C> {
    pub(super) fn new(
        evictor: &'a mut Evictor,
        cluster: &'a C,
        config: &'a Config,
        planned: &[Eviction],
        listener: Listener<'a>,
    ) -> Self {
        let now = Instant::now();
        let waiting =
            planned.iter().map(|eviction| Waiting { eviction: eviction.clone(), not_before: now, blocked: None });
        Self {
            evictor,
            cluster,
            config,
            listener,
            planned_at: cluster.now(),
            ledger: Ledger::default(),
            waiting: waiting.collect(),
            under_way: Vec::new(),
            attempts: Vec::new(),
            throttled_until: now,
            idle: None,
            interruption: None,
        }
    }

    pub(super) async fn run(mut self, bounds: &Bounds) -> Vec<Attempt> {
        let mut requests = FuturesUnordered::new();
        let mut next_round = Instant::now();
        let deadline = bounds.began + bounds.deadline;
        while !requests.is_empty()
            || (!self.waiting.is_empty() && Instant::now() < deadline && !self.is_interrupted(bounds))
        {
            tokio::select! {
                biased;
                () = bounds.stop.cancelled() => break,
                Some((eviction, reply)) = requests.next() => self.settle(eviction, reply),
                () = sleep_until(next_round) => {
                    let began = Instant::now();
                    if began < deadline {
                        let (due, grace) = (self.round(bounds), self.config.grace_period_seconds);
                        requests.extend(due.into_iter().map(|eviction| request(self.cluster, eviction, grace)));
                    }
                    // On a large cluster, leave the watches as much time as the round took.
                    next_round = Instant::now() + TICK.max(began.elapsed());
                }
            }
        }
        let last_replies = async {
            while let Some((eviction, reply)) = requests.next().await {
                self.settle(eviction, reply);
            }
        };
        if timeout(STOP_GRACE, last_replies).await.is_err() {
            for eviction in std::mem::take(&mut self.under_way) {
                self.end(&eviction, Attempt::not_evicted(&eviction, Fate::Failed, "no answer came before the stop"));
            }
        }
        self.defer_the_rest(bounds);
        self.attempts
    }

    fn is_interrupted(&mut self, bounds: &Bounds) -> bool {
        self.interruption = self.interruption.or_else(|| bounds.interruption());
        self.interruption.is_some()
    }

    /// Returns the evictions to request now, and ends those that there is no point in waiting for.
    fn round(&mut self, bounds: &Bounds) -> Vec<Eviction> {
        let (now, tokens) = (Instant::now(), self.evictor.bucket.available().min(self.cluster.spare_requests()));
        if tokens == 0 || now < self.throttled_until || self.waiting.iter().all(|waiting| waiting.not_before > now) {
            return Vec::new();
        }
        let Some(objects) = self.evictor.objects(self.cluster) else {
            for Waiting { eviction, blocked, .. } in &mut self.waiting {
                *blocked =
                    Some(Attempt::not_evicted(eviction, Fate::Deferred, "the view of the cluster is out of date"));
            }
            return Vec::new();
        };
        if self.idle.is_some_and(|(revision, since)| revision == objects.revision && now < since + IDLE_ROUND) {
            return Vec::new();
        }
        let revision = objects.revision;
        let snapshot = self.ledger.snapshot(objects, self.cluster.now());
        let (due, later): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.waiting).into_iter().partition(|waiting| waiting.not_before <= now);
        let recheck =
            plan::recheck(&snapshot, self.config, due.iter().map(|waiting| &waiting.eviction), self.planned_at, tokens);
        self.waiting = later;
        // Here, because a recheck can take long.
        if self.is_interrupted(bounds) {
            self.waiting.extend(due);
            return Vec::new();
        }
        for eviction in &recheck.evictions {
            self.evictor.bucket.take();
            self.ledger.enter(eviction, &snapshot);
            self.under_way.push(eviction.clone());
        }
        let mut in_need_of_room = Vec::new();
        for waiting in due {
            let victim = &waiting.eviction.victim;
            if recheck.evictions.iter().any(|eviction| eviction.victim.uid == victim.uid) {
                continue;
            }
            match recheck.holds.get(&victim.uid) {
                _ if !snapshot.objects.has_running(victim) => self.settle_gone(&waiting.eviction),
                None if recheck.is_cut_short => self.waiting.push(Waiting { blocked: None, ..waiting }),
                Some(hold) if hold.depends_on_layout() => in_need_of_room.push((waiting, hold)),
                hold => self.wait_or_end(waiting, hold, false),
            }
        }
        // The moves that still wait may be the ones that make way for these.
        let will_shift = self.ledger.is_shifting() || !self.waiting.is_empty();
        in_need_of_room.into_iter().for_each(|(waiting, hold)| self.wait_or_end(waiting, Some(hold), will_shift));
        self.idle = recheck.evictions.is_empty().then_some((revision, now));
        recheck.evictions
    }

    /// Waits only for this cycle's own evictions. Nothing else is known to clear up in time.
    fn wait_or_end(&mut self, waiting: Waiting, hold: Option<&Hold>, will_shift: bool) {
        let (ledger, eviction) = (&self.ledger, &waiting.eviction);
        let (may_clear, attempt) = match hold {
            None => (
                ledger.predicts(eviction),
                Attempt::not_evicted(eviction, Fate::Skipped, "the move is not needed any more"),
            ),
            Some(hold @ (Hold::Pace { .. } | Hold::LastReadyReplica)) => {
                (ledger.disrupts(eviction), Attempt::held(eviction, Fate::Deferred, hold))
            }
            Some(hold @ (Hold::Budget(_) | Hold::BudgetSpent(_))) => {
                (ledger.charges(eviction), Attempt::held(eviction, Fate::Deferred, hold))
            }
            Some(hold) => (will_shift, Attempt::held(eviction, Fate::Skipped, hold)),
        };
        if may_clear {
            self.waiting.push(Waiting { blocked: Some(attempt), ..waiting });
        } else {
            self.end(&waiting.eviction, attempt);
        }
    }

    fn settle(&mut self, eviction: Eviction, reply: Reply) {
        self.under_way.retain(|other| other.victim.uid != eviction.victim.uid);
        self.idle = None;
        match reply {
            // Whoever removed it, its workload is now a replica short.
            Reply::Accepted | Reply::Gone => self.evictor.unseen.push(eviction.clone()),
            // It stays in the ledger, which keeps room for it at its destination.
            Reply::Migrating => self.evictor.migrations.start(&eviction.victim),
            _ => self.ledger.withdraw(&eviction.victim),
        }
        let unevicted = |fate: Fate, detail: &str| Attempt::not_evicted(&eviction, fate, detail);
        let (attempt, retry_after) = match reply {
            Reply::Gone => return self.settle_gone(&eviction),
            Reply::Accepted => (Attempt::evicted(&eviction), None),
            Reply::Migrating => (Attempt { result: Fate::Background, ..Attempt::evicted(&eviction) }, None),
            Reply::Denied(detail) => (unevicted(Fate::Denied, &detail), None),
            Reply::Forbidden(detail) => (unevicted(Fate::Forbidden, &detail), None),
            Reply::Lost(detail) => (unevicted(Fate::Failed, &detail), None),
            Reply::Budget { detail, retry_after } => {
                let retry_after = retry_after.or(self.ledger.charges(&eviction).then_some(BUDGET_RETRY));
                (unevicted(Fate::Deferred, &format!("its disruption budget refused: {detail}")), retry_after)
            }
            Reply::Throttled(pause) => {
                self.throttled_until = self.throttled_until.max(Instant::now() + pause);
                (unevicted(Fate::Deferred, "the API server is throttling requests"), Some(pause))
            }
        };
        match retry_after {
            Some(pause) => {
                self.waiting.push(Waiting { eviction, not_before: Instant::now() + pause, blocked: Some(attempt) })
            }
            None => self.end(&eviction, attempt),
        }
    }

    fn settle_gone(&mut self, eviction: &Eviction) {
        self.end(eviction, Attempt::not_evicted(eviction, Fate::Skipped, "the pod is already gone or going"));
    }

    fn defer_the_rest(&mut self, bounds: &Bounds) {
        for Waiting { eviction, blocked, .. } in std::mem::take(&mut self.waiting) {
            let (detail, setting) = match blocked {
                Some(attempt) => (attempt.detail.unwrap_or_default(), attempt.setting),
                None if self.cluster.spare_requests() == 0 => {
                    ("it was waiting its turn".to_owned(), Some("--client-connection-qps".to_owned()))
                }
                None => ("it was waiting its turn".to_owned(), Some("evictionsPerSecond".to_owned())),
            };
            let attempt = if let Some(cause) = self.interruption.or_else(|| bounds.interruption()) {
                Attempt::not_evicted(&eviction, Fate::Deferred, cause)
            } else {
                let detail = format!("the cycle's deadline of {} passed; {detail}", duration::display(bounds.deadline));
                let setting =
                    setting.map_or("--cycle-deadline".to_owned(), |other| format!("--cycle-deadline, or {other}"));
                Attempt { setting: Some(setting), ..Attempt::not_evicted(&eviction, Fate::Deferred, detail) }
            };
            self.end(&eviction, attempt);
        }
    }

    fn end(&mut self, eviction: &Eviction, attempt: Attempt) {
        (self.listener)(eviction, &attempt);
        self.attempts.push(attempt);
    }
}

/// A request without a clear answer is never repeated. The watch tells whether it took effect.
async fn request(cluster: &impl Cluster, eviction: Eviction, grace_seconds: Option<u32>) -> (Eviction, Reply) {
    let reply = cluster.evict(&eviction, grace_seconds).await;
    if matches!(reply, Reply::Lost(_)) {
        sleep(LOST_REPLY_WAIT).await;
        if cluster.objects().is_some_and(|objects| !objects.has_running(&eviction.victim)) {
            return (eviction, Reply::Accepted);
        }
    }
    (eviction, reply)
}
