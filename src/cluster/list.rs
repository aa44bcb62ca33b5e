//! Lists: each one complete and from one instant, or an error.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use http::StatusCode;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;
use strum::VariantArray;

use super::{Client, Error, file, now, path_segment, wire};
use crate::policy::UsagePlan;
use crate::snapshot::{Kind, Listing, Objects, Snapshot};

const PAGE_SIZE: u32 = 500;
/// For a throttled or briefly failing page, and for a list whose continue token expires.
const ATTEMPTS: u32 = 4;
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow, deserialize_with = "wire::null_as_default")]
    items: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

pub(super) fn path(kind: Kind) -> String {
    match kind.group() {
        "" => format!("/api/v1/{}", kind.resource()),
        group => format!("/apis/{group}/v1/{}", kind.resource()),
    }
}

/// The RBAC rules that let these kinds be read.
pub(super) fn rules(kinds: impl IntoIterator<Item = Kind>) -> String {
    let groups = kinds.into_iter().sorted_by_key(|kind| kind.group()).chunk_by(|kind| kind.group());
    let rules = groups.into_iter().map(|(group, kinds)| {
        format!(
            r#"{{apiGroups: ["{group}"], resources: [{}], verbs: [list, watch]}}"#,
            kinds.map(Kind::resource).join(", ")
        )
    });
    rules.collect_vec().join(", ")
}

/// Converts each item as its page arrives. Returns them with the version to watch from.
async fn list<T, C: Default + Extend<T>>(
    client: &Client,
    kind: Kind,
    convert: fn(Kind, &str) -> T,
) -> Result<(C, String), Error> {
    let action = format!("list {}", kind.resource());
    let (mut items, mut token, mut failures, mut restarts) = (C::default(), String::new(), 0, 0);
    loop {
        let response =
            client.get(&format!("{}?limit={PAGE_SIZE}&continue={}", path(kind), path_segment(&token))).await?;
        match response.status {
            StatusCode::OK => {
                let page: Page<'_> =
                    serde_json::from_slice(&response.body).map_err(|error| client.undecodable(&action, &error))?;
                items.extend(page.items.iter().map(|item| convert(kind, item.get())));
                if page.metadata.r#continue.is_empty() {
                    return Ok((items, page.metadata.resource_version));
                }
                if page.metadata.r#continue == token {
                    return Err(client.undecodable(&action, &"it gave the same page again"));
                }
                (token, failures) = (page.metadata.r#continue, 0);
            }
            // The token that comes with this reply would resume at a later instant.
            StatusCode::GONE if restarts + 1 < ATTEMPTS => {
                (items, token, restarts) = (C::default(), String::new(), restarts + 1)
            }
            status
                if (status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()) && failures + 1 < ATTEMPTS =>
            {
                failures += 1;
                tokio::time::sleep(response.retry_after.unwrap_or(Duration::from_secs(1)).min(LONGEST_RETRY_PAUSE))
                    .await;
            }
            _ => return Err(client.refusal(&response, &action, rules([kind]))),
        }
    }
}

pub(super) async fn listing(client: &Client, kind: Kind) -> Result<(Listing, String), Error> {
    list(client, kind, wire::decode).await
}

/// Reads all kinds at once. One that the plan can do without may be forbidden or not served; it is
/// then left out, with one warning for them all.
pub(super) async fn each_kind<T, F>(read: impl Fn(Kind) -> F) -> Result<Vec<(Kind, T)>, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let attempts = Kind::VARIANTS.iter().map(|&kind| {
        let reading = read(kind);
        async move {
            match reading.await {
                Err(Error::Forbidden { .. } | Error::Status { status: StatusCode::NOT_FOUND, .. })
                    if !kind.is_essential() =>
                {
                    Ok(None)
                }
                result => result.map(|value| Some((kind, value))),
            }
        }
    });
    let read: Vec<(Kind, T)> = try_join_all(attempts).await?.into_iter().flatten().collect();
    let found: BTreeSet<Kind> = read.iter().map(|&(kind, _)| kind).collect();
    if found.len() < Kind::VARIANTS.len() {
        let missing = rules(Kind::VARIANTS.iter().copied().filter(|kind| !found.contains(kind)));
        tracing::warn!("some kinds cannot be read, so plans are less exact; add the rules {missing}");
    }
    Ok(read)
}

pub(crate) async fn read(client: &Client, usage: &UsagePlan) -> Result<Snapshot, Error> {
    let mut objects = Objects::default();
    for (kind, (listing, _)) in each_kind(|kind| listing(client, kind)).await? {
        objects.replace(kind, listing);
    }
    objects.measure(super::usage::read(client, usage).await, now());
    Ok(Snapshot::new(objects, now()))
}

/// The cluster as a snapshot file will hold it. Nothing is written until every list is complete.
pub(crate) async fn save(client: &Client, usage: &UsagePlan) -> Result<file::Saved, Error> {
    let slim = |kind: Kind, json: &str| wire::slim(kind, json).to_string();
    let lists = each_kind(|kind| list::<String, Vec<String>>(client, kind, slim)).await?;
    Ok(file::Saved {
        usage: super::usage::read(client, usage).await,
        taken_at: jiff::Timestamp::now(),
        lists: lists.into_iter().map(|(kind, (items, _))| (kind, items)).collect(),
    })
}
