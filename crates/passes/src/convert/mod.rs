//! The opset version converter.
//!
//! Each node is [converted](convert_node()) on its own: by version adapters if the target opset has its operator,
//! and otherwise by decomposition. If neither works, the node is reported as an obstacle.

mod convert_node;
mod decompose;
mod functions;
mod ir_version;
mod retype;

use std::ops::RangeInclusive;

pub use convert_node::convert_node;
pub use decompose::decompose;
use functions::Variants;
pub use ir_version::{NEWEST_IR_VERSION, least_ir_version, set_ir_version};
use sardonyx_graph::Dims;
use sardonyx_ops::schema;

use crate::check::validate;
use crate::prelude::*;
use crate::standardize::add_missing_imports;
use crate::wiring::{called_functions, eliminate_dead_code, inline_functions};
use crate::wording::counted;

/// The newest opset whose changes are all covered by the operators' version adapters.
pub const NEWEST_OPSET: i64 = 29;

/// The opsets that a model can be converted to.
pub const TARGETS: RangeInclusive<i64> = 7..=NEWEST_OPSET;

/// The first opset whose IR version has functions.
pub const FIRST_WITH_FUNCTIONS: i64 = 15;

pub fn check_target(opset: i64) -> Result<()> {
    if !TARGETS.contains(&opset) {
        bail!(Input, "the opset must be from {} to {}, not {opset}", TARGETS.start(), TARGETS.end());
    }
    Ok(())
}

/// Converts a model to another opset of the default domain, and sets the matching IR version.
pub fn convert(model: &Model, opset: i64) -> Result<Model> {
    check_target(opset)?;
    let attempt = |opset| try_convert(model, &[OpsetImport::new("", opset)]);
    let obstacles = match attempt(opset)? {
        Ok(mut converted) => {
            if opset < FIRST_WITH_FUNCTIONS {
                inline_functions(&mut converted)?;
            }
            let ir_version = least_ir_version(&converted);
            set_ir_version(&mut converted, ir_version);
            return validate(converted, [model]);
        }
        Err(obstacles) => obstacles,
    };
    let verb = if obstacles.len() == 1 { "is" } else { "are" };
    let error = err!(
        Unsupported,
        "cannot convert to opset {opset}: {} {verb} in the way",
        counted(obstacles.len(), "node")
    );
    let error = obstacles.into_iter().fold(error, Error::with_detail);
    let works = |&opset: &i64| matches!(attempt(opset), Ok(Ok(_)));
    Err(match (opset + 1..=NEWEST_OPSET).find(works) {
        Some(lowest) => error.with_hint(format!("the lowest opset that would work is {lowest}")),
        None => match (*TARGETS.start()..opset).rfind(works) {
            Some(highest) => error.with_hint(format!("the highest opset that would work is {highest}")),
            None => {
                error.with_hint("no opset would work: replace these nodes, or cut them off with `extract`")
            }
        },
    })
}

/// Converts a model to these opsets, keeping its IR version. The inner `Err` has a line for each node that failed.
pub fn try_convert(source: &Model, targets: &[OpsetImport]) -> Result<Result<Model, Vec<String>>> {
    if let Some(opset) = source.opset("").filter(|&opset| opset > NEWEST_OPSET) {
        bail!(Unsupported, "the model has opset {opset}, and what changed after {NEWEST_OPSET} is not known");
    }
    let mut model = source.clone();
    add_missing_imports(&mut model);
    let mut rewriter = GraphRewriter::new(&model, Trust::Ranks)?;
    rewriter.targets = targets.to_vec();
    let mut pass =
        Convert { variants: Variants::new(&source.functions), obstacles: Vec::new(), results: Vec::new() };
    rewriter.rewrite(&mut pass, &mut model)?;
    for position in called_functions(source).into_iter().positions(|is_called| !is_called) {
        let body = rewriter.rewrite_function(&mut pass, &source.functions[position], None)?;
        pass.variants.replace(position, body)?;
    }
    if !pass.obstacles.is_empty() {
        return Ok(Err(pass.obstacles.into_iter().unique().collect()));
    }
    pass.variants.write_into(&mut model);
    if source.opsets.is_empty() && model.all_nodes().any(|node| node.domain == "ai.onnx.ml") {
        model.opsets.push(OpsetImport::new("ai.onnx.ml", 1));
    }
    for target in targets {
        // A node of any domain may have been decomposed into standard nodes.
        let is_needed = target.domain.is_empty();
        retarget(&mut model.opsets, target, is_needed);
        model.functions.iter_mut().for_each(|function| retarget(&mut function.opsets, target, is_needed));
    }
    Ok(Ok(model))
}

