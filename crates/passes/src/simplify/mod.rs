//! Graph simplification: CSE, constant folding, peephole rules and dead-code elimination.
//!
//! Each round visits the nodes in topological order, and tries CSE, then constant folding, then the peephole rules.
//! Peephole rules only add nodes. Dead-code elimination removes the replaced nodes when the graph is finished.

mod affine;
mod constant_folding;
mod cse;
mod shapes;

use cse::CseTable;
use sardonyx_graph::WeightIdentity;
use sardonyx_ops::operator::Match;
use sardonyx_tensor::ErrorKind;

use crate::check::validate;
use crate::convert::set_ir_version;
use crate::infer::refresh_shapes;
use crate::prelude::*;
use crate::wiring::{
    Renaming, as_function_body, as_graph, drop_uncalled, elide_identities, eliminate_dead_code,
    rename_in_node, topological_sort, uniquify_node_names, uniquify_value_names,
};

/// One round can enable more rewrites in the next, but real models reach a fixed point after two or three.
const MAX_ROUNDS: usize = 8;

pub fn simplify(source: &Model) -> Result<Model> {
    let mut model = source.clone();
    if model.ir_version >= 3 {
        set_ir_version(&mut model, source.ir_version.max(4));
    }
    uniquify_value_names(&mut model.graph);
    let mut pass = Simplify::default();
    for _ in 0..MAX_ROUNDS {
        if !round(&mut model, &mut pass)? {
            break;
        }
    }
    if model.ir_version < 3 {
        set_ir_version(&mut model, source.ir_version);
    }
    refresh_shapes(&mut model, false)?;
    validate(model, [source])
}

/// Runs one round, and returns whether it changed anything.
fn round(model: &mut Model, pass: &mut Simplify) -> Result<bool> {
    let mut rewriter = GraphRewriter::new(model, Trust::Inputs)?;
    (pass.aliases, pass.has_changed) = (Renaming::new(), false);
    rewriter.rewrite(pass, model)?;
    drop_uncalled(model);
    for function in &mut model.functions {
        let mut body = as_graph(function, function.nodes.clone());
        uniquify_value_names(&mut body);
        (function.nodes, pass.aliases) = (body.nodes, Renaming::new());
        // A function must stay valid for any call, so nothing is known of its inputs.
        let has_changed = pass.has_changed;
        let mut body = rewriter.rewrite_function(pass, function, None)?;
        function.value_infos = std::mem::take(&mut body.value_infos);
        let count = function.nodes.len();
        function.nodes = as_function_body(body)?;
        pass.has_changed = has_changed || function.nodes.len() < count;
    }
    Ok(pass.has_changed)
}

#[derive(Default)]
struct Simplify {
    /// Maps each eliminated value to the equal value that replaces it.
    aliases: Renaming,
    /// The CSE tables of each open graph, outermost first.
    scopes: Vec<CseTable>,
    compared: HashSet<WeightIdentity>,
    has_changed: bool,
}

/// Emits a simpler equivalent of a node's first output, by its operator's peephole rules or else the shared ones.
fn merge(found: &mut Match, earlier: &CseTable) -> Result<Option<String>> {
    let is_standard = canonical_domain(&found.node.domain).is_empty() && found.node.output(0).is_some();
    let Some(operator) = find_for(found.node).filter(|_| is_standard) else { return Ok(None) };
    for rule in operator.simplifications.iter().chain(affine::rules_for(found.node)) {
        if let Some(value) = rule(found)? {
            return Ok(Some(value));
        }
    }
    shapes::gather_from_shape(found, earlier)
}

/// Drops a recurrent layer's all-zero initial states, which are the default. Returns whether there were any.
fn drop_zero_states(to: &mut GraphRewriter, node: &mut Node) -> bool {
    let found = Match { to, node };
    let is_zero = |&input: &usize| node.input(input).is_some_and(|state| found.is_all(state, 0.0));
    let zeros: Vec<usize> =
        (5..7).filter(|input| Properties::IS_RECURRENT.hold_for(node) && is_zero(input)).collect();
    zeros.iter().for_each(|&input| node.inputs[input].clear());
    while !zeros.is_empty() && node.inputs.pop_if(|name| name.is_empty()).is_some() {}
    !zeros.is_empty()
}

impl Simplify {
    /// Makes later nodes use `value` instead of `name`.
    fn alias(&mut self, rewriter: &mut GraphRewriter, name: &str, value: String) {
        if rewriter.is_output(name) {
            rewriter.push(Node::identity(&value, name));
        } else {
            self.has_changed = true;
        }
        rewriter.inherit_uses(&value, name);
        self.aliases.insert(name.into(), value);
    }

