//! Common-subexpression elimination (CSE) on a file's graph: finding an earlier value that equals a new one.

use std::hash::{DefaultHasher, Hash, Hasher};

use sardonyx_graph::{Dims, WeightIdentity};
use sardonyx_ir::program::ValueId;
use sardonyx_ops::schema;

use crate::prelude::*;

/// What a graph has computed so far.
#[derive(Default)]
pub struct CseTable {
    /// Value numbering: the IR gives one `ValueId` to all values that it can prove equal.
    by_value: HashMap<ValueId, String>,
    by_sizes: HashMap<[Dims; 2], String>,
    /// Node positions by operator and inputs, which works even where no types are known.
    by_inputs: HashMap<(String, Vec<String>), Vec<usize>>,
    /// The outputs of Shape nodes, with their sizes.
    shapes: Vec<(String, Dims)>,
}

fn sizes_of(rewriter: &GraphRewriter, name: &str) -> Option<[Dims; 2]> {
    let fact = rewriter.fact(name).filter(|fact| fact.dtype == DType::I64 && fact.weight().is_none())?;
    Some([fact.shape.clone()?, fact.sizes().filter(|sizes| !sizes.iter().any(Dim::is_unknown))?])
}

impl CseTable {
    pub fn add_value(&mut self, rewriter: &GraphRewriter, name: &str) {
        if let Some(value) = rewriter.env.value(name) {
            self.by_value.entry(value).or_insert_with(|| name.into());
        }
        if let Some(sizes) = sizes_of(rewriter, name) {
            self.by_sizes.entry(sizes).or_insert_with(|| name.into());
        }
    }

    pub fn add_node(&mut self, rewriter: &GraphRewriter, position: usize) {
        let node = &rewriter.nodes()[position];
        if let Some(name) = node.output(0).filter(|_| node.is("Shape")) {
            self.shapes.extend(sizes_of(rewriter, name).map(|[_, sizes]| (name.into(), sizes)));
        }
        self.by_inputs.entry((node.op_type.clone(), node.inputs.clone())).or_default().push(position);
    }

    /// The first and last few Shape outputs. The limit avoids quadratic time on a long graph.
    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[Dim])> {
        let some = self.shapes.iter().take(16).chain(self.shapes.iter().skip(16).rev().take(16));
        some.map(|(name, sizes)| (name.as_str(), &sizes[..]))
    }
}

/// An earlier value for each of a node's outputs that is used.
pub fn find(
    scopes: &[CseTable],
    rewriter: &GraphRewriter,
    node: &Node,
    is_ordinary: bool,
) -> Option<Vec<(String, String)>> {
    if let ([input], [output], true) = (&node.inputs[..], &node.outputs[..], node.is("Identity")) {
        return Some(vec![(output.clone(), input.clone())]);
    }
    let used: Vec<&str> = node.named_outputs().filter(|name| rewriter.uses(name) != Some(0)).collect();
    let earlier = |name: &str| {
        let (value, sizes) = (rewriter.env.value(name)?, sizes_of(rewriter, name));
        scopes
            .iter()
            .find_map(|scope| scope.by_value.get(&value).or_else(|| scope.by_sizes.get(sizes.as_ref()?)))
    };
    let by_facts: Option<Vec<_>> =
        used.iter().map(|&name| Some((name.into(), earlier(name)?.clone()))).collect();
    by_facts.filter(|_| !used.is_empty()).or_else(|| {
        let is_known = !schema::versions(canonical_domain(&node.domain), &node.op_type).is_empty();
        let is_pure = is_ordinary
            && is_known
            && !Properties::IS_RANDOM.hold_for(node)
            && node.subgraphs().next().is_none();
        let positions = scopes.last()?.by_inputs.get(&(node.op_type.clone(), node.inputs.clone()));
        let positions = positions.filter(|_| is_pure && !node.inputs.is_empty())?;
        let has_same_outputs = |other: &Node| {
            other.outputs.iter().map(String::is_empty).eq(node.outputs.iter().map(String::is_empty))
        };
        let mut candidates = positions.iter().rev().take(8).map(|&position| &rewriter.nodes()[position]);
        let twin = candidates.find(|other| {
            other.domain == node.domain && has_same_attributes(other, node) && has_same_outputs(other)
        })?;
        Some(node.named_outputs().map(String::from).zip(twin.named_outputs().map(String::from)).collect())
    })
}

/// Compares attributes bit for bit. `==` does so for tensors, but treats the floats 0.0 and -0.0 as equal.
fn has_same_attributes(a: &Node, b: &Node) -> bool {
    use AttributeValue::{Float, Floats};
    let has_same_bits = |(a, b): (&Attribute, &Attribute)| match (&a.value, &b.value) {
        (Float(a), Float(b)) => a.to_bits() == b.to_bits(),
        (Floats(a), Floats(b)) => a.iter().zip(b).all(|(a, b)| a.to_bits() == b.to_bits()),
        _ => true,
    };
    a.attributes == b.attributes && a.attributes.iter().zip(&b.attributes).all(has_same_bits)
}

/// Pairs each duplicate initializer with the earlier one that it equals. Only two are in memory at a time.
///
/// Large weights that have been `compared` in an earlier round are not read again.
#[allow(clippy::mutable_key_type, reason = "a weight's identity hashes by address, which never changes")]
pub fn duplicate_initializers(
    rewriter: &GraphRewriter,
    graph: &Graph,
    compared: &mut HashSet<WeightIdentity>,
) -> Result<Vec<(String, String)>> {
    // An initializer that is also an input can be overridden, so it is not a constant.
    let is_constant = |stored: &&Initializer| rewriter.fact(&stored.name).and_then(Fact::weight).is_some();
    let constants = graph.initializers.iter().filter(is_constant);
    let alike = constants.into_group_map_by(|stored| (stored.weight.dtype(), stored.weight.shape()));
    let mut twins = Vec::new();
    for group in alike.into_values().filter(|group| group.len() > 1) {
        if group.iter().all(|stored| compared.contains(&stored.weight.identity()))
            && group[0].weight.len() > 1024
        {
            continue;
        }
        let mut by_digest = HashMap::<u64, Vec<&Initializer>>::new();
        for stored in group {
            let tensor = stored.weight.tensor()?;
            let candidates = by_digest.entry(digest(&tensor)).or_default();
            match candidates.iter().find(|other| other.weight.tensor().is_ok_and(|other| other == tensor)) {
                Some(twin) => twins.push((stored.name.clone(), twin.name.clone())),
                None => candidates.push(stored),
            }
            compared.insert(stored.weight.identity());
        }
    }
    twins.sort_unstable();
    Ok(twins)
}

/// Hashes a sample of the bytes, which is enough to tell nearly all weights apart.
fn digest(tensor: &Tensor) -> u64 {
    let (mut hasher, bytes) = (DefaultHasher::new(), tensor.bytes());
    match tensor.as_strings() {
        Ok(strings) => strings.hash(&mut hasher),
        Err(_) => bytes.chunks(64).step_by(bytes.len() / 4096 + 1).for_each(|chunk| hasher.write(chunk)),
    }
    hasher.finish()
}
