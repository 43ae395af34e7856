//! The type environment: a scoped symbol table with the inferred type, shape and constant value of each name.

use sardonyx_graph::version_in;
use sardonyx_ir::program::ValueId;
use sardonyx_ir::{Program, declared_fact};
use sardonyx_kernels::Cpu;
use sardonyx_ops::import::{BodyInputs, Definitions};
use sardonyx_ops::schema;

use crate::prelude::*;

/// How far a file's declared types are trusted. Each level includes the levels before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Trust {
    /// The inputs' types and static sizes, and element types that cannot be inferred.
    Inputs,
    /// Ranks that cannot be inferred.
    Ranks,
    /// Symbolic dimensions of one name are equal, and a Reshape's computed sizes are not zero.
    ///
    /// This level and the next serve to describe values. No rewrite relies on them, except that freeing an axis
    /// follows a name that it has introduced itself.
    Names,
    /// Shapes that cannot be inferred.
    Shapes,
}

pub struct TypeEnv {
    pub definitions: Definitions,
    program: Program,
    trust: Trust,
    scopes: Vec<Scope>,
    axis_names: Names,
    /// Whether a declared 0 is a real size, as in the standard. Real files write 0 for a dynamic axis.
    pub zero_is_a_size: bool,
}

#[derive(Default)]
struct Scope {
    /// The IR value of each name. `None` if not even its type is known.
    values: HashMap<String, Option<ValueId>>,
    declared: HashMap<String, Type>,
    /// The function's opsets, if this scope is a function body. Such a scope sees no outer values.
    opsets: Option<Vec<OpsetImport>>,
}

impl TypeEnv {
    pub fn new(model: &Model, trust: Trust) -> Result<Self> {
        let mut program = sardonyx_ops::new_program(Cpu::new(1)?);
        program.trusts_reshapes = trust >= Trust::Names;
        let (definitions, axis_names) = (Definitions::of(model), Names::default());
        Ok(Self { definitions, program, trust, scopes: Vec::new(), axis_names, zero_is_a_size: false })
    }

    /// Stops assuming that a Reshape's computed sizes are nonzero (0 copies an input size), at any trust level.
    pub fn doubt_reshapes(&mut self) {
        self.program.trusts_reshapes = false;
    }

    pub fn cpu(&self) -> Cpu {
        self.program.cpu
    }

    /// Opens a graph's scope and defines its initializers. Its inputs get only their trusted declared types.
    pub fn enter(&mut self, graph: &Graph, function: Option<&Function>) {
        let declared = graph.declarations().filter_map(|value| Some((value.name.clone(), value.ty.clone()?)));
        let opsets = function.map(|function| function.opsets.clone());
        self.scopes.push(Scope { values: HashMap::new(), declared: declared.collect(), opsets });
        graph.inputs.iter().for_each(|input| self.fall_back_to_type(&input.name, None));
        self.add_weights(graph);
    }

    pub fn add_weights(&mut self, graph: &Graph) {
        for stored in &graph.initializers {
            self.define_constant(&stored.name, stored.weight.clone());
        }
        for sparse in &graph.sparse_initializers {
            let shape = sardonyx_ir::dims_of(&sparse.shape);
            self.assume(&sparse.values.name, Fact::tensor(sparse.values.weight.dtype(), Some(shape)));
        }
    }

    pub fn leave(&mut self) {
        self.scopes.pop();
    }

    /// The scopes that a node can see, from the innermost.
    fn visible(&self) -> impl Iterator<Item = &Scope> {
        let outermost = self.scopes.iter().rposition(|scope| scope.opsets.is_some()).unwrap_or(0);
        self.scopes[outermost..].iter().rev()
    }

    fn function_opsets(&self) -> &[OpsetImport] {
        self.visible().last().and_then(|scope| scope.opsets.as_deref()).unwrap_or_default()
    }

    /// The opset of the source nodes in the current scope.
    pub fn opset(&self, domain: &str) -> Option<i64> {
        version_in(self.function_opsets(), domain).or_else(|| self.definitions.opset(domain))
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.visible().any(|scope| scope.values.contains_key(name))
    }

    /// The IR value of a name. Names that share one are equal, as in value numbering.
    pub fn value(&self, name: &str) -> Option<ValueId> {
        *self.visible().find_map(|scope| scope.values.get(name))?
    }

    pub fn fact(&self, name: &str) -> Option<&Fact> {
        self.value(name).map(|value| self.fact_of(value))
    }

    pub fn fact_of(&self, value: ValueId) -> &Fact {
        self.program.fact(value)
    }

    pub fn define(&mut self, name: &str, value: Option<ValueId>) {
        if let Some(scope) = self.scopes.last_mut().filter(|_| !name.is_empty()) {
            scope.values.insert(name.into(), value);
        }
    }

    pub fn define_constant(&mut self, name: &str, weight: Weight) {
        let value = self.program.constant(weight);
        self.define(name, Some(value));
    }

