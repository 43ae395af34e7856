//! Type and shape checks: each node must accept its inputs, and its inferred types must match the declared ones.

use sardonyx_ir::may_be_equal;
use sardonyx_ops::schema;
use sardonyx_tensor::ErrorKind;

use super::{Diagnostics, Problem, Severity};
use crate::prelude::*;

pub(super) fn check(model: &Model, found: &mut Diagnostics) {
    check_defaults(&model.graph, found);
    let errors = found.problems.iter().filter(|problem| problem.is_error());
    let faulty = errors.filter_map(|problem| Some((problem.path.clone(), problem.node.clone()?))).collect();
    let mut axes = model.graph.required_inputs().flat_map(ValueInfo::axes);
    let has_zeros = axes.any(|axis| axis.size == AxisSize::Value(0));
    let mut pass = Types { found, faulty, faults: 0, untaken: Vec::new(), checks_nodes: true };
    let mut outcome = pass.run(model);
    // Other tools read a dimension of 0 literally, so the declared shapes are checked again under that reading.
    if has_zeros && outcome.is_ok() && !pass.found.problems.iter().any(Problem::is_error) {
        pass.checks_nodes = false;
        outcome = pass.run(model);
    }
    found.path.clear();
    if let Err(error) = outcome {
        found.error(None, error.message());
    }
}

struct Types<'a> {
    found: &'a mut Diagnostics,
    /// The nodes that have an error already, by their path.
    faulty: HashSet<(Vec<String>, String)>,
    /// How many nodes have failed so far.
    faults: usize,
    /// The branches that a constant condition rules out. They may expect other shapes, so they get only warnings.
    untaken: Vec<String>,
    /// If false, only declarations and the shapes of Gemm and MatMul are checked.
    checks_nodes: bool,
}

impl Types<'_> {
    fn run(&mut self, model: &Model) -> Result<()> {
        let mut rewriter = GraphRewriter::new(model, Trust::Inputs)?;
        rewriter.env.zero_is_a_size = !self.checks_nodes;
        rewriter.rewrite(self, &mut model.clone())
    }

    /// Whether the node has an error already, or calls a function that has.
    fn is_faulty(&self, rewriter: &GraphRewriter, node: &Node) -> bool {
        let definitions = &rewriter.env.definitions;
        let is_inside = |callee: usize| {
            let function = definitions.functions()[callee].to_string();
            self.faulty.iter().any(|(path, _)| path.first() == Some(&function))
        };
        !self.faulty.is_empty()
            && (self.faulty.contains(&(rewriter.path(), node.to_string()))
                || definitions.callee(node).is_some_and(is_inside))
    }

    fn report(&mut self, rewriter: &GraphRewriter, node: Option<&Node>, message: String) {
        self.found.path = rewriter.path();
        let never_runs = self.found.path.iter().any(|place| self.untaken.contains(place));
        self.found.add(if never_runs { Severity::Warning } else { Severity::Error }, node, message);
    }

    /// Checks the schema constraints that the runtime's more lenient shape rules do not enforce.
    fn check_parameters(&mut self, rewriter: &GraphRewriter, node: &Node) {
        let domain = canonical_domain(&node.domain);
        let schema = rewriter.env.opset(domain).and_then(|opset| schema::find(domain, &node.op_type, opset));
        let Some(schema) =
            schema.filter(|schema| schema.is_standard && rewriter.env.definitions.callee(node).is_none())
        else {
            return;
        };
        let inputs = node.inputs.iter().enumerate().map(|(index, name)| ("take", schema.input(index), name));
        let outputs =
            node.outputs.iter().enumerate().map(|(index, name)| ("give", schema.output(index), name));
        let misfit = inputs.chain(outputs).find_map(|(verb, parameter, name)| {
            let (parameter, fact) = (parameter?, rewriter.fact(name)?);
            let ty = (!parameter.accepts(fact)).then(|| fact.portable().to_type())?;
            Some(format!("{name:?} is {ty}, which version {} does not {verb}", schema.since))
        });
        // Before opset 7, only the second input could broadcast.
        let is_one_way = schema.attribute("broadcast").is_some() && !node.is("Gemm");
        let [x, y] = [node.input(0), node.output(0)].map(|name| rewriter.dims(name?).ok());
        let grows = x.zip(y).filter(|(x, y)| is_one_way && !may_be_equal(x, y));
        let misfit =
            misfit.or(grows.map(|_| format!("its first input cannot broadcast in version {}", schema.since)));
        misfit.into_iter().for_each(|message| self.report(rewriter, Some(node), message));
    }
}

