use sardonyx_ir::Arg;

use super::backward::Backward;
use super::norms::{self, Norms};
use super::{precision, recurrent, rules};
use crate::convert::decompose;
use crate::prelude::*;
use crate::rewriter::Keep;
use crate::wiring::{sort_nodes, splice};

/// What is written out may be written out again, as a Gemm inside a recurrent layer is.
const MOST_EXPANSIONS: usize = 2;

/// The nodes of one graph that something varies through.
pub struct Tape {
    /// What the gradient is taken by.
    sources: HashSet<String>,
    /// Those, and all that a small change in them changes.
    varying: HashSet<String>,
    entries: Vec<Entry>,
}

struct Entry {
    node: Node,
    /// Names the model's node that it stands for.
    label: String,
    /// Why it cannot work. A rule may take for granted that there is no such reason.
    fault: Option<Error>,
}

impl Pass for Tape {
    /// Weights are not folded into the new nodes, so that the result can be differentiated by any of them.
    fn start(&mut self, rewriter: &mut GraphRewriter, graph: &Graph) -> Result<()> {
        let settle_shapes = graph.all_nodes().filter(|node| node.is("Resize") || node.is("Range"));
        let settings: HashSet<&str> = settle_shapes
            .flat_map(|node| node.inputs.iter().skip(usize::from(node.is("Resize"))))
            .map(String::as_str)
            .collect();
        graph
            .weight_names()
            .filter(|name| !settings.contains(name))
            .for_each(|name| forget_elements(rewriter, name));
        Ok(())
    }

    fn node(&mut self, rewriter: &mut GraphRewriter, node: Node) -> Result<()> {
        let label = node.to_string();
        self.record(rewriter, node, &label, MOST_EXPANSIONS)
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

    /// Adds a copy of a graph that takes these inputs, and gives the names of its outputs.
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
        sort_nodes(&mut copy.nodes)?;
        for mut node in copy.nodes {
            let label = node.to_string();
            node.name.clear();
            self.record(to, node, &label, MOST_EXPANSIONS)?;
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
        let varies = rules::is_differentiable(&node)
            && node
                .used_names()
                .any(|name| self.varying.contains(name) && rules::reads_elements(&node, name));
        // The branch that is ruled out may be written for other shapes, or have no gradient.
        if let Some(branch) = taken_branch(to, &node).filter(|_| varies) {
            return self.play_into(to, branch, &[], &node.outputs);
        }
        if varies {
            rules::keep_for_backward(to, &mut node)?;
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
        if let Some(parts) =
            (expansions > 0 && rules::find(&node).is_none()).then(|| decomposed(to, &node)).flatten()
        {
            return parts.into_iter().try_for_each(|part| self.record(to, part, label, expansions - 1));
        }
        // Quantised integers go on varying, so that a gradient through them is refused and not lost.
        let is_float = |name: &str| to.dtype(name).map_or(true, DType::is_float);
        let quantises = node.op_type.contains("Quantize")
            || node.used_names().any(|name| self.varying.contains(name) && !is_float(name));
        self.varying
            .extend(node.named_outputs().filter(|name| quantises || is_float(name)).map(String::from));
        self.entries.push(Entry { node: node.clone(), label: label.into(), fault });
        to.push(node);
        Ok(())
    }

    /// The gradients by `wrt`, given those of some values. One that nothing reaches is `None`.
    pub fn reverse(
        &self,
        to: &mut GraphRewriter,
        seeds: impl IntoIterator<Item = (String, String)>,
        wrt: &[impl AsRef<str>],
    ) -> Result<Vec<Option<String>>> {
        let mut sums = HashMap::new();
        let seeds = seeds.into_iter().filter(|(value, _)| self.varying.contains(value));
        seeds.into_iter().try_for_each(|term| accumulate(to, &mut sums, term))?;
        let nodes = self.entries.iter().map(|entry| &entry.node);
        let producers = nodes.flat_map(|node| node.named_outputs().map(move |name| (name, node))).collect();
        let norms = Norms { producers, varying: &self.varying };
        for Entry { node, label, fault } in self.entries.iter().rev() {
            let gradients: Vec<_> = node.outputs.iter().map(|output| sums.get(output).cloned()).collect();
            if gradients.iter().all(Option::is_none) {
                continue;
            }
            to.stem = format!("{}_grad", node.named_outputs().next().unwrap_or_default());
            let terms = match (fault, &gradients[..]) {
                (None, [Some(gradient)]) if norms.is_norm(node) => norms::backward(to, node, gradient),
                (Some(fault), _) if rules::find(node).is_some() => Err(fault.clone()),
                _ => Backward::apply(to, node, gradients, &self.varying),
            };
            let terms = terms.map_err(|error| error.at(format_args!("cannot differentiate {label}")))?;
            terms.into_iter().try_for_each(|term| accumulate(to, &mut sums, term))?;
        }
        Ok(wrt.iter().map(|name| sums.get(name.as_ref()).cloned()).collect())
    }
}

/// The branch of an If whose condition is constant.
fn taken_branch<'a>(rewriter: &GraphRewriter, node: &'a Node) -> Option<&'a Graph> {
    let truth = rewriter.fact(node.input(0).filter(|_| node.is("If"))?)?.scalar()?;
    let branch =
        node.attribute(if truth == 0.0 { "else_branch" } else { "then_branch" })?.graphs().first()?;
    (branch.outputs.len() == node.outputs.len()).then_some(branch)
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

/// Other nodes that give a node's outputs, if there are such.
fn decomposed(to: &mut GraphRewriter, node: &Node) -> Option<Vec<Node>> {
    let (first, opset) = (to.nodes().len(), to.env.opset(&node.domain)?);
    let values = match recurrent::is_recurrent(node) {
        true => recurrent::as_scans(to, node),
        false => decompose(to, node, opset),
    };
    let parts =
        values.and_then(|values| to.substitute(node, &values, first)).map(|()| to.nodes()[first..].to_vec());
    to.truncate(first);
    parts.ok()
}
