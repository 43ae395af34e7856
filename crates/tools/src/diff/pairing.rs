//! Matches the nodes and values of one graph with those of another.
//!
//! Names are only a guide: exporters number their values, and one more node shifts all the numbers. A poor
//! pairing makes a report longer, but hides nothing, since whatever is paired is then compared in full.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::iter::zip;

use itertools::Itertools;
use sardonyx_graph::{self as ir, GraphView, canonical_domain};
use sardonyx_render::words;

use super::body::{Body, Origin, Stored};

/// The matching of two graphs or function bodies. `outer` is that of the graphs around them.
pub struct Pairing<'a> {
    pub bodies: [Body<'a>; 2],
    /// For each node of either body, the position of its counterpart.
    pub partners: [Vec<Option<usize>>; 2],
    /// From the first body's inputs and computed values to the second's.
    values: HashMap<&'a str, &'a str>,
    outer: Option<&'a Pairing<'a>>,
}

/// A feature that two nodes can share, and be matched by.
#[derive(Clone, Copy)]
enum Clue {
    Operator,
    /// They take values that are paired.
    Wiring,
    InputNames,
    OutputName,
    NodeName,
    WeightNames,
    Attributes,
}

/// Pairs two lists by name. If as many are then left of one as of the other, those go by position.
pub fn by_name_or_position(first: &[&str], second: &[&str]) -> Vec<(Option<usize>, Option<usize>)> {
    let mut free: HashMap<&str, VecDeque<usize>> = HashMap::new();
    second.iter().enumerate().for_each(|(index, name)| free.entry(name).or_default().push_back(index));
    let mut partners: Vec<_> = first.iter().map(|name| free.get_mut(name)?.pop_front()).collect();
    let mut rest = free.into_values().flatten().sorted().collect_vec();
    if first.len() == second.len() {
        zip(partners.iter_mut().filter(|partner| partner.is_none()), rest.drain(..))
            .for_each(|(a, b)| *a = Some(b));
    }
    let pairs = partners.into_iter().enumerate().map(|(index, partner)| (Some(index), partner));
    pairs.chain(rest.into_iter().map(|index| (None, Some(index)))).collect()
}

impl<'a> Pairing<'a> {
    /// Matches the main graphs, whose inputs and outputs are paired by name.
    pub fn of_models(first: &'a ir::Model, second: &'a ir::Model) -> Self {
        let [first, second] = [first, second].map(|model| Body::new(GraphView::Graph(&model.graph)));
        let both = |ours: &[&'a str], theirs: &[&'a str]| -> Vec<_> {
            let pairs = by_name_or_position(ours, theirs).into_iter();
            pairs.filter_map(|(a, b)| Some((ours[a?], theirs[b?]))).collect()
        };
        let (inputs, outputs) = (both(&first.inputs, &second.inputs), both(&first.outputs, &second.outputs));
        Self::new([first, second], inputs, outputs, None)
    }

