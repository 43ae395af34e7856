//! Compares the nodes, attributes and weights of paired graphs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::iter::zip;

use itertools::Itertools;
use sardonyx_graph::{self as ir, Attribute, AttributeValue, GraphView, Node};
use sardonyx_render::words::{self, name};
use sardonyx_tensor::{Result, Tensor};

use super::body::{Body, Stored};
use super::pairing::{Pairing, by_name_or_position};
use super::{Change, ChangeKind, interface};
use crate::verify::Tolerance;

/// Lists the structural changes. Without a tolerance, weights must have the same bits.
pub fn changes(
    first: &ir::Model,
    second: &ir::Model,
    main: &Pairing,
    tolerance: Option<Tolerance>,
) -> Result<Vec<Change>> {
    let mut differ =
        Differ { tolerance, changes: Vec::new(), compared: HashSet::new(), seen: Default::default() };
    let [ours, theirs] = main.bodies.each_ref().map(|body| &body.outputs);
    let outputs = by_name_or_position(ours, theirs).into_iter().filter_map(|(a, b)| a.zip(b));
    differ.bodies("", main, outputs)?;
    differ.functions(&first.functions, &second.functions)?;
    Ok(differ.changes)
}

struct Differ {
    tolerance: Option<Tolerance>,
    changes: Vec<Change>,
    /// The addresses of the pairs of weights that have been compared, and of each model's weights among them.
    compared: HashSet<[usize; 2]>,
    seen: [HashSet<usize>; 2],
}

