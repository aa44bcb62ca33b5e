//! Finds the policy in the file where someone keeps it: bare, in Helm values, in a ConfigMap, or in
//! any nesting of those.

use super::KIND;
use crate::document::{self, Finding, Node, Position, Value};

/// How often YAML may be wrapped in a string of other YAML.
const MAX_EMBEDDING: usize = 3;

pub(super) struct Embedded {
    pub policy: Node,
    /// The chart supplies `kind` and `apiVersion`, so values may leave them out.
    pub is_helm_values: bool,
    pub helm_version: Option<Node>,
}

impl Embedded {
    fn bare(policy: Node) -> Self {
        Self { policy, is_helm_values: false, helm_version: None }
    }
}

pub(super) fn unwrap(documents: Vec<Node>) -> Result<Embedded, Finding> {
    let mut found = Vec::new();
    documents.iter().try_for_each(|document| search(document, 0, &mut found))?;
    if let [first, second, ..] = &found[..] {
        let cause = format!("there are two policies, on lines {} and {}", first.policy.at.line, second.policy.at.line);
        return Err(Finding::error(second.policy.at, cause, "keep one policy in a file"));
    }
    let start = format!("a policy begins with `apiVersion: {}` and `kind: {KIND}`", super::CURRENT);
    match (found.pop(), &documents[..]) {
        (Some(embedded), _) => Ok(embedded),
        (None, []) => Err(Finding::error(Position::START, "the file is empty", start)),
        // Reading it as a policy gives the most exact account of what it lacks.
        (None, [only]) if !only.entries().is_empty() => Ok(Embedded::bare(only.clone())),
        (None, [first, ..]) => Err(Finding::error(first.at, "the file holds no policy", start)),
    }
}

fn search(node: &Node, embedding: usize, found: &mut Vec<Embedded>) -> Result<(), Finding> {
    let text_of = |key: &str| node.get(key).and_then(Node::text).unwrap_or_default();
    if text_of("kind") == KIND || text_of("apiVersion").starts_with("descheduler/") {
        found.push(Embedded::bare(node.clone()));
        return Ok(());
    }
    for (key, child) in node.entries() {
        if key == "deschedulerPolicy" && matches!(child.value, Value::Map(_)) {
            let helm_version = node.get("deschedulerPolicyAPIVersion").cloned();
            found.push(Embedded { policy: child.clone(), is_helm_values: true, helm_version });
        } else if key != "annotations" {
            // `kubectl apply` leaves a second copy of the object among the annotations.
            search(child, embedding, found)?;
        }
    }
    node.items().iter().try_for_each(|item| search(item, embedding, found))?;
    match node.text() {
        Some(text)
            if embedding < MAX_EMBEDDING
                && ["eschedulerPolicy", "apiVersion: descheduler/"].iter().any(|sign| text.contains(sign)) =>
        {
            // A block of text begins on the line below its key.
            let shift = |at: Position| Position { line: node.at.line + at.line, ..at };
            for mut document in document::parse(text).map_err(|error| Finding { at: shift(error.at), ..error })? {
                document.reposition(&shift);
                search(&document, embedding + 1, found)?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
