//! A copy of the cluster that watches keep current, and that knows when it is not.

use std::collections::BTreeSet;
use std::time::Duration;

use backon::Retryable;
use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use super::list::{Recency, Target};
use super::{Client, Error, list, page};
use crate::cluster::model::AnnotationKeys;
use crate::cluster::snapshot::{Kind, Listing, Objects, Readings};
use crate::cluster::text::printable;
use crate::cluster::wire;
use crate::cluster::wire::limits::MAX_OBJECT_BYTES;

/// The server is asked to end each watch after this long, so that a dead connection shows.
const WATCH_TIME: Duration = Duration::from_secs(15);
/// How long it may then be silent, or take to begin the next.
const WATCH_OVERTIME: Duration = Duration::from_secs(8);
/// A loop outlives upgrades of the cluster.
const VERSION_LIFE: Duration = Duration::from_secs(10 * 60);
/// The length of the watch after an interruption. Its end is the sign that what was missed has come.
const CATCH_UP_TIME: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Default)]
struct State {
    objects: Objects,
    /// Kinds whose watch has failed, until they have caught up.
    stale: BTreeSet<Kind>,
    /// A kind is also stale until it has been listed with these.
    annotations: AnnotationKeys,
}

pub(crate) struct Cache {
    state: watch::Sender<State>,
    _followers: JoinSet<()>,
}

impl Cache {
    /// Returns once every kind is listed and watched. From then on it outlives any outage.
    pub(crate) async fn start(client: &Client) -> Result<Self, Error> {
        let state = watch::Sender::new(State { annotations: (*client.annotations).clone(), ..State::default() });
        let start = |kind: Kind| {
            let mut follower = Follower { client: client.clone(), kind, state: state.clone(), version: String::new() };
            async move { follower.relist().await.map(|events| (follower, events)) }
        };
        let started = list::each_kind(client, Kind::planned(), start).await?;
        let mut followers: JoinSet<()> =
            started.into_iter().map(|(_, (follower, events))| follower.run(events)).collect();
        read_version(client, &state).await;
        let client = client.clone();
        let shared = state.clone();
        followers.spawn(async move {
            loop {
                sleep(VERSION_LIFE).await;
                read_version(&client, &shared).await;
            }
        });
        Ok(Self { state, _followers: followers })
    }

    /// `None` while any kind is out of date.
    pub(crate) fn objects(&self) -> Option<Objects> {
        let state = self.state.borrow();
        state.stale.is_empty().then(|| state.objects.clone())
    }

    /// From now on these annotations are kept. If they are others, it waits for a while until all is listed again.
    pub(crate) async fn keep(&self, annotations: AnnotationKeys) {
        if self.state.borrow().annotations == annotations {
            return;
        }
        self.state.send_modify(|state| {
            state.annotations = annotations;
            state.stale.extend([Kind::Pod, Kind::Node]);
        });
        let _ = timeout(4 * WATCH_TIME, self.state.subscribe().wait_for(|state| state.stale.is_empty())).await;
    }

    /// Replaces the usage that goes with the objects.
    pub(crate) fn measure(&self, readings: Readings) {
        self.state.send_modify(|state| state.objects.measure(readings, crate::source::clock::now()));
    }

    pub(crate) fn reader(&self) -> CacheReader {
        CacheReader(self.state.subscribe())
    }
}

/// For another thread, which only looks.
pub(crate) struct CacheReader(watch::Receiver<State>);

impl CacheReader {
    pub(crate) fn is_current(&self) -> bool {
        self.0.borrow().stale.is_empty()
    }

    /// `None` while any kind is out of date. The watches wait until `look` returns.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&Objects) -> T) -> Option<T> {
        let state = self.0.borrow();
        state.stale.is_empty().then(|| look(&state.objects))
    }
}

async fn read_version(client: &Client, state: &watch::Sender<State>) {
    let version = super::version::server_version(client).await;
    state.send_modify(|state| state.objects.set_server_version(version));
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// What is needed of any event's object, a `Status` included.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    metadata: page::Metadata,
    message: String,
}

/// Why a watch did not end in good order.
enum Break {
    /// It can go on from the last version that was seen.
    Interrupted(Error),
    /// The kind has to be listed again.
    Lost(Error),
}

struct Follower {
    client: Client,
    kind: Kind,
    state: watch::Sender<State>,
    version: String,
}

impl Follower {
    async fn run(mut self, events: Body) {
        let mut next = Ok(events);
        let mut pause = SHORTEST_PAUSE;
        loop {
            let began = Instant::now();
            let ended = match next {
                Ok(events) => self.follow(events).await,
                Err(broken) => Err(broken),
            };
            if began.elapsed() > LONGEST_PAUSE {
                pause = SHORTEST_PAUSE;
            }
            next = match ended {
                Ok(()) if self.is_to_be_listed_again() => self.relist().await.map_err(Break::Lost),
                Ok(()) => {
                    self.state.send_modify(|state| self.catch_up(state));
                    // A server that ends each watch at once is not asked again at once.
                    sleep_until(began + SHORTEST_PAUSE).await;
                    self.resume(WATCH_TIME).await
                }
                Err(broken) => {
                    let (Break::Interrupted(error) | Break::Lost(error)) = &broken;
                    self.fall_behind(error);
                    sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                    match broken {
                        Break::Interrupted(_) => self.resume(CATCH_UP_TIME).await,
                        Break::Lost(_) => self.relist().await.map_err(Break::Lost),
                    }
                }
            };
        }
    }

