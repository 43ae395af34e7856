//! Reverse-mode automatic differentiation, as a pass that adds standard nodes.
//!
//! A [`Tape`] records the nodes in order, and tracks which values require a gradient. An operator without a gradient
//! rule is decomposed into the ops that it lowers to. The tape is then walked backwards, and each operator's
//! [rule](sardonyx_ops::operator::Gradient) adds the nodes that compute its inputs' gradients from its outputs'.

mod operator;
mod precision;
mod tape;

pub use operator::{expand_gradient_nodes, has_gradient_nodes};
pub use tape::Tape;

use crate::check::validate;
use crate::convert::convert;
use crate::extract::{Ports, remove_port_value_infos};
use crate::prelude::*;
use crate::wiring::{elide_identities, eliminate_dead_code, inline_functions, uniquify_value_names};

/// Gradient rules expect nodes in their form at this opset or later.
const MIN_OPSET: i64 = 21;

/// A model that outputs the value `of`, and then the gradient of its sum with respect to each value in `wrt`.
pub fn grad(source: &Model, of: &str, wrt: &[&str]) -> Result<Model> {
    if wrt.is_empty() {
        bail!(Input, "name at least one input, weight or value to differentiate with respect to");
    }
    let (model, is_differentiable) = with_gradients(source, of, wrt)?;
    match wrt.iter().zip(is_differentiable).find(|(_, is_differentiable)| !is_differentiable) {
        Some((name, _)) => Err(err!(Input, "{of:?} has no slope by {name:?}").with_detail(
            "it does not depend on it, or only through shapes, comparisons, indices or rounding",
        )),
        None => Ok(model),
    }
}

/// Like [`grad`], but omits gradients that are identically zero. The flags say which of `wrt` have a gradient.
pub fn with_gradients(source: &Model, of: &str, wrt: &[&str]) -> Result<(Model, Vec<bool>)> {
    let mut ports = Ports::new(source)?.declare(&[&[of], wrt].concat())?;
    let mut model = normalize_for_grad(source)?;
    let (mut rewriter, mut tape) =
        (GraphRewriter::new(&model, Trust::Ranks)?, Tape::new(wrt.iter().copied()));
    rewriter.begin(&mut tape, &mut model)?;
    for name in wrt.iter().chain([&of]) {
        let dtype = rewriter.dtype(name)?;
        if !dtype.is_float() {
            bail!(Input, "{name:?} is {dtype}, and only floats have gradients");
        }
    }
    let seed = rewriter.full_like(of, 1.0)?;
    let gradients = tape.reverse(&mut rewriter, [(of.to_owned(), seed)], wrt)?;
    let is_differentiable = gradients.iter().map(Option::is_some).collect();
    for (mut port, gradient) in ports.split_off(1).into_iter().zip(gradients) {
        let Some(gradient) = gradient else { continue };
        port.name = rewriter.names.fresh(&format!("{}_grad", port.name));
        rewriter.copy(&gradient, &port.name)?;
        ports.push(port);
    }
    let graph = &mut model.graph;
    graph.outputs = ports;
    rewriter.close(&mut tape, graph)?;
    let own_names = Names::of(&source.graph);
    eliminate_dead_code(graph, |_| false);
    elide_identities(graph, |name| !own_names.contains(name));
    remove_port_value_infos(graph);
    Ok((validate(model, [source])?, is_differentiable))
}

pub fn normalize_for_grad(source: &Model) -> Result<Model> {
    let mut model = convert(source, source.opset("").unwrap_or_default().max(MIN_OPSET))?;
    inline_functions(&mut model)?;
    uniquify_value_names(&mut model.graph);
    Ok(model)
}
