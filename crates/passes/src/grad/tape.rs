//! The autodiff tape: records the forward nodes, then emits the backward pass.

use sardonyx_ir::Arg;

use sardonyx_ops::operator::{Backward, Gradient, Rewrite};

use super::precision;
use crate::convert::decompose;
use crate::prelude::*;
use crate::rewriter::Keep;
use crate::wiring::{splice, topological_sort};

/// The depth limit of decomposition. A part may be decomposed again, like a Gemm inside a recurrent layer.
const MAX_EXPANSIONS: usize = 2;

/// The nodes of one graph that a gradient flows through.
pub struct Tape {
    /// The values that the gradient is taken with respect to.
    sources: HashSet<String>,
    /// The sources and all values that depend differentiably on them (PyTorch's `requires_grad`).
    varying: HashSet<String>,
    entries: Vec<Entry>,
}

struct Entry {
    node: Node,
    /// The original node's name in messages.
    label: String,
    /// The node's shape inference error, if any. Gradient rules run only on nodes without one.
    fault: Option<Error>,
}

impl Pass for Tape {
    /// Hides weights from constant folding, so that the result can be differentiated with respect to any of them.
    fn start(&mut self, rewriter: &mut GraphRewriter, graph: &Graph) -> Result<()> {
        let settle_shapes = graph.all_nodes().filter(|node| Properties::IS_SIZED_BY_FLOATS.hold_for(node));
        let settings: HashSet<&str> = settle_shapes.flat_map(settings).map(String::as_str).collect();
        for name in graph.weight_names().filter(|name| !settings.contains(name)) {
            forget_elements(rewriter, name);
        }
        Ok(())
    }

    fn node(&mut self, rewriter: &mut GraphRewriter, node: Node) -> Result<()> {
        let label = node.to_string();
        self.record(rewriter, node, &label, MAX_EXPANSIONS)
    }
}

fn forget_elements(rewriter: &mut GraphRewriter, name: &str) {
    if let Some(fact) = rewriter.fact(name).filter(|fact| fact.weight().is_some() && fact.dtype.is_float()) {
        rewriter.env.assume(name, Fact::tensor(fact.dtype, fact.shape.clone()));
    }
}

