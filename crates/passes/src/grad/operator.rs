//! Expansion of the `ai.onnx.preview.training` Gradient operator, which differentiates part of its own graph.

use super::normalize_for_grad;
use super::tape::Tape;
use crate::prelude::*;
use crate::rewriter::Keep;
use crate::wiring::eliminate_dead_code;

fn is_gradient(node: &Node) -> bool {
    node.op_type == "Gradient" && node.domain == "ai.onnx.preview.training"
}

/// Whether the main graph has a Gradient node.
pub fn has_gradient_nodes(model: &Model) -> bool {
    model.graph.nodes.iter().any(is_gradient)
}

/// Replaces each Gradient node with standard nodes.
pub fn expand_gradient_nodes(source: &Model) -> Result<Model> {
    let mut model = normalize_for_grad(source)?;
    GraphRewriter::new(&model, Trust::Ranks)?.rewrite(&mut ExpandGradients, &mut model)?;
    Ok(model)
}

struct ExpandGradients;

impl Pass for ExpandGradients {
    fn node(&mut self, rewriter: &mut GraphRewriter, node: Node) -> Result<()> {
        if !is_gradient(&node) {
            return Keep.node(rewriter, node);
        }
        expand_gradient(rewriter, &node).map_err(|error| error.at(&node))
    }
}

fn expand_gradient(to: &mut GraphRewriter, node: &Node) -> Result<()> {
    let names = |attribute: &str| match node.attribute(attribute) {
        Some(AttributeValue::Strings(names)) => {
            names.iter().map(|name| String::from_utf8_lossy(name.as_ref()).into_owned()).collect()
        }
        _ => Vec::new(),
    };
    let (varied, fixed) = (names("xs"), names("zs"));
    let of = node.attribute("y").and_then(AttributeValue::as_text).filter(|&name| to.env.is_defined(name));
    let of = of.ok_or_else(|| err!(Invalid, "its attribute \"y\" names no value that comes before it"))?;
    let cut = [&varied[..], &fixed].concat();
    let fits = node.inputs.len() == cut.len() && node.outputs.len() <= varied.len();
    ensure!(fits, "it needs an input for each name in xs and zs, and at most an output for each in xs");

    let is_uncut = |node: &&Node| !node.outputs.iter().any(|name| cut.contains(name));
    let nodes = to.nodes().iter().filter(is_uncut).cloned().collect();
    let inputs = cut.iter().map(|name| ValueInfo::new(name, None)).collect();
    let mut part = Graph { nodes, inputs, outputs: vec![ValueInfo::new(of, None)], ..Graph::default() };
    eliminate_dead_code(&mut part, |_| false);
    // Each input gets a fresh name, so that a value which is passed twice has two separate gradients.
    let mut given = Vec::new();
    for input in &node.inputs {
        let (name, fact) = (to.names.fresh(input), to.fact(input).map(Fact::portable));
        to.copy(input, &name)?;
        fact.into_iter().for_each(|fact| to.env.assume(&name, fact));
        given.push(name);
    }
    let wanted: Vec<_> = node.outputs.iter().zip(&given).filter(|(output, _)| !output.is_empty()).collect();
    let wrt: Vec<&str> = wanted.iter().map(|(_, input)| input.as_str()).collect();
    let mut tape = Tape::new(wrt.iter().copied());
    let value = tape.play(to, &part, &given)?.remove(0);
    let seed = to.full_like(&value, 1.0)?;
    for (gradient, (output, input)) in tape.reverse(to, [(value, seed)], &wrt)?.into_iter().zip(wanted) {
        // The operator's definition gives zeros for a value that y does not depend on.
        let gradient = gradient.map_or_else(|| to.full_like(input, 0.0), Ok)?;
        Keep.node(to, Node::identity(gradient, output))?;
    }
    Ok(())
}
