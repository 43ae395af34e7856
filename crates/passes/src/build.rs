//! [`Builder`]: creating a model from scratch, or extending one.

use sardonyx_ir::Arg;
use sardonyx_ops::import::Definitions;
use sardonyx_ops::schema;
use sardonyx_tensor::ErrorKind;

use crate::check::{check_node, validate};
use crate::compose::adopt_part;
use crate::convert::{NEWEST_OPSET, check_target, least_ir_version, set_ir_version};
use crate::extract::{is_complete, remove_port_value_infos};
use crate::prelude::*;
use crate::wiring::{
    elide_identities, eliminate_dead_code, rename_in_node, splice, uniquify_node_names, why_unavailable,
};
use crate::wording::{counted, no_such, suggest};

/// Builds a model node by node, referring to values by name. A step that fails changes nothing.
pub struct Builder {
    rewriter: GraphRewriter,
    /// Everything but the nodes and the new initializers, which are in `rewriter`.
    model: Model,
    source: Option<Model>,
    /// The subgraphs that are being written, from the outermost.
    open: Vec<Graph>,
    /// The requested outputs, each with the value that it exposes.
    outputs: Vec<(ValueInfo, String)>,
    /// Generated names, which are renamed if the caller wants one of them for an output.
    generated: HashSet<String>,
}

impl Builder {
    pub fn new(opset: i64) -> Result<Self> {
        check_target(opset)?;
        let model = Model {
            ir_version: 4,
            opsets: vec![OpsetImport::new("", opset)],
            producer_name: "sardonyx".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: Graph { name: "main".into(), ..Graph::default() },
            ..Model::default()
        };
        Self::on(model, None)
    }

    pub fn extending(source: &Model) -> Result<Self> {
        let mut model = source.clone();
        if model.opset("").is_none() {
            model.opsets.push(OpsetImport::new("", 11));
        }
        Self::on(model, Some(source.clone()))
    }

    fn on(mut model: Model, source: Option<Model>) -> Result<Self> {
        let mut rewriter = GraphRewriter::reopen(&mut model, Trust::Shapes)?;
        rewriter.stem.clear();
        Ok(Self { rewriter, model, source, open: vec![], outputs: vec![], generated: HashSet::new() })
    }

    pub fn opset(&self) -> i64 {
        self.model.opset("").unwrap_or(NEWEST_OPSET)
    }

    /// What is known of a value. Fails if the value is not in scope.
    pub fn fact(&self, name: &str) -> Result<Option<&Fact>> {
        if self.rewriter.env.is_defined(name) {
            return Ok(self.rewriter.fact(name));
        }
        if self.rewriter.names.contains(name) {
            bail!(Input, "the value {name:?} exists only inside a subgraph, and cannot be used outside it");
        }
        let names = self.source.iter().flat_map(|source| source.graph.defined_names());
        Err(no_such("value", name, names))
    }

    /// Reserves a name in the main graph.
    fn claim(&mut self, name: &str, what: &str) -> Result<()> {
        if !self.open.is_empty() {
            bail!(Input, "{what} belongs to the main graph, and cannot be added inside a subgraph");
        }
        if name.is_empty() || !self.rewriter.names.take(name) {
            bail!(Input, "{what} cannot be named {name:?}: {}", why_unavailable(name));
        }
        Ok(())
    }

    pub fn input(&mut self, name: &str, ty: Type) -> Result<()> {
        self.claim(name, "an input")?;
        let input = ValueInfo::new(name, ty);
        self.rewriter.env.declare(&input);
        self.model.graph.inputs.push(input);
        Ok(())
    }

    pub fn weight(&mut self, name: &str, tensor: Tensor) -> Result<()> {
        self.claim(name, "a weight")?;
        self.rewriter.env.define_constant(name, tensor.clone().into());
        self.rewriter.store(Initializer::new(name, tensor));
        Ok(())
    }

    pub fn constant(&mut self, tensor: Tensor) -> String {
        self.rewriter.constant(tensor)
    }

    /// Imports an opset, so that nodes of its domain can be added.
    pub fn import(&mut self, domain: &str, version: i64) -> Result<()> {
        match self.model.opset(domain) {
            Some(own) if own != version => {
                bail!(Input, "the model has version {own} of the domain {domain:?}, not {version}")
            }
            Some(_) => {}
            None => self.model.opsets.push(OpsetImport::new(domain, version)),
        }
        self.rewriter.env.definitions = Definitions::of(&self.model);
        Ok(())
    }

