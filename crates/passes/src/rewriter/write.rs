//! The [`Writer`] implementation: new nodes come in the form of any opset, and are converted to the target opset.

use sardonyx_graph::version_in;
use sardonyx_ir::{Arg, BodyWriter};
use sardonyx_ops::schema::{self, Schema};

use crate::convert::{NEWEST_OPSET, convert_node};
use crate::grad::Tape;
use crate::prelude::*;
use crate::wiring::splice;

/// A new node is constant-folded if its outputs have at most this many elements.
pub const MAX_FOLDED: usize = 64;

impl GraphRewriter {
    /// Folds a node into new initializers, if its outputs are constant and none has over `largest` elements.
    pub fn as_constants(&mut self, node: &Node, largest: usize) -> Option<Vec<String>> {
        let weight = |name: &String| match name.is_empty() {
            true => Some(None),
            false => self.fact(name)?.weight().filter(|weight| weight.len() <= largest).cloned().map(Some),
        };
        let weights: Vec<_> = node.outputs.iter().map(weight).collect::<Option<_>>()?;
        let store = |weight: Option<Weight>| weight.map_or(String::new(), |weight| self.constant(weight));
        Some(weights.into_iter().map(store).collect())
    }

    /// The names of a node's inputs. Each literal becomes a new initializer.
    pub fn name_inputs(&mut self, schema: Option<&Schema>, inputs: &[Arg]) -> Result<Vec<String>> {
        let mut names = Vec::with_capacity(inputs.len());
        for (index, input) in inputs.iter().enumerate() {
            names.push(match input {
                Arg::Name(name) => name.clone(),
                Arg::Constant(tensor) => self.constant(tensor.clone()),
                Arg::Integer(number) => {
                    let dtype = self.type_for_number(schema, inputs, index)?.unwrap_or(DType::I64);
                    self.constant(fitted(Tensor::scalar(*number), dtype)?)
                }
                Arg::Real(number) => {
                    let dtype = self.type_for_number(schema, inputs, index)?.unwrap_or(DType::F32);
                    self.constant(fitted(Tensor::scalar(*number), dtype)?)
                }
            });
        }
        while names.pop_if(|name| name.is_empty()).is_some() {}
        Ok(names)
    }

    fn type_for_number(
        &self,
        schema: Option<&Schema>,
        inputs: &[Arg],
        index: usize,
    ) -> Result<Option<DType>> {
        let Some((schema, parameter)) = schema.and_then(|schema| Some((schema, schema.input(index)?))) else {
            return Ok(None);
        };
        let dtype_of = |input: &Arg| match input {
            Arg::Name(name) if !name.is_empty() => Some(self.dtype(name)),
            Arg::Constant(tensor) => Some(Ok(tensor.dtype())),
            _ => None,
        };
        let is_tied = |&other: &usize| {
            parameter.group != 0 && schema.input(other).is_some_and(|other| other.group == parameter.group)
        };
        if let Some(tied) = (0..inputs.len()).filter(is_tied).find_map(|other| dtype_of(&inputs[other])) {
            return tied.map(Some);
        }
        let first = inputs.iter().find_map(dtype_of).and_then(Result::ok);
        let preferred = match inputs[index] {
            Arg::Real(_) => [first.filter(|dtype| dtype.is_float()), Some(DType::F32)],
            _ => [first.filter(|dtype| dtype.is_float() && schema.name == "Pow"), Some(DType::I64)],
        };
        let mut candidates = preferred.into_iter().flatten().chain(DType::ALL.iter().copied());
        Ok(candidates.find(|&dtype| parameter.allows(dtype)))
    }
}

/// Casts a number to `dtype`. Unless that is a float type, the cast must be exact.
fn fitted(number: Tensor, dtype: DType) -> Result<Tensor> {
    let cast = number.cast(dtype)?;
    if dtype.is_float() || (dtype != DType::String && cast.cast(DType::F64)? == number.cast(DType::F64)?) {
        return Ok(cast);
    }
    let shown = number.cast(DType::String)?.as_strings()?.concat();
    Err(err!(Input, "the number {shown} is no {dtype}").with_hint("cast the other operand first"))
}

