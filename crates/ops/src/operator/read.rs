//! Attribute parsing: [`NodeReader`] checks a node's attributes, and [`Read`] turns them into an operator's struct.

use sardonyx_graph::canonical_domain;

use crate::import::Enclosing;
use crate::prelude::*;
use crate::schema::{self, Schema, is_private};

/// Parses a node of any opset version into its operator's version-independent struct.
pub trait Read: Sized {
    /// An attribute that `read` does not look at is an error, so none is ever silently ignored.
    fn read(node: &mut NodeReader) -> Result<Self>;
}

/// Reads a node's attributes, as [`Read::read`] does, with the result's type erased.
pub type Reader = fn(&mut NodeReader) -> Result<Lowering>;

pub type Lowering = Box<dyn Lower>;

/// A lowering by a function that gives one output or several. Never fails: the `Result` lets it end a [`Reader`].
pub fn lowering<R: Into<Values>>(
    lower: impl FnOnce(&mut Program, &Inputs) -> Result<R> + 'static,
) -> Result<Lowering> {
    struct FromFn<F>(F);
    impl<R: Into<Values>, F: FnOnce(&mut Program, &Inputs) -> Result<R>> Lower for FromFn<F> {
        fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
            self.0(to, inputs).map(Into::into)
        }
    }
    Ok(Box::new(FromFn(lower)))
}

/// A [`lowering`] that sees 16-bit floats as `f32`, and whose output is rounded once, to the first input's type.
pub fn lowering_in_f32(
    lower: impl FnOnce(&mut Program, &Inputs) -> Result<ValueId> + 'static,
) -> Result<Lowering> {
    lowering(|to, inputs| {
        let (dtype, wide) = (to.dtype(inputs.get(0)?), to.widen_all(inputs)?);
        lower(to, &wide).and_then(|output| to.cast(output, dtype))
    })
}

/// The parsed attributes of a node of a graph.
pub fn parse<T: Read>(graph: &dyn Writer, node: &Node) -> Result<T> {
    T::read(&mut NodeReader::in_graph(graph, node)?)
}

/// The one reader of a node's attributes. It records which of them were read.
pub struct NodeReader<'a> {
    node: &'a Node,
    schema: &'static Schema,
    read: Vec<bool>,
    pub(crate) enclosing: Option<&'a Enclosing<'a>>,
    supplied: Vec<(usize, Tensor)>,
}

/// A parsed node, ready to be lowered.
pub(crate) struct Reading {
    operator: Lowering,
    /// Inputs that newer versions have in place of attributes.
    supplied: Vec<(usize, Tensor)>,
}

impl Reading {
    pub fn lower(self, to: &mut Program, mut inputs: Inputs) -> Result<Values> {
        for (index, tensor) in self.supplied {
            inputs.0.resize(inputs.0.len().max(index + 1), None);
            inputs.0[index] = Some(to.constant(tensor));
        }
        self.operator.lower(to, &inputs)
    }
}

macro_rules! getters {
    ($($name:ident -> $Output:ty, $wanted:literal: $pattern:pat => $value:expr;)*) => {$(
        pub fn $name(&mut self, name: &str) -> Result<Option<$Output>> {
            match self.attribute(name) {
                None => Ok(None),
                Some($pattern) => Ok(Some($value)),
                Some(other) => bail!(Invalid, "its attribute {name:?} is {}, not {}", other.describe(), $wanted),
            }
        }
    )*};
}

impl<'a> NodeReader<'a> {
    pub(crate) fn new(node: &'a Node, schema: &'static Schema, enclosing: Option<&'a Enclosing<'a>>) -> Self {
        Self { node, schema, read: vec![false; node.attributes.len()], enclosing, supplied: Vec::new() }
    }

    /// A reader for a node that is in the graph's own opset.
    pub fn in_graph(graph: &dyn Writer, node: &'a Node) -> Result<Self> {
        Ok(Self::new(node, schema_in(graph, node)?.0, None))
    }

    pub(crate) fn read_with(mut self, read: Reader) -> Result<Reading> {
        let operator = read(&mut self)?;
        self.check_all_read()?;
        Ok(Reading { operator, supplied: self.supplied })
    }