    /// Declares the type of a value for which it cannot be inferred.
    pub fn declare(&mut self, name: &str, ty: Type) -> Result<()> {
        self.fact(name)?;
        let value = ValueInfo::new(name, ty);
        self.rewriter.env.declare(&value);
        self.open.last_mut().unwrap_or(&mut self.model.graph).value_infos.push(value);
        Ok(())
    }

    /// Adds a node, given in its form at `version` of its domain, which defaults to the model's.
    ///
    /// If the operator is newer than that, its first version is used. `node.inputs` is ignored, and only the length
    /// of `node.outputs` matters.
    pub fn node(&mut self, mut node: Node, inputs: &[Arg], version: Option<i64>) -> Result<Vec<String>> {
        let (domain, op_type) = (canonical_domain(&node.domain).to_owned(), node.op_type.clone());
        let Some(opset) = self.model.opset(&domain) else {
            return Err(err!(Input, "the model does not import the domain {domain:?}")
                .with_hint("import it first, with its version"));
        };
        let is_call = self.rewriter.env.definitions.callee(&node).is_some();
        let first = schema::versions(&domain, &op_type)
            .iter()
            .find(|schema| schema.is_standard && !schema.deprecated);
        let version = version.unwrap_or(opset).max(first.map_or(0, |first| first.since));
        let schema = schema::find(&domain, &op_type, version).filter(|_| !is_call);
        if schema.is_none() && domain.is_empty() && !is_call {
            let names =
                schema::all().iter().filter(|schema| schema.domain.is_empty()).map(|schema| schema.name);
            return Err(suggest(err!(Input, "there is no operator named {op_type:?}"), &op_type, names));
        }
        schema.into_iter().for_each(|schema| fit_attributes(&mut node, schema));
        self.attempt(inputs, |rewriter| {
            node.inputs = rewriter.name_inputs(schema, inputs)?;
            node.outputs.iter_mut().for_each(|name| *name = rewriter.fresh_name(&op_type));
            schema.map_or(Ok(()), |schema| check_node(&node, schema))?;
            if version != opset && schema.is_some() {
                return rewriter.add(node, version);
            }
            match rewriter.env.infer_node(&node, None) {
                Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
                _ => rewriter.push(node.clone()),
            }
            Ok(node.outputs)
        })
        .map_err(|error| error.at(op_type.escape_debug()))
    }

    /// Adds a standard node, given in its form at the newest opset, and converts it to the model's opset.
    pub fn newest(&mut self, op_type: &str, inputs: &[Arg], attributes: Vec<Attribute>) -> Result<String> {
        self.attempt(inputs, |rewriter| rewriter.write(op_type, inputs.to_vec(), attributes, 1))
            .map(|mut outputs| outputs.remove(0))
    }

    /// Inlines another model on these inputs, in order, and returns its outputs.
    pub fn call(&mut self, callee: &Model, inputs: &[Arg]) -> Result<Vec<String>> {
        let wanted: Vec<_> = callee.graph.required_inputs().collect();
        if wanted.len() != inputs.len() {
            bail!(Input, "the model takes {}, but is given {}", counted(wanted.len(), "input"), inputs.len());
        }
        let mut model = self.model.clone();
        let part = adopt_part(&mut model, callee)?;
        let outputs = self.attempt(inputs, |rewriter| {
            let names = rewriter.name_inputs(None, inputs)?;
            for (input, name) in wanted.iter().zip(&names) {
                let types = rewriter.fact(name).map(Fact::to_type).zip(input.ty.as_ref());
                if let Some((given, wanted)) =
                    types.filter(|(given, wanted)| crate::compose::difference(given, wanted).is_some())
                {
                    bail!(Input, "the model's input {:?} takes {wanted}, but is given {given}", input.name);
                }
            }
            let outputs: Vec<_> =
                part.graph.outputs.iter().map(|output| rewriter.names.fresh(&output.name)).collect();
            let declared = part.graph.outputs.clone();
            rewriter.env.definitions = Definitions::of(&model);
            let part = splice(part.graph, &names, &outputs, &mut rewriter.names);
            rewriter.include(part)?;
            for (name, ValueInfo { ty, .. }) in outputs.iter().zip(declared) {
                if rewriter.fact(name).is_none_or(|fact| fact.container.is_none() && fact.shape.is_none()) {
                    rewriter.env.declare(&ValueInfo::new(name, ty));
                }
            }
            Ok(outputs)
        })?;
        self.model = model;
        Ok(outputs)
    }

