//! Finds the selectors that match a set of labels without trying them all.

use foldhash::HashMap;

use crate::model::{Labels, Name, Selector};

/// Entries are filed under a scope, such as a namespace, and under one label that a match must have.
pub(crate) struct SelectorIndex<T> {
    entries: Vec<(Selector, T)>,
    anchored: HashMap<(Name, Name, Name), Vec<usize>>,
    unanchored: HashMap<Name, Vec<usize>>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), anchored: HashMap::default(), unanchored: HashMap::default() }
    }
}

impl<T> SelectorIndex<T> {
    pub(crate) fn insert(&mut self, scope: &Name, selector: &Selector, value: T) {
        let entry = self.entries.len();
        let slot = |key: &Name, value: &Name| (scope.clone(), key.clone(), value.clone());
        // The emptiest slots, so that a label which every selector names does not collect them all.
        let anchor = selector.anchors().min_by_key(|anchor| {
            let slots = anchor.values.iter().filter_map(|value| self.anchored.get(&slot(&anchor.key, value)));
            slots.map(Vec::len).sum::<usize>()
        });
        match anchor {
            Some(anchor) => {
                for value in &anchor.values {
                    self.anchored.entry(slot(&anchor.key, value)).or_default().push(entry);
                }
            }
            None => self.unanchored.entry(scope.clone()).or_default().push(entry),
        }
        self.entries.push((selector.clone(), value));
    }

    /// In the order of insertion.
    pub(crate) fn matching(&self, scope: &Name, labels: &Labels) -> impl Iterator<Item = &T> + use<'_, T> {
        let slots =
            labels.iter().filter_map(|(key, value)| self.anchored.get(&(scope.clone(), key.clone(), value.clone())));
        let candidates = slots.chain(self.unanchored.get(scope)).flatten().copied();
        let mut found: Vec<usize> = candidates.filter(|&entry| self.entries[entry].0.matches(labels)).collect();
        found.sort_unstable();
        found.into_iter().map(|entry| &self.entries[entry].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_exactly_the_matches_in_its_scope() {
        let texts = ["app=web", "app in (web,db),tier=front", "app=web,tier=back", "!canary", "", "app=db", "tier"];
        let mut index = SelectorIndex::default();
        for text in texts {
            index.insert(&Name::new("shop"), &text.parse().unwrap(), text);
            index.insert(&Name::new("other"), &text.parse().unwrap(), "other");
        }
        let labels = Labels::new([("app", "web"), ("tier", "front")]);
        let found: Vec<_> = index.matching(&Name::new("shop"), &labels).copied().collect();
        assert_eq!(found, ["app=web", "app in (web,db),tier=front", "!canary", "", "tier"]);
    }
}