    pub fn op_type(&self) -> &'static str {
        self.schema.name
    }

    /// The opset in which this version of the operator first appeared.
    pub fn version(&self) -> i64 {
        self.schema.since
    }

    /// Whether this version of the operator has such an attribute.
    pub fn takes(&self, attribute: &str) -> bool {
        self.schema.attribute(attribute).is_some()
    }

    pub fn has_input(&self, index: usize) -> bool {
        self.node.inputs.get(index).is_some_and(|name| !name.is_empty())
    }

    pub fn has_output(&self, index: usize) -> bool {
        self.node.outputs.get(index).is_some_and(|name| !name.is_empty())
    }

    /// The number of inputs, including omitted ones.
    pub fn input_count(&self) -> usize {
        self.node.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.node.outputs.len()
    }

    /// Gives the node a constant input, so that an old version's attribute takes the newest version's form.
    pub fn supply_input(&mut self, index: usize, tensor: Tensor) {
        self.supplied.push((index, tensor));
    }

    /// Turns a list-of-integers attribute into a constant input, if the node has that attribute.
    pub fn ints_as_input(&mut self, name: &str, index: usize) -> Result<()> {
        if let Some(ints) = self.ints(name)? {
            self.supply_input(index, Tensor::vector(ints.to_vec()));
        }
        Ok(())
    }

    /// An attribute of any type. This counts as reading it.
    pub fn attribute(&mut self, name: &str) -> Option<&'a AttributeValue> {
        let index = self.node.attributes.iter().position(|attribute| attribute.name == name)?;
        self.read[index] = true;
        Some(&self.node.attributes[index].value)
    }

    getters! {
        int -> i64, "an integer": AttributeValue::Int(value) => *value;
        float -> f32, "a float": AttributeValue::Float(value) => *value;
        string -> &'a str, "a string": AttributeValue::String(bytes) => text(bytes)?;
        tensor -> Tensor, "a tensor": AttributeValue::Tensor(tensor) => tensor.weight.tensor()?;
        ints -> &'a [i64], "a list of integers": AttributeValue::Ints(values) => values;
        floats -> &'a [f32], "a list of floats": AttributeValue::Floats(values) => values;
        strings -> Vec<&'a str>, "a list of strings":
            AttributeValue::Strings(all) => all.iter().map(|bytes| text(bytes)).collect::<Result<_>>()?;
    }

    /// An attribute, or else the schema's default: `node.or_default("axis", AttributeValue::as_int)`.
    pub fn or_default<T>(&mut self, name: &str, get: impl Fn(&AttributeValue) -> Option<T>) -> Result<T> {
        let default = self.schema.attribute(name).and_then(|formal| formal.default());
        let value = self.attribute(name).or(default.as_ref()).and_then(get);
        value.ok_or_else(|| err!(Invalid, "its attribute {name:?} is missing, or of the wrong type"))
    }

    /// An integer attribute as a boolean.
    pub fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |value| value != 0))
    }

    /// An integer attribute that names an element type.
    pub fn dtype(&mut self, name: &str) -> Result<Option<DType>> {
        let unknown = |code| err!(Invalid, "its attribute {name:?} is {code}, which is no element type");
        self.int(name)?.map(|code| DType::from_code(code).ok_or_else(|| unknown(code))).transpose()
    }

    /// A string attribute that must be one of `choices`. The first choice is the default.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.string(name)?;
        let chosen = choices.iter().find(|(choice, _)| given.is_none_or(|given| given == *choice));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
            err!(Invalid, "its attribute {name:?} is {:?}", given.unwrap_or_default())
                .with_detail(format!("it can be: {}", names.join(", ")))
        })
    }

    /// An attribute that has no default: `node.required("axis", NodeReader::int)`.
    pub fn required<T>(&mut self, name: &str, get: fn(&mut Self, &str) -> Result<Option<T>>) -> Result<T> {
        get(self, name)?.ok_or_else(|| err!(Invalid, "it lacks the attribute {name:?}"))
    }

    pub fn graph(&mut self, name: &str) -> Result<&'a Graph> {
        match self.attribute(name) {
            Some(AttributeValue::Graph(graph)) => Ok(graph),
            _ => bail!(Invalid, "it lacks the subgraph {name:?}"),
        }
    }

    /// The inferred type and shape of an input, which a control-flow operator needs to import its subgraph.
    pub fn fact(&self, input: usize) -> Result<&'a Fact> {
        self.enclosing.and_then(|node| *node.facts.get(input)?).ok_or_else(|| missing_input(input))
    }

    /// Imports a subgraph, given the facts of its formal inputs. Its implicit inputs are appended to the node's inputs.
    pub fn body(&mut self, name: &str, inputs: &[Fact]) -> Result<Body> {
        let graph = self.graph(name)?;
        let enclosing = self
            .enclosing
            .ok_or_else(|| err!(Unsupported, "it needs the model to declare the shapes of its inputs"))?;
        let program =
            enclosing.import(name, graph, inputs).map_err(|error| error.at(format_args!("its {name}")))?;
        let declared =
            graph.outputs.iter().map(|output| Fact::of_type(output.ty.as_ref()?, false)?.shape).collect();
        Ok(Body {
            declared,
            captures: program.inputs().len() - inputs.len(),
            program: Arc::new(program),
            plan: None,
        })
    }

    fn check_all_read(&self) -> Result<()> {
        let names = self.node.attributes.iter().map(|attribute| attribute.name.as_str());
        // The first opsets had a hint about memory reuse, which changes no result.
        let matters = |name: &str| name != "consumed_inputs" && !is_private(name);
        match names.zip(&self.read).find(|(name, read)| !**read && matters(name)) {
            Some((name, _)) => Err(self.unread(name)),
            None => Ok(()),
        }
    }

    fn unread(&self, name: &str) -> Error {
        if self.node.attributes.iter().filter(|attribute| attribute.name == name).count() > 1 {
            return err!(Invalid, "it has the attribute {name:?} twice");
        }
        err!(Unsupported, "its attribute {name:?} is not supported here")
    }
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| err!(Invalid, "one of its attributes is not valid UTF-8"))
}

/// A node's schema in a graph, and the graph's opset.
pub(super) fn schema_in(graph: &dyn Writer, node: &Node) -> Result<(&'static Schema, i64)> {
    let domain = canonical_domain(&node.domain);
    let found =
        graph.opset(domain).and_then(|opset| Some((schema::find(domain, &node.op_type, opset)?, opset)));
    found.ok_or_else(|| err!(Unsupported, "the opset has no such operator"))
}