    /// Matches two subgraphs or functions, whose inputs and outputs are paired by position.
    pub fn of_bodies([first, second]: [Body<'a>; 2], outer: Option<&'a Self>) -> Self {
        let inputs = zip(first.inputs.clone(), second.inputs.clone()).collect();
        let outputs = zip(first.outputs.clone(), second.outputs.clone()).collect();
        Self::new([first, second], inputs, outputs, outer)
    }

    fn new(
        bodies: [Body<'a>; 2],
        inputs: Vec<(&'a str, &'a str)>,
        outputs: Vec<(&'a str, &'a str)>,
        outer: Option<&'a Self>,
    ) -> Self {
        use Clue::*;
        let partners = bodies.each_ref().map(|body| vec![None; body.nodes.len()]);
        let mut pairing = Self { bodies, partners, values: inputs.into_iter().collect(), outer };
        pairing.pair_forwards(&[&[Operator, InputNames, OutputName]]);
        pairing.pair_forwards(&[
            &[Operator, Wiring, OutputName],
            &[Operator, Wiring, WeightNames],
            &[Operator, Wiring, Attributes],
            &[Operator, Wiring],
            &[Operator, WeightNames],
            &[Operator, OutputName],
            &[Operator, NodeName],
        ]);
        pairing.pair_backwards(outputs);
        pairing.pair_forwards(&[&[Operator, Wiring], &[OutputName], &[Wiring]]);
        pairing
    }

    /// The second model's name for a value of the first. A name that nothing defines is unchanged.
    pub fn counterpart(&self, value: &'a str) -> Option<&'a str> {
        let depth = self.depth_of(0, value);
        let theirs = match depth.and_then(|depth| self.levels().nth(depth)) {
            Some(level) => level.values.get(value)?,
            None => value,
        };
        // An inner value of the second model may hide it.
        (self.depth_of(1, theirs) == depth).then_some(theirs)
    }

    /// The weight that a name stands for, in the first model or the second.
    pub fn stored(&self, side: usize, value: &str) -> Option<Stored<'a>> {
        let origin = self.levels().find_map(|level| level.bodies[side].origins.get(value))?;
        if let Origin::Stored(stored) = origin { Some(*stored) } else { None }
    }

    fn levels(&self) -> impl Iterator<Item = &Pairing<'a>> {
        std::iter::successors(Some(self), |level| level.outer)
    }

    fn depth_of(&self, side: usize, value: &str) -> Option<usize> {
        self.levels().position(|level| level.bodies[side].origins.contains_key(value))
    }

    fn pair(&mut self, ours: usize, theirs: usize) {
        (self.partners[0][ours], self.partners[1][theirs]) = (Some(theirs), Some(ours));
        let outputs = zip(&self.bodies[0].nodes[ours].outputs, &self.bodies[1].nodes[theirs].outputs);
        self.values.extend(outputs.filter(|(_, b)| !b.is_empty()).map(|(a, b)| (&**a, &**b)));
    }

    /// Pairs each unpaired node of the first body with the first unpaired node that shares all the clues of some rule.
    fn pair_forwards(&mut self, rules: &[&[Clue]]) {
        let free = |partners: &[Option<usize>]| partners.iter().positions(Option::is_none).collect_vec();
        let mut candidates: HashMap<(usize, u64), VecDeque<usize>> = HashMap::new();
        for theirs in free(&self.partners[1]) {
            for (rule, clues) in rules.iter().enumerate() {
                if let Some(key) = self.key(1, theirs, clues) {
                    candidates.entry((rule, key)).or_default().push_back(theirs);
                }
            }
        }
        for ours in free(&self.partners[0]) {
            let found = rules.iter().enumerate().find_map(|(rule, clues)| {
                let queue = candidates.get_mut(&(rule, self.key(0, ours, clues)?))?;
                std::iter::from_fn(|| queue.pop_front()).find(|&theirs| self.partners[1][theirs].is_none())
            });
            found.into_iter().for_each(|theirs| self.pair(ours, theirs));
        }
    }

    /// Pairs nodes of one operator that feed paired ones, which gets past a node that one body lacks.
    fn pair_backwards(&mut self, mut pending: Vec<(&'a str, &'a str)>) {
        let mut seen = HashSet::new();
        while let Some((a, b)) = pending.pop() {
            let (Some(ours), Some(theirs)) = (self.bodies[0].producer(a), self.bodies[1].producer(b)) else {
                continue;
            };
            let (first, second) = (self.bodies[0].nodes[ours], self.bodies[1].nodes[theirs]);
            if self.partners[0][ours].or(self.partners[1][theirs]).is_none()
                && first.op_type == second.op_type
            {
                self.pair(ours, theirs);
            }
            if self.partners[0][ours] == Some(theirs) && seen.insert(ours) {
                pending.extend(zip(&first.inputs, &second.inputs).map(|(a, b)| (&**a, &**b)));
            }
        }
    }

    /// A hash of the node's clues, or `None` if it lacks one of them.
    fn key(&self, side: usize, index: usize, clues: &[Clue]) -> Option<u64> {
        let (node, mut hasher) = (self.bodies[side].nodes[index], DefaultHasher::new());
        let is_stored = |input: &&String| self.stored(side, input).is_some();
        let wire = |input: &'a String| match side {
            _ if is_stored(&input) => Some(""),
            0 => self.counterpart(input),
            _ => Some(&**input),
        };
        for clue in clues {
            match clue {
                Clue::Operator => (canonical_domain(&node.domain), &node.op_type).hash(&mut hasher),
                Clue::Wiring => node.inputs.iter().map(wire).collect::<Option<Vec<_>>>()?.hash(&mut hasher),
                Clue::InputNames => node.inputs.hash(&mut hasher),
                Clue::OutputName => node.named_outputs().next().hash(&mut hasher),
                Clue::NodeName => Some(&node.name).filter(|name| !name.is_empty())?.hash(&mut hasher),
                Clue::WeightNames => {
                    node.inputs.iter().find(is_stored)?;
                    node.inputs.iter().filter(is_stored).for_each(|name| name.hash(&mut hasher));
                }
                Clue::Attributes => {
                    node.attributes.iter().for_each(|each| words::value(&each.value).hash(&mut hasher));
                }
            }
        }
        Some(hasher.finish())
    }
}