/// Replaces all imports of the target's domain with `target`, at the position of the first.
fn retarget(imports: &mut Vec<OpsetImport>, target: &OpsetImport, is_needed: bool) {
    let is_same = |import: &OpsetImport| canonical_domain(&import.domain) == target.domain;
    if let Some(position) = imports.iter().position(is_same).or(is_needed.then_some(0)) {
        imports.retain(|import| !is_same(import));
        imports.insert(position, target.clone());
    }
}

struct Convert {
    variants: Variants,
    obstacles: Vec<String>,
    /// The shapes of the outputs of each subgraph of the current node.
    results: Vec<Vec<Option<Dims>>>,
}

/// Before opset 11, an If's branches must give equal shapes, and runtimes apply one branch's static size to both.
fn check_branches(results: &[Vec<Option<Dims>>]) -> Result<()> {
    let [yes, no] = results else { return Ok(()) };
    let fixed = |shape: &Option<Dims>| Some(shape.as_ref()?.iter().map(Dim::known).collect::<Vec<_>>());
    if yes.iter().map(fixed).ne(no.iter().map(fixed)) {
        bail!(Unsupported, "before opset 11, its branches must give the same shapes");
    }
    Ok(())
}

/// Whether the operator is in the default domain but was never standard, like the experimental operators.
fn is_unofficial(node: &Node) -> bool {
    let versions = schema::versions("", &node.op_type);
    node.is(&node.op_type) && !versions.is_empty() && versions.iter().all(|schema| !schema.is_standard)
}

impl Pass for Convert {
    fn node(&mut self, rewriter: &mut GraphRewriter, mut node: Node) -> Result<()> {
        let earlier = self.results.len();
        rewriter.visit(self, &mut node)?;
        let results = self.results.split_off(earlier);
        if let Some(callee) = rewriter.env.definitions.callee(&node) {
            let body = rewriter.rewrite_call(self, callee, &node)?;
            self.results.truncate(earlier);
            self.variants.redirect(callee, body, &mut node)?;
            rewriter.push(node);
            return Ok(());
        }
        let Some(opset) = rewriter.env.opset(&node.domain) else {
            rewriter.push(node);
            return Ok(());
        };
        let first = rewriter.nodes().len();
        let values = if node.is("If") && opset >= 11 && rewriter.opset("") < Some(11) {
            check_branches(&results).and_then(|()| convert_node(rewriter, &node, opset))
        } else if is_unofficial(&node) {
            decompose(rewriter, &node, opset)
        } else {
            convert_node(rewriter, &node, opset)
        };
        if let Err(error) = values.and_then(|values| rewriter.substitute(&node, &values, first)) {
            let place: String = rewriter.path().iter().map(|place| format!("{place}: ")).collect();
            self.obstacles.push(format!("{place}{node}: {}", error.message()));
            rewriter.push(node);
        }
        Ok(())
    }

    /// Removes the constants that became attributes. Values that were already unused are left alone.
    fn finish(&mut self, rewriter: &mut GraphRewriter, graph: &mut Graph) -> Result<()> {
        self.results.push(graph.outputs.iter().map(|output| rewriter.dims(&output.name).ok()).collect());
        eliminate_dead_code(graph, |name| rewriter.uses(name) == Some(0));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    /// A new opset may change what an operator means without changing its signature.
    #[test]
    fn every_opset_in_the_schema_table_has_been_read_for_changes() {
        assert_eq!(sardonyx_ops::schema::newest_opset(""), Some(super::NEWEST_OPSET));
    }
}