    /// Defines an opaque value, equal to no other. If `fact` has no shape, the declared shape is used.
    pub fn assume(&mut self, name: &str, mut fact: Fact) {
        if fact.shape.is_none() && fact.container.is_none() {
            fact.shape = self
                .trusted_type(name)
                .filter(|trusted| trusted.dtype == fact.dtype)
                .and_then(|trusted| trusted.shape);
        }
        let value = self.program.add_input(fact);
        self.define(name, Some(value));
    }

    /// Defines a value with the type that its declaration guarantees.
    pub fn declare(&mut self, value: &ValueInfo) {
        let Ok(mut fact) = declared_fact(value, true) else { return self.define(&value.name, None) };
        for (size, axis) in fact.shape.iter_mut().flatten().zip(value.axes()) {
            match axis.name() {
                // Only the first axis with a name keeps it: that assumes no equality, and keeps shapes readable.
                Some(name) if self.trust < Trust::Names && !self.axis_names.take(name) => {
                    *size = Dim::Unknown
                }
                _ if self.zero_is_a_size && axis.size == AxisSize::Value(0) => *size = Dim::ZERO,
                _ => {}
            }
        }
        self.assume(&value.name, fact);
    }

    fn fall_back_to_type(&mut self, name: &str, dtype: Option<DType>) {
        match dtype.map(|dtype| Fact::tensor(dtype, None)).or_else(|| self.trusted_type(name)) {
            Some(fact) => self.assume(name, fact),
            None => self.define(name, None),
        }
    }

    /// The trusted part of a value's declared type.
    fn trusted_type(&self, name: &str) -> Option<Fact> {
        let ty = self.scopes.last()?.declared.get(name)?;
        let mut fact = declared_fact(&ValueInfo::new(name, ty.clone()), true).ok()?;
        // Many files have an empty shape where they mean an unknown one.
        fact.shape.take_if(|shape| self.trust == Trust::Inputs || shape.is_empty());
        if self.trust < Trust::Shapes {
            fact.shape.iter_mut().flatten().for_each(|size| *size = Dim::Unknown);
        }
        Some(fact)
    }

    /// Shape inference for one node. If it fails or an input is untyped, the outputs get schema or declared types.
    ///
    /// `version` overrides the current scope's opset for the node's domain.
    pub fn infer_node(&mut self, node: &Node, version: Option<i64>) -> Result<BodyInputs> {
        let mut opsets = self.function_opsets().to_vec();
        if let Some(version) = version {
            opsets.retain(|import| canonical_domain(&import.domain) != canonical_domain(&node.domain));
            opsets.push(OpsetImport::new(&node.domain, version));
        }
        let values: Option<_> = node.used_names().map(|name| Some((name, self.value(name)?))).collect();
        let is_bound = !Node::walk(std::slice::from_ref(node)).any(Node::has_references);
        let values = values.filter(|_| is_bound);
        match values.map(|values| self.definitions.add_node(&mut self.program, node, &opsets, values)) {
            Some(Ok((outputs, bodies))) => {
                node.outputs.iter().zip(outputs).for_each(|(name, value)| self.define_computed(name, value));
                Ok(bodies)
            }
            failure => {
                self.fall_back_to_output_types(node, version);
                failure.transpose().map(|_| BodyInputs::new())
            }
        }
    }

    fn define_computed(&mut self, name: &str, value: ValueId) {
        let fact = self.fact_of(value);
        let is_unranked = fact.shape.is_none() && fact.container.is_none();
        if is_unranked && self.trusted_type(name).is_some_and(|trusted| trusted.shape.is_some()) {
            self.assume(name, fact.clone());
        } else {
            self.define(name, Some(value));
        }
    }

    fn fall_back_to_output_types(&mut self, node: &Node, version: Option<i64>) {
        let domain = canonical_domain(&node.domain);
        let opset =
            version.or_else(|| self.opset(domain)).filter(|_| self.definitions.callee(node).is_none());
        let schema = opset.and_then(|opset| schema::find(domain, &node.op_type, opset));
        let cast =
            node.attribute("to").filter(|_| node.is("Cast")).and_then(|to| DType::from_code(to.as_int()?));
        for (index, name) in node.outputs.iter().enumerate() {
            let input_dtype = |input: usize| {
                self.fact(node.input(input)?).filter(|fact| fact.container.is_none()).map(|fact| fact.dtype)
            };
            self.fall_back_to_type(name, cast.or_else(|| schema?.output_dtype(index, input_dtype)));
        }
    }

    /// Defines an output of an If as the join of its branches' outputs, keeping the dimensions that they share.
    pub fn join(&mut self, name: &str, branches: [ValueId; 2]) {
        let [yes, no] = branches.map(|value| self.fact_of(value));
        let Ok(mut fact) = yes.merged(no) else { return };
        let pairs = yes.shape.iter().flatten().zip(no.shape.iter().flatten());
        for (size, (yes, _)) in fact.shape.iter_mut().flatten().zip(pairs).filter(|(_, (yes, no))| yes == no)
        {
            *size = yes.clone();
        }
        self.assume(name, fact);
    }
}
