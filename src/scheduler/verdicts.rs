//! Which nodes pass the filters, and which filter is the first to refuse each of the others.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use super::Refusal;
use crate::snapshot::NodeId;

#[derive(Clone)]
pub(crate) struct Verdicts<'a> {
    passed: FixedBitSet,
    refused: BTreeMap<Refusal<'a>, FixedBitSet>,
}

impl<'a> Verdicts<'a> {
    pub(super) fn passing(nodes: FixedBitSet) -> Self {
        Self { passed: nodes, refused: BTreeMap::new() }
    }

    pub(crate) fn passed(&self) -> &FixedBitSet {
        &self.passed
    }

    pub(crate) fn passes(&self, node: NodeId) -> bool {
        self.passed.contains(node.index())
    }

    /// In the order of the filters. No node is in two sets, and a set may be empty.
    pub(crate) fn refused(&self) -> impl Iterator<Item = (Refusal<'a>, &FixedBitSet)> {
        self.refused.iter().map(|(&refusal, nodes)| (refusal, nodes))
    }

    /// Refuses every node that has passed so far and is not one of these.
    pub(super) fn keep(&mut self, nodes: &FixedBitSet, refusal: Refusal<'a>) {
        let mut others = self.passed.clone();
        others.difference_with(nodes);
        self.refuse(others, refusal);
    }

    /// Applies a later filter whose verdicts are already known.
    pub(super) fn follow<'n>(&mut self, later: impl Iterator<Item = (Refusal<'a>, &'n FixedBitSet)>) {
        for (refusal, nodes) in later {
            let mut nodes = nodes.clone();
            nodes.intersect_with(&self.passed);
            self.refuse(nodes, refusal);
        }
    }

    /// Applies a filter to each node that has passed so far.
    pub(super) fn check(&mut self, filter: impl Fn(NodeId) -> Result<(), Refusal<'a>>) {
        let mut found: Vec<(Refusal<'a>, FixedBitSet)> = Vec::new();
        for node in self.passed.ones() {
            let Err(refusal) = filter(NodeId::at(node)) else { continue };
            match found.iter_mut().find(|(known, _)| *known == refusal) {
                Some((_, nodes)) => nodes.insert(node),
                None => found.push_mut((refusal, FixedBitSet::with_capacity(self.passed.len()))).1.insert(node),
            }
        }
        found.into_iter().for_each(|(refusal, nodes)| self.refuse(nodes, refusal));
    }

    fn refuse(&mut self, nodes: FixedBitSet, refusal: Refusal<'a>) {
        if !nodes.is_clear() {
            self.passed.difference_with(&nodes);
            self.refused_for(refusal).union_with(&nodes);
        }
    }

    fn refused_for(&mut self, refusal: Refusal<'a>) -> &mut FixedBitSet {
        self.refused.entry(refusal).or_insert_with(|| FixedBitSet::with_capacity(self.passed.len()))
    }
}