    async fn resume(&self, time: Duration) -> Result<Body, Break> {
        let opened = timeout(WATCH_OVERTIME, self.watch(time)).await.map_err(|_| self.stalled())?;
        opened.map_err(|error| if error.is_passing() { Break::Interrupted(error) } else { Break::Lost(error) })
    }

    /// Whether the objects were listed with other annotations than are wanted now.
    fn is_to_be_listed_again(&self) -> bool {
        let state = self.state.borrow();
        state.stale.contains(&self.kind) && state.annotations != *self.client.annotations
    }

    fn catch_up(&self, state: &mut State) {
        if state.annotations == *self.client.annotations && state.stale.remove(&self.kind) && state.stale.is_empty() {
            tracing::info!("the cluster has been read again");
        }
    }

    fn fall_behind(&self, error: &Error) {
        self.state.send_modify(|state| {
            if state.stale.is_empty() {
                tracing::warn!("{}; nothing is evicted until the cluster has been read again", printable(error));
            }
            state.stale.insert(self.kind);
        });
    }

    async fn relist(&mut self) -> Result<Body, Error> {
        let items: list::Decoded;
        self.client = self.client.keeping(self.state.borrow().annotations.clone());
        // Another server's cache could be older than what has been seen.
        let recency = if self.version.is_empty() { Recency::Cached } else { Recency::Latest };
        (items, self.version) = list::list(&self.client, Target::all(self.kind), recency).await?;
        let events = (|| self.watch(WATCH_TIME)).retry(list::RETRIES).when(Error::is_passing).await?;
        self.state.send_modify(|state| {
            state.objects.replace(self.kind, items.into_listing());
            self.catch_up(state);
        });
        Ok(events)
    }

    fn action(&self) -> String {
        format!("watch {}", self.kind.resource())
    }

    fn stalled(&self) -> Break {
        let cause = std::io::Error::other(format!("the watch of {} has stalled", self.kind.resource()));
        Break::Lost(self.client.transport(&cause))
    }

    async fn watch(&self, time: Duration) -> Result<Body, Error> {
        let path = Target::all(self.kind).path(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &self.version),
            ("timeoutSeconds", &time.as_secs().to_string()),
        ]);
        self.client.open(&path, &self.action(), list::rules([self.kind])).await
    }

    /// Applies events until the server ends the watch.
    async fn follow(&mut self, events: Body) -> Result<(), Break> {
        let bytes = StreamReader::new(events.into_data_stream().map_err(std::io::Error::other));
        let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_OBJECT_BYTES));
        let end = Instant::now() + WATCH_TIME;
        let limit = || end.max(Instant::now()) + WATCH_OVERTIME;
        while let Some(line) = timeout_at(limit(), lines.next()).await.map_err(|_| self.stalled())? {
            let line = line.map_err(|error| match &error {
                LinesCodecError::Io(cause) if cause.kind() != std::io::ErrorKind::InvalidData => {
                    Break::Interrupted(self.client.transport(&error))
                }
                _ => Break::Lost(self.client.transport(&error)),
            })?;
            self.apply(&line).map_err(|cause| Break::Lost(self.client.undecodable(&self.action(), &cause)))?;
        }
        Ok(())
    }

    fn apply(&mut self, line: &str) -> Result<(), String> {
        let event: Event<'_> = serde_json::from_str(line).map_err(|error| error.to_string())?;
        let header: Header = serde_json::from_str(event.object.get()).map_err(|error| error.to_string())?;
        match event.r#type {
            "BOOKMARK" => {}
            change @ ("ADDED" | "MODIFIED" | "DELETED") => {
                let (key, object) =
                    wire::decode_keeping(self.kind, event.object.get().into(), &self.client.annotations);
                match change {
                    "DELETED" => self.change(|listing| drop(listing.remove(&key))),
                    // Most updates, such as a node's heartbeat, are to fields that are not read.
                    _ if self.state.borrow().objects.get(self.kind, &key) == Some(&object) => {}
                    _ => self.change(|listing| drop(listing.insert(key, object))),
                }
            }
            _ => return Err(header.message),
        }
        self.version = header.metadata.resource_version;
        Ok(())
    }

    /// A listing that a plan still uses is copied first, outside the lock, for which the eviction guard would wait.
    /// Nobody else changes this kind meanwhile.
    fn change(&self, edit: impl FnOnce(&mut Listing)) {
        let in_use = self.state.borrow().objects.listing_if_shared(self.kind);
        let copy = in_use.as_deref().cloned();
        self.state.send_modify(|state| {
            if let Some(copy) = copy {
                state.objects.replace(self.kind, copy);
            }
            edit(state.objects.listing_mut(self.kind));
        });
    }
}
