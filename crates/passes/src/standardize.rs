//! Rewrites nodes that rely on ONNX Runtime's quirks, so that every engine and `onnx.checker` read them alike.

use sardonyx_graph::version_in;
use sardonyx_ops::operator::{Rewrite, Standardization};
use sardonyx_ops::schema;

use crate::convert::set_ir_version;
use crate::infer::refresh_shapes;
use crate::prelude::*;
use crate::wiring::{as_function_body, eliminate_dead_code};

pub fn standardize(model: &mut Model) -> Result<()> {
    add_missing_imports(model);
    if !model.all_nodes().any(|node| standardization(node).is_some()) {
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

/// Imports each known domain that is used without an import, at a version that keeps its nodes' behaviour.
pub fn add_missing_imports(model: &mut Model) {
    // A model with no imports at all predates opset imports.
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

fn standardization(node: &Node) -> Option<Standardization> {
    find_for(node)?.standardization.filter(|rule| (rule.may_apply)(node))
}

#[derive(Default)]
struct Standardize {
    changes: usize,
}

impl Pass for Standardize {
    fn node(&mut self, rewriter: &mut GraphRewriter, mut node: Node) -> Result<()> {
        if rewriter.visit(self, &mut node)?.is_none()
            && let Some(rule) = standardization(&node)
            && let Ok(mut cx) = Rewrite::in_graph(rewriter, &mut node)
        {
            self.changes += usize::from((rule.apply)(&mut cx)?);
        }
        rewriter.push(node);
        Ok(())
    }

    fn finish(&mut self, rewriter: &mut GraphRewriter, graph: &mut Graph) -> Result<()> {
        eliminate_dead_code(graph, |name| rewriter.uses(name) == Some(0));
        Ok(())
    }
}