impl Tape {
    pub fn new<'a>(sources: impl IntoIterator<Item = &'a str>) -> Self {
        let sources: HashSet<String> = sources.into_iter().map(String::from).collect();
        Self { varying: sources.clone(), sources, entries: Vec::new() }
    }

    /// Inlines and records a graph on these inputs, and returns the names of its outputs.
    pub fn play(&mut self, to: &mut GraphRewriter, graph: &Graph, inputs: &[String]) -> Result<Vec<String>> {
        let outputs: Vec<String> = graph.outputs.iter().map(|output| to.names.fresh(&output.name)).collect();
        self.play_into(to, graph, inputs, &outputs).map(|()| outputs)
    }

    fn play_into(
        &mut self,
        to: &mut GraphRewriter,
        graph: &Graph,
        inputs: &[String],
        outputs: &[String],
    ) -> Result<()> {
        let mut copy = splice(graph.clone(), inputs, outputs, &mut to.names);
        to.include_weights(&mut copy)?;
        topological_sort(&mut copy.nodes)?;
        for mut node in copy.nodes {
            let label = node.to_string();
            node.name.clear();
            self.record(to, node, &label, MAX_EXPANSIONS)?;
        }
        Ok(())
    }

    fn record(
        &mut self,
        to: &mut GraphRewriter,
        mut node: Node,
        label: &str,
        expansions: usize,
    ) -> Result<()> {
        let gradient = Gradient::of(&node);
        let reads_elements = |name: &str| !node.is("CastLike") || node.input(0) == Some(name);
        let varies = !matches!(gradient, Gradient::Zero)
            && node.used_names().any(|name| self.varying.contains(name) && reads_elements(name));
        // The untaken branch may expect other shapes, or have no gradient.
        if let Some(branch) = to.taken_branch(&node).filter(|_| varies) {
            return self.play_into(to, branch, &[], &node.outputs);
        }
        if let Some(save) = find_for(&node).and_then(|operator| operator.save_for_backward).filter(|_| varies)
        {
            to.stem = node.named_outputs().next().unwrap_or_default().into();
            save(to, &mut node)?;
        }
        let fault = to.visit(&mut Keep, &mut node)?;
        node.named_outputs()
            .filter(|name| self.sources.contains(*name))
            .for_each(|name| forget_elements(to, name));
        if !varies {
            to.push(node);
            return Ok(());
        }
        if let Some(parts) = fault.is_none().then(|| precision::widened(to, &node)).flatten() {
            return parts.into_iter().try_for_each(|part| self.record(to, part, label, expansions));
        }
        if let Some(parts) = (expansions > 0).then(|| decomposed(to, &node, gradient)).flatten() {
            return parts.into_iter().try_for_each(|part| self.record(to, part, label, expansions - 1));
        }
        // Quantised integers stay in `varying`, so that a gradient through them is an error and not silently zero.
        let is_float = |name: &str| to.dtype(name).map_or(true, DType::is_float);
        let quantises = node.op_type.contains("Quantize")
            || node.used_names().any(|name| self.varying.contains(name) && !is_float(name));
        self.varying
            .extend(node.named_outputs().filter(|name| quantises || is_float(name)).map(String::from));
        self.entries.push(Entry { node: node.clone(), label: label.into(), fault });
        to.push(node);
        Ok(())
    }

    /// Emits the backward pass from `seeds`, and returns the gradients of `wrt`: `None` where no gradient arrives.
    pub fn reverse(
        &self,
        to: &mut GraphRewriter,
        seeds: impl IntoIterator<Item = (String, String)>,
        wrt: &[&str],
    ) -> Result<Vec<Option<String>>> {
        let mut sums = HashMap::new();
        let mut seeds = seeds.into_iter().filter(|(value, _)| self.varying.contains(value));
        seeds.try_for_each(|term| accumulate(to, &mut sums, term))?;
        for Entry { node, label, fault } in self.entries.iter().rev() {
            let gradients: Vec<_> = node.outputs.iter().map(|output| sums.get(output).cloned()).collect();
            if gradients.iter().all(Option::is_none) {
                continue;
            }
            to.stem = format!("{}_grad", node.named_outputs().next().unwrap_or_default());
            let terms = match (fault, Gradient::of(node)) {
                (Some(fault), Gradient::Rule(_)) => Err(fault.clone()),
                _ => Backward::apply(to, node, gradients, &self.varying),
            };
            let terms = terms.map_err(|error| error.at(format_args!("cannot differentiate {label}")))?;
            terms.into_iter().try_for_each(|term| accumulate(to, &mut sums, term))?;
        }
        Ok(wrt.iter().map(|&name| sums.get(name).cloned()).collect())
    }
}

fn accumulate(
    to: &mut GraphRewriter,
    sums: &mut HashMap<String, String>,
    (value, term): (String, String),
) -> Result<()> {
    let sum = match sums.remove(&value) {
        Some(earlier) => op!(to, Add(earlier, Arg::Name(term)))?,
        None => term,
    };
    sums.insert(value, sum);
    Ok(())
}

/// The nodes of a node's decomposition, if it is differentiated through one.
fn decomposed(to: &mut GraphRewriter, node: &Node, gradient: Gradient) -> Option<Vec<Node>> {
    let (first, opset) = (to.nodes().len(), to.env.opset(&node.domain)?);
    let values = match gradient {
        Gradient::OfLowering => decompose(to, node, opset),
        Gradient::OfDecomposition(rule) => Rewrite::in_graph(to, &mut node.clone())
            .and_then(|mut cx| rule(&mut cx).map(|()| cx.into_replacement().unwrap_or_default())),
        Gradient::Zero | Gradient::Rule(_) => return None,
    };
    let parts =
        values.and_then(|values| to.substitute(node, &values, first)).map(|()| to.nodes()[first..].to_vec());
    to.truncate(first);
    parts.ok()
}