    fn take_branch(&mut self, rewriter: &mut GraphRewriter, node: &Node) -> Result<bool> {
        let Some(mut branch) = rewriter.taken_branch(node).cloned() else { return Ok(false) };
        // The branch's outputs go through Identity nodes, which accept both sequences and optionals only from opset 16.
        let has_containers =
            branch.outputs.iter().filter_map(|output| output.ty.as_ref()).any(|ty| ty.as_tensor().is_none());
        if (has_containers && rewriter.opset("") < Some(16)) || topological_sort(&mut branch.nodes).is_err() {
            return Ok(false);
        }
        rewriter.include_weights(&mut branch)?;
        let results = branch.outputs.iter().zip(&node.outputs).filter(|(_, name)| !name.is_empty());
        let results: Vec<_> = results.map(|(result, name)| Node::identity(&result.name, name)).collect();
        // The inlined nodes have no use counts yet, so the next round simplifies them.
        for mut inner in branch.nodes.into_iter().chain(results) {
            rewriter.visit(&mut crate::rewriter::Keep, &mut inner)?;
            rewriter.push(inner);
        }
        self.has_changed = true;
        Ok(true)
    }

    /// Simplifies one node, and pushes its replacement, if any.
    fn settle(&mut self, rewriter: &mut GraphRewriter, mut node: Node) -> Result<()> {
        // An ordinary node is no function call, and has no attribute references.
        let is_ordinary = !node.has_references() && rewriter.env.definitions.callee(&node).is_none();
        let can_stand_in = |(name, value): &(String, String)| {
            !rewriter.is_output(name) || rewriter.check_copyable(value).is_ok()
        };
        if let Some(values) =
            cse::find(&self.scopes, rewriter, &node, is_ordinary).filter(|all| all.iter().all(can_stand_in))
        {
            values.into_iter().for_each(|(name, value)| self.alias(rewriter, &name, value));
            return Ok(());
        }
        let Some(earlier) = self.scopes.last().filter(|_| is_ordinary) else {
            rewriter.push(node);
            return Ok(());
        };
        let first = rewriter.nodes().len();
        self.has_changed |= drop_zero_states(rewriter, &mut node);
        if constant_folding::try_fold(rewriter, &node) {
            self.has_changed = true;
            return Ok(());
        }
        // A rule that fails, because of the opset or an invalid node, is skipped.
        let merged = merge(&mut Match { to: rewriter, node: &node }, earlier).unwrap_or(None);
        let merged = merged.filter(|_| node.named_outputs().count() == 1);
        if merged.is_some_and(|value| rewriter.substitute(&node, &[value], first).is_ok()) {
            self.has_changed = true;
        } else {
            rewriter.truncate(first);
            rewriter.push(node);
        }
        Ok(())
    }
}

impl Pass for Simplify {
    fn start(&mut self, rewriter: &mut GraphRewriter, graph: &Graph) -> Result<()> {
        self.scopes.push(CseTable::default());
        let mut twins = cse::duplicate_initializers(rewriter, graph, &mut self.compared)?;
        twins.retain(|(name, _)| !rewriter.is_output(name));
        twins.into_iter().for_each(|(name, twin)| self.alias(rewriter, &name, twin));
        let given = graph.inputs.iter().map(|input| input.name.as_str()).chain(graph.weight_names());
        if let Some(scope) = self.scopes.last_mut() {
            given
                .filter(|name| !self.aliases.contains_key(*name))
                .for_each(|name| scope.add_value(rewriter, name));
        }
        Ok(())
    }

    fn node(&mut self, rewriter: &mut GraphRewriter, mut node: Node) -> Result<()> {
        let (first, outputs) = (rewriter.nodes().len(), node.outputs.clone());
        rename_in_node(&mut node, &self.aliases);
        if !self.take_branch(rewriter, &node)? {
            match rewriter.visit(self, &mut node)? {
                Some(fault) if fault.kind() == ErrorKind::Invalid => rewriter.push(node),
                _ => self.settle(rewriter, node)?,
            }
        }
        if let Some(scope) = self.scopes.last_mut() {
            (first..rewriter.nodes().len()).for_each(|position| scope.add_node(rewriter, position));
            for name in outputs.iter().filter(|name| !self.aliases.contains_key(*name)) {
                if rewriter.producer(name).is_some() || rewriter.is_stored(name) {
                    scope.add_value(rewriter, name);
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, rewriter: &mut GraphRewriter, graph: &mut Graph) -> Result<()> {
        self.scopes.pop();
        let count = graph.nodes.len();
        eliminate_dead_code(graph, |_| false);
        constant_folding::fold_groups(rewriter, graph);
        eliminate_dead_code(graph, |_| false);
        elide_identities(graph, |_| true);
        uniquify_node_names(&mut graph.nodes);
        self.has_changed |= graph.nodes.len() < count;
        Ok(())
    }
}
