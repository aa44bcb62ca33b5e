//! The API server's own record of what the binary asked for.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

/// Only the users that tests make are service accounts. Each request is logged before it is served, so the log is
/// complete by the time its sender has a reply.
pub const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete, Panic]
rules:
  - level: Metadata
    userGroups: [system:serviceaccounts]
";

#[derive(Debug, PartialEq)]
pub struct Request {
    pub verb: String,
    /// As RBAC spells it, such as `pods/eviction`.
    pub resource: String,
}

pub fn writes(log: &Path) -> Vec<Request> {
    let log = fs::read_to_string(log).unwrap();
    // The server may be in the middle of the last line.
    let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(parse).filter(|request| !matches!(request.verb.as_str(), "get" | "list" | "watch")).collect()
}

fn parse(line: &str) -> Request {
    let event: Value = serde_json::from_str(line).unwrap();
    let resource = ["resource", "subresource"].iter().filter_map(|key| event["objectRef"][key].as_str()).join("/");
    Request { verb: event["verb"].as_str().unwrap().to_owned(), resource }
}
