//! The arguments by which strategies narrow the pods that they look at.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::{Operator, Pod, Requirement, Selector};

#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "NamespaceLists")]
pub(super) struct Namespaces(NamespaceLists);

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NamespaceLists {
    include: Vec<NamespaceName>,
    exclude: Vec<NamespaceName>,
}

impl TryFrom<NamespaceLists> for Namespaces {
    type Error = &'static str;

    fn try_from(lists: NamespaceLists) -> Result<Self, Self::Error> {
        if !lists.include.is_empty() && !lists.exclude.is_empty() {
            return Err("`include` and `exclude` are both set; keep one of them");
        }
        Ok(Self(lists))
    }
}

impl Namespaces {
    pub(super) fn selects(&self, pod: &Pod) -> bool {
        let is_in = |list: &[NamespaceName]| list.iter().any(|name| name.0 == pod.namespace());
        (self.0.include.is_empty() || is_in(&self.0.include)) && !is_in(&self.0.exclude)
    }
}

/// Checked, because a name that no namespace can have would exclude nothing.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct NamespaceName(String);

impl TryFrom<String> for NamespaceName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-') {
            return Err(format!("`{name}` cannot be a namespace; list each one by its full name"));
        }
        Ok(Self(name))
    }
}

/// A Kubernetes label selector, as a policy writes it. The empty one matches everything.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "WrittenSelector")]
pub(crate) struct LabelSelector(pub Selector);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenSelector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    operator: SetOperator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Deserialize)]
enum SetOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl TryFrom<WrittenSelector> for LabelSelector {
    type Error = String;

    fn try_from(written: WrittenSelector) -> Result<Self, String> {
        let labels = written.match_labels.iter().map(|(key, value)| Requirement::checked(key, Operator::In, &[value]));
        let expressions = written.match_expressions.iter().map(|expression| {
            let operator = match expression.operator {
                SetOperator::In => Operator::In,
                SetOperator::NotIn => Operator::NotIn,
                SetOperator::Exists => Operator::Exists,
                SetOperator::DoesNotExist => Operator::DoesNotExist,
            };
            Requirement::checked(&expression.key, operator, &expression.values)
        });
        labels.chain(expressions).collect::<Result<_, _>>().map(Self)
    }
}
