//! The importer, which lowers a model's graph to a [`Program`].

mod bodies;
mod deferred;
mod functions;
mod needs;
mod single_node;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

pub(crate) use bodies::Enclosing;
use deferred::DeferredLowering;
pub use needs::{Need, Support, built_in, needs};
use sardonyx_graph::{
    Function, FunctionIndex, Model, OpsetImport, Unfolding, UseDef, canonical_domain, version_in,
};
pub use single_node::{BodyInputs, Definitions};

use crate::generate::densify;
use crate::prelude::*;
use crate::schema::{self, Schema};
use sardonyx_ir::program::Origin;

/// Creates the op for a node of a custom operator.
pub type CustomReader = Arc<dyn Fn(&Node) -> Result<Arc<dyn Op>> + Send + Sync>;

/// Custom operators by domain and name. They take precedence over functions and built-in operators.
pub type CustomOperators = HashMap<(String, String), CustomReader>;

/// The state that all scopes of a model share.
struct Context<'m> {
    model: &'m Model,
    functions: Arc<FunctionIndex>,
    custom: CustomOperators,
    /// The input facts with which the subgraphs of the latest top-level node were imported.
    body_inputs: RefCell<BodyInputs>,
}

/// A program under construction, with the names that one graph or function has for its values.
pub struct Import<'m> {
    pub program: Program,
    context: Rc<Context<'m>>,
    nodes_left: Rc<Cell<Unfolding>>,
    depth: usize,
    /// The opset imports of the enclosing function, if any, which override the model's.
    opsets: &'m [OpsetImport],
    nodes: &'m [Node],
    names: HashMap<&'m str, ValueId>,
    /// The call site, if these nodes are an inlined function's body.
    caller: Option<Origin>,
}

impl<'m> Import<'m> {
    /// Starts an import, with the model's initializers as constants.
    pub fn new(model: &'m Model, program: Program, custom: &CustomOperators) -> Result<Self> {
        let mut import = Self::outermost(Context::new(model, custom), &model.graph.nodes, program);
        import.add_weights(&model.graph)?;
        Ok(import)
    }

    fn outermost(context: Context<'m>, nodes: &'m [Node], program: Program) -> Self {
        let nodes_left =
            Rc::new(Cell::new(Unfolding::of(nodes, &context.model.functions, &context.functions)));
        let (context, names) = (Rc::new(context), HashMap::with_capacity(nodes.len()));
        Self { program, context, nodes_left, depth: 0, opsets: &[], nodes, names, caller: None }
    }