impl Differ {
    fn functions(&mut self, first: &[ir::Function], second: &[ir::Function]) -> Result<()> {
        let [ours, theirs] = [first, second].map(|all| {
            all.iter().map(|function| (words::function(function), function)).collect::<HashMap<_, _>>()
        });
        for title in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
            let (a, b) = (ours.get(title).copied(), theirs.get(title).copied());
            let change = Change::new(ChangeKind::Function, title, title.clone());
            self.changes.extend(change.clone().unless_equal(a.map(signature), b.map(signature)));
            if let (Some(a), Some(b)) = (a, b) {
                let around = format!("function {title} > ");
                self.changes.extend(interface::opsets(&around, &a.opsets, &b.opsets));
                self.attributes(&change, &a.default_attributes, &b.default_attributes, None)?;
                self.inner_bodies(&around, [a, b].map(GraphView::Function), None)?;
            }
        }
        Ok(())
    }

    fn inner_bodies(&mut self, around: &str, views: [GraphView; 2], outer: Option<&Pairing>) -> Result<()> {
        let bodies = views.map(Body::new);
        let count = bodies[0].outputs.len().min(bodies[1].outputs.len());
        self.bodies(around, &Pairing::of_bodies(bodies, outer), zip(0..count, 0..count))
    }

    fn bodies(
        &mut self,
        around: &str,
        pairing: &Pairing,
        outputs: impl Iterator<Item = (usize, usize)>,
    ) -> Result<()> {
        let [first, second] = &pairing.bodies;
        let about = |node: &Node| {
            let output = node.named_outputs().next().unwrap_or_default();
            Change::new(ChangeKind::Node, output, format!("{around}{node}"))
        };
        for (&node, partner) in zip(&first.nodes, &pairing.partners[0]) {
            match partner {
                Some(index) => self.nodes(&about(node), around, node, second.nodes[*index], pairing)?,
                None => self.changes.push(about(node).between(Some(call(node)), None)),
            }
        }
        for (&node, _) in zip(&second.nodes, &pairing.partners[1]).filter(|(_, partner)| partner.is_none()) {
            self.changes.push(about(node).between(None, Some(call(node))));
        }
        for (a, b) in outputs {
            let change =
                Change::new(ChangeKind::Node, first.outputs[a], format!("{around}source of output {a}"));
            self.uses(change, around, [first.outputs[a], second.outputs[b]], pairing)?;
        }
        self.other_weights(around, pairing)
    }

    fn nodes(
        &mut self,
        about: &Change,
        around: &str,
        first: &Node,
        second: &Node,
        pairing: &Pairing,
    ) -> Result<()> {
        if words::operator(first) != words::operator(second) {
            self.changes.push(about.clone().between(Some(call(first)), Some(call(second))));
            return Ok(());
        }
        for position in 0..first.inputs.len().max(second.inputs.len()) {
            let values = [first, second].map(|node| node.inputs.get(position).map_or("", |input| input));
            self.uses(part(about, format_args!("input {position}")), around, values, pairing)?;
        }
        // The number of outputs can change what a node does, as it does for Split.
        let [ours, theirs] = [first, second].map(|node| Some(node.outputs.len().to_string()));
        self.changes.extend(part(about, "number of outputs").unless_equal(ours, theirs));
        self.attributes(about, &first.attributes, &second.attributes, Some(pairing))
    }

    /// Compares what the two models use in one place.
    fn uses(&mut self, change: Change, around: &str, [a, b]: [&str; 2], pairing: &Pairing) -> Result<()> {
        if let (Some(ours), Some(theirs)) = (pairing.stored(0, a), pairing.stored(1, b)) {
            return self.weights(around, (a, ours), (b, theirs));
        }
        if pairing.counterpart(a) != Some(b) {
            let [ours, theirs] = [a, b].map(|value| (!value.is_empty()).then(|| name(value)));
            let theirs = theirs.map(|theirs| if a == b { format!("another {theirs}") } else { theirs });
            self.changes.push(change.between(ours, theirs));
        }
        Ok(())
    }

    fn attributes(
        &mut self,
        about: &Change,
        first: &[Attribute],
        second: &[Attribute],
        outer: Option<&Pairing>,
    ) -> Result<()> {
        for key in first.iter().chain(second).map(|attribute| &attribute.name).collect::<BTreeSet<_>>() {
            let change = part(about, format_args!("attribute {}", name(key)));
            match [first, second].map(|all| all.iter().find(|each| each.name == *key).map(|each| &each.value))
            {
                [Some(a), Some(b)] => self.attribute_values(change, a, b, outer)?,
                [a, b] => self.changes.push(change.between(a.map(words::value), b.map(words::value))),
            }
        }
        Ok(())
    }

    fn attribute_values(
        &mut self,
        change: Change,
        a: &AttributeValue,
        b: &AttributeValue,
        outer: Option<&Pairing>,
    ) -> Result<()> {
        use AttributeValue::*;
        match (a, b) {
            (Graph(a), Graph(b)) => self.subgraphs(change, [a, b], outer),
            (Graphs(a), Graphs(b)) if a.len() == b.len() => {
                zip(a, b).enumerate().try_for_each(|(index, (a, b))| {
                    self.subgraphs(part(&change, format_args!("graph {index}")), [a, b], outer)
                })
            }
            (Tensor(a), Tensor(b)) => self.stored(change, Stored::Dense(a), Stored::Dense(b)),
            (SparseTensor(a), SparseTensor(b)) => self.stored(change, Stored::Sparse(a), Stored::Sparse(b)),
            (&Float(a), &Float(b)) => self.tensors(change, self::Tensor::scalar(a), self::Tensor::scalar(b)),
            (Floats(a), Floats(b)) if a.len() == b.len() => {
                self.tensors(change, self::Tensor::vector(a.clone()), self::Tensor::vector(b.clone()))
            }
            _ if a == b => Ok(()),
            _ => {
                let (ours, theirs) = (words::value(a), words::value(b));
                let theirs = if ours == theirs { "one that differs further on".into() } else { theirs };
                self.changes.push(change.between(Some(ours), Some(theirs)));
                Ok(())
            }
        }
    }

    fn subgraphs(&mut self, change: Change, graphs: [&ir::Graph; 2], outer: Option<&Pairing>) -> Result<()> {
        let [ours, theirs] = graphs.map(|graph| Some(arity(graph.inputs.len(), graph.outputs.len())));
        let around = format!("{} > ", change.place);
        self.changes.extend(change.unless_equal(ours, theirs));
        self.inner_bodies(&around, graphs.map(GraphView::Graph), outer)
    }

    /// Compares, by name, the weights that no paired nodes use.
    fn other_weights(&mut self, around: &str, pairing: &Pairing) -> Result<()> {
        let theirs: HashMap<_, _> = pairing.bodies[1].stored.iter().copied().collect();
        for &(key, ours) in &pairing.bodies[0].stored {
            if let Some(&theirs) = theirs.get(key).filter(|_| !self.seen[0].contains(&ours.address())) {
                self.weights(around, (key, ours), (key, theirs))?;
            }
        }
        for (side, body) in pairing.bodies.iter().enumerate() {
            for &(key, stored) in
                body.stored.iter().filter(|each| !self.seen[side].contains(&each.1.address()))
            {
                let [ours, theirs] = [0, 1].map(|owner| (owner == side).then(|| stored.ty()));
                let change = Change::new(ChangeKind::Weight, key, format!("{around}{}", name(key)));
                self.changes.push(change.between(ours, theirs));
            }
        }
        Ok(())
    }

    fn weights(
        &mut self,
        around: &str,
        (a, ours): (&str, Stored),
        (b, theirs): (&str, Stored),
    ) -> Result<()> {
        let addresses = [ours.address(), theirs.address()];
        if !self.compared.insert(addresses) {
            return Ok(());
        }
        zip(&mut self.seen, addresses).for_each(|(seen, address)| _ = seen.insert(address));
        let alias = if a == b { String::new() } else { format!(" against {}", name(b)) };
        self.stored(Change::new(ChangeKind::Weight, a, format!("{around}{}{alias}", name(a))), ours, theirs)
    }

    fn stored(&mut self, change: Change, first: Stored, second: Stored) -> Result<()> {
        match (first, second) {
            (Stored::Dense(a), Stored::Dense(b)) if a.weight.identity() == b.weight.identity() => Ok(()),
            (Stored::Dense(a), Stored::Dense(b)) if first.ty() == second.ty() => {
                self.tensors(change, a.weight.tensor()?, b.weight.tensor()?)
            }
            (Stored::Sparse(a), Stored::Sparse(b))
                if a.shape == b.shape && a.indices.weight == b.indices.weight =>
            {
                self.stored(change, Stored::Dense(&a.values), Stored::Dense(&b.values))
            }
            _ => {
                let theirs =
                    if first.ty() == second.ty() { "one with other indices".into() } else { second.ty() };
                self.changes.push(change.between(Some(first.ty()), Some(theirs)));
                Ok(())
            }
        }
    }

    fn tensors(&mut self, change: Change, first: Tensor, second: Tensor) -> Result<()> {
        if first == second {
            return Ok(());
        }
        let tolerance = self.tolerance.unwrap_or(Tolerance::exact());
        let found = change.clone().unless_close(&first.into(), &second.into(), tolerance)?;
        let in_bits =
            || change.between(Some("its zeros or NaNs".into()), Some("ones with other bits".into()));
        self.changes.extend(found.or_else(|| self.tolerance.is_none().then(in_bits)));
        Ok(())
    }
}

fn part(whole: &Change, part: impl std::fmt::Display) -> Change {
    Change::new(whole.kind, &whole.name, format!("{}, {part}", whole.place))
}

/// Reads `Add(a, b)`.
fn call(node: &Node) -> String {
    format!("{}({})", words::operator(node), node.inputs.iter().map(|input| name(input)).join(", "))
}

fn arity(inputs: usize, outputs: usize) -> String {
    format!("{inputs} in, {outputs} out")
}

fn signature(function: &ir::Function) -> String {
    let attributes = function.attributes.iter().map(|each| format!(", attribute {}", name(each)));
    arity(function.inputs.len(), function.outputs.len()) + &attributes.sorted().dedup().join("")
}