    fn attempt(
        &mut self,
        inputs: &[Arg],
        step: impl FnOnce(&mut GraphRewriter) -> Result<Vec<String>>,
    ) -> Result<Vec<String>> {
        for input in inputs {
            match input {
                Arg::Name(name) if !name.is_empty() => _ = self.fact(name)?,
                _ => {}
            }
        }
        let first = self.rewriter.nodes().len();
        let outputs = step(&mut self.rewriter).inspect_err(|_| self.rewriter.truncate(first))?;
        self.generated
            .extend(self.rewriter.nodes()[first..].iter().flat_map(Node::named_outputs).map(String::from));
        Ok(outputs)
    }

    /// Starts a subgraph, which receives all new nodes until it is closed, and returns its inputs.
    pub fn open_subgraph(&mut self, inputs: &[Type]) -> Result<Vec<String>> {
        let (graph, names) = self.rewriter.open_subgraph(inputs)?;
        self.open.push(graph);
        Ok(names)
    }

    /// Ends the innermost subgraph, even if the call fails.
    pub fn close_subgraph(&mut self, outputs: Result<Vec<String>>) -> Result<Graph> {
        let graph = self.open.pop().ok_or_else(|| err!(Input, "no subgraph is being written"))?;
        let outputs = outputs
            .and_then(|names| names.iter().try_for_each(|name| self.fact(name).map(drop)).map(|()| names));
        let outputs = outputs.inspect_err(|_| self.rewriter.abandon())?;
        self.rewriter.close_subgraph(graph, &outputs)
    }

    pub fn output(&mut self, name: &str, value: &str) -> Result<()> {
        let output = ValueInfo::new(name, self.fact(value)?.map(Fact::to_type));
        let mut listed = self.model.graph.outputs.iter().chain(self.outputs.iter().map(|(port, _)| port));
        if listed.any(|port| port.name == name) {
            bail!(Input, "the model has an output named {name:?} already");
        }
        // A generated name that clashes is renamed when the model is built.
        if !self.open.is_empty() || (name != value && !self.generated.contains(name)) {
            self.claim(name, "an output")?;
        }
        self.outputs.push((output, value.into()));
        Ok(())
    }

    /// The model so far, which may have outputs of unknown rank, and has not been checked.
    pub fn fragment(&self) -> Result<Model> {
        if !self.open.is_empty() {
            bail!(Input, "the model cannot be built from inside one of its subgraphs");
        }
        let (mut model, mut names) = (self.model.clone(), self.rewriter.names.clone());
        let graph = &mut model.graph;
        let in_the_way = self
            .outputs
            .iter()
            .filter(|(output, value)| output.name != *value && self.generated.contains(&output.name));
        let renaming =
            in_the_way.map(|(output, _)| (output.name.clone(), names.fresh(&output.name))).collect();
        self.rewriter.write_into(graph);
        graph.nodes.iter_mut().for_each(|node| rename_in_node(node, &renaming));
        for (output, value) in &self.outputs {
            if output.name != *value {
                graph.nodes.push(Node::identity(renaming.get(value).unwrap_or(value), &output.name));
            }
            graph.outputs.push(output.clone());
        }
        elide_identities(graph, |name| self.source.is_none() || self.generated.contains(name));
        eliminate_dead_code(graph, |name| self.rewriter.uses(name).is_some());
        remove_port_value_infos(graph);
        uniquify_node_names(&mut graph.nodes);
        let least = least_ir_version(&model);
        set_ir_version(&mut model, least.max(self.source.as_ref().map_or(4, |source| source.ir_version)));
        Ok(model)
    }

    pub fn build(&self) -> Result<Model> {
        let model = self.fragment()?;
        if model.graph.outputs.is_empty() {
            return Err(err!(Input, "the model has no output").with_hint("name one with `output`"));
        }
        if let Some((output, _)) = self.outputs.iter().find(|(output, _)| !is_complete(output)) {
            let error = err!(Input, "the type or rank of the output {:?} is not known", output.name);
            return Err(error.with_hint("`declare` the value's type before making it an output"));
        }
        validate(model, &self.source)
    }
}

/// Converts integer attributes to floats where the schema wants floats, as most languages would.
fn fit_attributes(node: &mut Node, schema: &schema::Schema) {
    for Attribute { name, value, .. } in &mut node.attributes {
        let wants = |like: AttributeValue| {
            schema.attribute(name).is_some_and(|formal| formal.type_code == like.type_code())
        };
        match value {
            AttributeValue::Int(number) if wants(0f32.into()) => *value = (*number as f32).into(),
            AttributeValue::Ints(all) if wants(AttributeValue::Floats(Vec::new())) => {
                *value = AttributeValue::Floats(all.iter().map(|&number| number as f32).collect());
            }
            _ => {}
        }
    }
}