    /// A scope inside this one, which starts with no names.
    fn nested<'n>(&self, nodes: &'n [Node]) -> Result<Import<'n>>
    where
        'm: 'n,
    {
        self.nodes_left.get().check_depth(self.depth + 1)?;
        Ok(Import {
            program: crate::new_program(self.program.cpu),
            context: self.context.clone(),
            nodes_left: self.nodes_left.clone(),
            depth: self.depth + 1,
            opsets: self.opsets,
            nodes,
            names: HashMap::new(),
            caller: None,
        })
    }

    fn add_weights(&mut self, graph: &'m Graph) -> Result<()> {
        for initializer in &graph.initializers {
            self.names.insert(&initializer.name, self.program.constant(initializer.weight.clone()));
        }
        for sparse in &graph.sparse_initializers {
            let name = sparse.values.name.as_str();
            let dense = densify(sparse).map_err(|error| error.at(format_args!("the weight {name:?}")))?;
            self.names.insert(name, self.program.constant(dense));
        }
        Ok(())
    }

    /// Adds a program input, which overrides any initializer of that name.
    pub fn add_input(&mut self, name: &'m str, fact: Fact) {
        self.names.insert(name, self.program.add_input(fact));
    }

    pub fn value(&self, name: &str) -> Option<ValueId> {
        self.names.get(name).copied()
    }

    /// The positions of the nodes that `wanted` depends on, in topological order.
    pub fn nodes_for<'w>(&self, wanted: impl IntoIterator<Item = &'w str>) -> Result<Vec<usize>> {
        let mut defined = HashSet::with_capacity(self.nodes.len());
        for node in self.nodes {
            for name in node.named_outputs() {
                let is_new = defined.insert(name) && !self.names.contains_key(name);
                ensure!(is_new, "{node}: its output {name:?} is defined twice");
            }
        }
        // Files should list nodes in order, but some do not. A cycle shows later, as an undefined input.
        let index = UseDef::new(self.nodes);
        Ok(index.sorted(index.ancestors(wanted).into_iter()).0)
    }

    /// Fails with a list of all the unsupported operators that these nodes use.
    pub fn check_supported(&self, positions: &[usize]) -> Result<()> {
        needs::check(&self.context, positions.iter().map(|&position| &self.nodes[position]))
    }

    /// Adds the nodes that compute the named values, and returns those values.
    fn compute<'w>(&mut self, names: impl Iterator<Item = &'w str> + Clone) -> Result<Values> {
        self.nodes_for(names.clone())?.into_iter().try_for_each(|position| self.add_node(position))?;
        names
            .map(|name| self.value(name).ok_or_else(|| err!(Invalid, "nothing computes its output {name:?}")))
            .collect()
    }

    pub fn add_node(&mut self, position: usize) -> Result<()> {
        let node = &self.nodes[position];
        self.nodes_left.set(self.nodes_left.get().spend(1)?);
        self.program.origin = match &self.caller {
            Some(caller) => {
                Origin { position: caller.position, label: format!("{}: {node}", caller.label).into() }
            }
            None => Origin { position, label: node.to_string().into() },
        };
        let outputs = self.lower(node).map_err(|error| error.at(node))?;
        for (index, name) in node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let Some(&value) = outputs.get(index) else {
                bail!(Invalid, "{node}: it cannot give an output {index}")
            };
            self.names.insert(name, value);
        }
        Ok(())
    }

    fn lower(&mut self, node: &Node) -> Result<Values> {
        let mut inputs = Inputs::default();
        for name in &node.inputs {
            inputs.0.push(if name.is_empty() { None } else { Some(self.defined(name)?) });
        }
        let context = self.context.clone();
        if let Some(read) = context.custom_reader(node) {
            return self.program.add_node(read(node)?, inputs);
        }
        if let Some(function) = context.called_by(node) {
            return self.inline(function, node, &inputs);
        }
        let (schema, read) = self.look_up(node)?;
        let facts = self.program.facts(&inputs);
        schema.check(node, &facts)?;

        let enclosing = Enclosing::new(self, node, &facts)?;
        let (reading, captured) =
            (NodeReader::new(node, schema, Some(&enclosing)).read_with(read)?, enclosing.captured_values());
        drop(facts);
        let mut operands = inputs.clone();
        operands.0.extend(captured.into_iter().map(Some));
        match reading.lower(&mut self.program, operands) {
            Err(error) if error.kind() == ErrorKind::Undetermined => {
                self.program.add_node(Arc::new(DeferredLowering::new(node, schema, read)), inputs)
            }
            outputs => outputs,
        }
    }

    fn defined(&self, name: &str) -> Result<ValueId> {
        self.value(name).ok_or_else(|| err!(Invalid, "nothing before it defines its input {name:?}"))
    }

    fn look_up(&self, node: &Node) -> Result<(&'static Schema, Reader)> {
        let (domain, name) = (canonical_domain(&node.domain), node.op_type.as_str());
        let Some(operator) = find(domain, name) else { bail!(Unsupported, "the operator is not supported") };
        // Exporters omit opset imports, because ONNX Runtime then assumes the newest version.
        let implied = || schema::newest_opset(domain).filter(|_| !self.context.model.opsets.is_empty());
        let Some(opset) = self.context.opset(self.opsets, domain).or_else(implied) else {
            bail!(Invalid, "the model does not import its domain {:?}", node.domain)
        };
        let Some(schema) = schema::find(domain, name, opset) else {
            let first = schema::versions(domain, name).first().map_or(0, |schema| schema.since);
            bail!(Invalid, "the model has opset {opset}, but the operator first appeared in {first}")
        };
        Ok((schema, operator.reader))
    }
}

impl<'m> Context<'m> {
    fn new(model: &'m Model, custom: &CustomOperators) -> Self {
        let functions = FunctionIndex::new(&model.functions).into();
        Self { model, functions, custom: custom.clone(), body_inputs: RefCell::default() }
    }

    fn called_by(&self, node: &Node) -> Option<&'m Function> {
        self.functions.position(&self.model.functions, node).map(|position| &self.model.functions[position])
    }

    fn custom_reader(&self, node: &Node) -> Option<&CustomReader> {
        let key = || (canonical_domain(&node.domain).to_owned(), node.op_type.clone());
        if self.custom.is_empty() { None } else { self.custom.get(&key()) }
    }

    fn opset(&self, of_function: &[OpsetImport], domain: &str) -> Option<i64> {
        version_in(of_function, domain).or_else(|| self.model.opset(domain))
    }
}
