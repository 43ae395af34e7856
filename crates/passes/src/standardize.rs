//! Restating what only ONNX Runtime's reading makes right, so that every engine and onnx's checker read it alike.

use sardonyx_graph::version_in;
use sardonyx_ops::schema;

use crate::check::portability::{breaks_without_condition, has_empty_axes, runs_back_to_the_largest_integer};
use crate::convert::{avoid_empty_windows, set_ir_version};
use crate::infer::refresh_shapes;
use crate::prelude::*;
use crate::wiring::{as_function_body, prune};

pub fn standardize(model: &mut Model) -> Result<()> {
    add_missing_imports(model);
    if !model.all_nodes().any(may_be_read_otherwise) {
        return Ok(());
    }
    let (mut result, mut pass) = (model.clone(), Standardize::default());
    let mut rewriter = GraphRewriter::new(model, Trust::Inputs)?;
    rewriter.rewrite(&mut pass, &mut result)?;
    for function in &mut result.functions {
        let earlier = pass.changes;
        let body = rewriter.rewrite_function(&mut pass, function, None)?;
        if pass.changes > earlier {
            function.nodes = as_function_body(body)?;
        }
    }
    if pass.changes > 0 {
        set_ir_version(&mut result, model.ir_version);
        refresh_shapes(&mut result, false)?;
        *model = result;
    }
    Ok(())
}

/// Imports each known domain that is used without an import, at a version in which its nodes mean what they run as.
pub fn add_missing_imports(model: &mut Model) {
    // A model with no import at all is from before they existed.
    if model.opsets.is_empty() {
        return;
    }
    let mut missing = std::collections::BTreeMap::<String, i64>::new();
    for node in model.all_nodes() {
        let domain = canonical_domain(&node.domain);
        let imported = model.functions.iter().find_map(|function| version_in(&function.opsets, domain));
        let newest = schema::versions(domain, &node.op_type).iter().rfind(|schema| !schema.deprecated);
        if let (None, Some(schema)) = (model.opset(domain), newest) {
            let version = missing.entry(domain.into()).or_default();
            *version = imported.unwrap_or(schema.since.max(*version));
        }
    }
    model.opsets.extend(missing.into_iter().map(|(domain, version)| OpsetImport::new(domain, version)));
    for function in &mut model.functions {
        for domain in Node::walk(&function.nodes).map(|node| canonical_domain(&node.domain)) {
            if let (None, Some(version)) =
                (version_in(&function.opsets, domain), version_in(&model.opsets, domain))
            {
                function.opsets.push(OpsetImport::new(domain, version));
            }
        }
    }
}

/// A quick test, which spares most models a walk.
fn may_be_read_otherwise(node: &Node) -> bool {
    node.is("Squeeze")
        || (node.is("Slice") && node.input(4).is_some())
        || (node.is("Loop") && node.input(1).is_none())
        || node.attribute("ceil_mode").is_some_and(|mode| *mode != 0.into())
}

#[derive(Default)]
struct Standardize {
    changes: usize,
}

impl Standardize {
    /// Whether it changed the node.
    fn convert_node(rewriter: &mut GraphRewriter, node: &mut Node) -> Result<bool> {
        if node.is("Squeeze") && has_empty_axes(rewriter, node) {
            node.remove_attribute("axes");
            node.inputs.truncate(1);
        } else if node.is("Loop") && node.inputs.len() > 1 && breaks_without_condition(node) {
            node.inputs[1] = rewriter.constant(Tensor::scalar(true));
        } else if node.is("Slice") && runs_back_to_the_largest_integer(rewriter, node) {
            let (ends, steps) = (node.inputs[2].clone(), node.inputs[4].clone());
            let (Ok(old), Ok(steps)) = (rewriter.ints(&ends), rewriter.ints(&steps)) else {
                return Ok(false);
            };
            let dtype = rewriter.dtype(&ends)?;
            let start = if dtype == DType::I32 { i32::MIN.into() } else { i64::MIN };
            let is_open = |end: i64, step: i64| step < 0 && [i64::MAX, i32::MAX.into()].contains(&end);
            let new =
                old.into_iter().zip(steps).map(|(end, step)| if is_open(end, step) { start } else { end });
            node.inputs[2] = rewriter.constant(Tensor::vector(new.collect()).cast(dtype)?);
        } else {
            return avoid_empty_windows(rewriter, node);
        }
        Ok(true)
    }
}

impl Pass for Standardize {
    fn node(&mut self, rewriter: &mut GraphRewriter, mut node: Node) -> Result<()> {
        if rewriter.visit(self, &mut node)?.is_none() && may_be_read_otherwise(&node) {
            self.changes += usize::from(Self::convert_node(rewriter, &mut node)?);
        }
        rewriter.push(node);
        Ok(())
    }

    fn finish(&mut self, rewriter: &mut GraphRewriter, graph: &mut Graph) -> Result<()> {
        prune(graph, |name| rewriter.uses(name) == Some(0));
        Ok(())
    }
}