impl Writer for GraphRewriter {
    fn write(
        &mut self,
        op_type: &str,
        inputs: Vec<Arg>,
        attributes: Vec<Attribute>,
        outputs: usize,
    ) -> Result<Vec<String>> {
        let schema = schema::find("", op_type, NEWEST_OPSET);
        let mut node = Node::new(op_type, self.name_inputs(schema, &inputs)?, vec![op_type.into(); outputs]);
        let default = |name: &str| schema?.attribute(name)?.default();
        node.attributes = attributes;
        node.attributes.retain(|attribute| default(&attribute.name).as_ref() != Some(&attribute.value));
        self.add(node, NEWEST_OPSET)
    }

    fn subgraph(&mut self, inputs: &[Fact], body: BodyWriter) -> Result<Graph> {
        let (graph, names) = self.open_subgraph(&inputs.iter().map(Fact::to_type).collect_vec())?;
        let outputs = body(self, &names).inspect_err(|_| self.abandon())?;
        self.close_subgraph(graph, &outputs)
    }

    fn add(&mut self, mut node: Node, version: i64) -> Result<Vec<String>> {
        let op_type = node.op_type.clone();
        let in_context = |error: Error| error.at(format_args!("it needs {op_type}"));
        node.name.clear();
        node.annotations = Default::default();
        for name in node.outputs.iter_mut().filter(|name| !name.is_empty()) {
            *name = self.fresh_name(&op_type);
        }
        // Subgraphs are always in the target opset already.
        let reading = node.subgraphs().next().and_then(|_| self.opset(&node.domain)).unwrap_or(version);
        match self.env.infer_node(&node, Some(reading)) {
            Err(error) if node.subgraphs().next().is_none() => return Err(in_context(error)),
            _ => {}
        }
        match self.as_constants(&node, MAX_FOLDED) {
            Some(constants) => Ok(constants),
            None => convert_node(self, &node, version).map_err(in_context),
        }
    }

    fn store_weight(&mut self, weight: Weight) -> String {
        self.constant(weight)
    }

    fn fresh_name(&mut self, kind: &str) -> String {
        self.names.fresh(&if self.stem.is_empty() { kind.into() } else { format!("{}/{kind}", self.stem) })
    }

    fn inline(&mut self, graph: &Graph, inputs: &[String]) -> Result<Vec<String>> {
        let outputs: Vec<_> = graph.outputs.iter().map(|output| self.names.fresh(&output.name)).collect();
        let part = splice(graph.clone(), inputs, &outputs, &mut self.names);
        self.include(part).map(|()| outputs)
    }

    fn differentiate(
        &mut self,
        graph: &Graph,
        inputs: &[String],
        seeds: &[Option<String>],
        wrt: &[&str],
    ) -> Result<Vec<String>> {
        let mut tape = Tape::new(wrt.iter().copied());
        let outputs = tape.play(self, graph, inputs)?;
        let seeds = outputs.into_iter().zip(seeds).filter_map(|(output, seed)| Some((output, seed.clone()?)));
        let gradients = tape.reverse(self, seeds, wrt)?.into_iter().zip(wrt);
        gradients.map(|(found, name)| found.map_or_else(|| self.full_like(name, 0.0), Ok)).collect()
    }

    fn opset(&self, domain: &str) -> Option<i64> {
        version_in(&self.targets, domain).or_else(|| self.env.opset(domain))
    }

    fn producer(&self, name: &str) -> Option<&Node> {
        let node = self.frame.nodes.get(*self.frame.producers.get(name)?)?;
        node.outputs.iter().any(|output| output == name).then_some(node)
    }

    /// A new value counts as used once, since each is created for one node.
    fn is_used_once(&self, name: &str) -> bool {
        let is_new = || self.producer(name).is_some() || self.is_stored(name);
        let own = self.uses(name).or_else(|| is_new().then_some(1));
        own.is_some_and(|own| own + self.frame.inherited_uses.get(name).unwrap_or(&0) <= 1)
    }

    fn fact(&self, name: &str) -> Option<&Fact> {
        self.env.fact(name)
    }
}