impl Pass for Types<'_> {
    fn node(&mut self, rewriter: &mut GraphRewriter, mut node: Node) -> Result<()> {
        self.untaken
            .extend(rewriter.decided_branches(&node).map(|[_, branch]| format!("the {branch} of {node}")));
        let earlier = self.faults;
        let fault = rewriter.visit(self, &mut node)?;
        let is_checked = self.checks_nodes || (fault.is_some() && (node.is("Gemm") || node.is("MatMul")));
        let is_reported = !is_checked || self.faults > earlier || self.is_faulty(rewriter, &node);
        self.faults += usize::from(fault.is_some());
        match fault {
            _ if is_reported => {}
            Some(fault) if fault.kind() == ErrorKind::Invalid => {
                let message =
                    std::iter::once(fault.message()).chain(fault.details().iter().map(String::as_str));
                self.report(rewriter, Some(&node), message.collect::<Vec<_>>().join("; "));
            }
            // A wholly unknown operator has already been reported.
            Some(fault) if !schema::versions(canonical_domain(&node.domain), &node.op_type).is_empty() => {
                self.found.path = rewriter.path();
                self.found.warn(Some(&node), format!("sardonyx cannot run it: {}", fault.message()));
            }
            Some(_) => {}
            None => {
                self.check_parameters(rewriter, &node);
                if let Some(reading) = find_for(&node).and_then(|operator| operator.quirk?(rewriter, &node)) {
                    self.found.path = rewriter.path();
                    self.found.warn(Some(&node), reading);
                }
            }
        }
        rewriter.push(node);
        Ok(())
    }

    fn finish(&mut self, rewriter: &mut GraphRewriter, graph: &mut Graph) -> Result<()> {
        let index = UseDef::new(&graph.nodes);
        let is_subgraph = !rewriter.path().is_empty();
        for ValueInfo { name, ty, .. } in
            graph.inputs.iter().filter(|_| is_subgraph).chain(&graph.outputs).chain(&graph.value_infos)
        {
            let (Some(declared), Some(inferred)) =
                (ty, rewriter.fact(name).map(|fact| fact.portable().to_type()))
            else {
                continue;
            };
            if contradicts(declared, &inferred) {
                let message = format!("{name:?} is declared as {declared}, but is {inferred}");
                self.report(rewriter, index.producer(name).map(|position| &graph.nodes[position]), message);
            }
        }
        Ok(())
    }
}

fn check_defaults(graph: &Graph, found: &mut Diagnostics) {
    let weights: HashMap<&str, &Weight> =
        graph.initializers.iter().map(|stored| (stored.name.as_str(), &stored.weight)).collect();
    for ValueInfo { name, ty, .. } in &graph.inputs {
        let (Some(declared), Some(&weight)) = (ty, weights.get(name.as_str())) else { continue };
        let stored = weight.ty();
        if contradicts(declared, &stored) {
            found.error(
                None,
                format!("the input {name:?} is declared as {declared}, but its default is {stored}"),
            );
        }
    }
}

fn contradicts(declared: &Type, inferred: &Type) -> bool {
    use TypeKind::*;
    match (&declared.kind, &inferred.kind) {
        (Unspecified, _) | (_, Unspecified) | (Opaque { .. }, Opaque { .. }) => false,
        (Tensor(declared) | SparseTensor(declared), Tensor(inferred)) => {
            let differs = |(a, b): (&sardonyx_graph::Axis, &sardonyx_graph::Axis)| matches!((&a.size, &b.size), (AxisSize::Value(a), AxisSize::Value(b)) if a != b);
            let shapes = declared.shape.as_ref().zip(inferred.shape.as_ref());
            declared.dtype.zip(inferred.dtype).is_some_and(|(a, b)| a != b)
                || shapes.is_some_and(|(a, b)| a.len() != b.len() || a.iter().zip(b).any(differs))
        }
        (Sequence(a), Sequence(b)) | (Optional(a), Optional(b)) => contradicts(a, b),
        (Map { key: a, .. }, Map { key: b, .. }) => a.zip(*b).is_some_and(|(a, b)| a != b),
        // A loop-carried value may be an optional in one iteration, and the optional's element in the next.
        (Optional(a), _) => contradicts(a, inferred),
        (_, Optional(b)) => contradicts(declared, b),
        _ => true,
    }
}
