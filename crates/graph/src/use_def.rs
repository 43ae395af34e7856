//! Use-def index: which node produces each value, and which nodes use it.

use std::cell::OnceCell;
use std::collections::HashMap;

use crate::Node;

/// The use-def chains of a list of nodes, by position. Implicit inputs count as uses.
pub struct UseDef<'a> {
    nodes: &'a [Node],
    producers: HashMap<&'a str, usize>,
    consumers: OnceCell<HashMap<&'a str, Vec<usize>>>,
}

impl<'a> UseDef<'a> {
    /// If two nodes produce one name, the first is its producer.
    pub fn new(nodes: &'a [Node]) -> Self {
        let outputs =
            |(position, node): (usize, &'a Node)| node.named_outputs().map(move |name| (name, position));
        Self {
            nodes,
            producers: nodes.iter().enumerate().rev().flat_map(outputs).collect(),
            consumers: OnceCell::new(),
        }
    }

    pub fn producer(&self, name: &str) -> Option<usize> {
        self.producers.get(name).copied()
    }

    /// The nodes that use a value, in order and without duplicates.
    pub fn consumers(&self, name: &str) -> &[usize] {
        let index = || {
            let mut all = HashMap::<&str, Vec<usize>>::new();
            for (position, node) in self.nodes.iter().enumerate() {
                for name in node.used_names() {
                    let own = all.entry(name).or_default();
                    own.extend((own.last() != Some(&position)).then_some(position));
                }
            }
            all
        };
        self.consumers.get_or_init(index).get(name).map_or(&[], Vec::as_slice)
    }

    /// The nodes that these values depend on, in order of position.
    pub fn ancestors<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Vec<usize> {
        let mut is_needed = vec![false; self.nodes.len()];
        let mut pending: Vec<usize> = names.into_iter().filter_map(|name| self.producer(name)).collect();
        while let Some(position) = pending.pop() {
            if !std::mem::replace(&mut is_needed[position], true) {
                pending.extend(self.sources(position));
            }
        }
        (0..self.nodes.len()).filter(|&position| is_needed[position]).collect()
    }

    /// A topological order of `roots` and their ancestors, which otherwise keeps the order of `roots`.
    ///
    /// A cycle is broken at an arbitrary edge, and the second result is then a node on it.
    pub fn sorted(&self, roots: impl DoubleEndedIterator<Item = usize>) -> (Vec<usize>, Option<usize>) {
        let (mut is_entered, mut is_placed) = (vec![false; self.nodes.len()], vec![false; self.nodes.len()]);
        let (mut order, mut cycle) = (Vec::new(), None);
        let mut pending: Vec<_> = roots.rev().map(|position| (position, false)).collect();
        while let Some((position, are_sources_placed)) = pending.pop() {
            if are_sources_placed {
                is_placed[position] = true;
                order.push(position);
            } else if !std::mem::replace(&mut is_entered[position], true) {
                pending.push((position, true));
                pending.extend(self.sources(position).map(|source| (source, false)));
            } else if !is_placed[position] {
                cycle = cycle.or(Some(position));
            }
        }
        (order, cycle)
    }

    fn sources(&self, position: usize) -> impl Iterator<Item = usize> {
        self.nodes[position].used_names().filter_map(|name| self.producer(name))
    }
}
