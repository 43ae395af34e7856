//! Emitting standard ONNX nodes, for decompositions, version adapters and gradients.

use sardonyx_graph::{Attribute, Graph, Node, Weight};
use sardonyx_tensor::Error;

use crate::prelude::*;

/// An input of a node that is being written.
#[derive(Clone, Debug)]
pub enum Arg {
    /// A value's name. An empty name omits the input.
    Name(String),
    Constant(Tensor),
    /// A number of the type that the schema's type constraint ties it to, or else of the first input's type.
    Real(f64),
    /// An integer of the type that the schema's type constraint ties it to, or else `i64`.
    Integer(i64),
}

/// A value that can be an input in [`op!`](crate::op!).
pub trait ToArg {
    fn to_arg(&self) -> Arg;
}

macro_rules! args {
    ($($type:ty: $value:ident => $arg:expr;)*) => {$(
        impl ToArg for $type {
            fn to_arg(&self) -> Arg {
                let $value = self;
                $arg
            }
        }
    )*};
}

args! {
    Arg: arg => arg.clone();
    str: name => Arg::Name(name.into());
    String: name => Arg::Name(name.clone());
    Tensor: tensor => Arg::Constant(tensor.clone());
    Vec<i64>: values => Arg::Constant(Tensor::vector(values.clone()));
    f64: number => Arg::Real(*number);
    f32: number => Arg::Real((*number).into());
    i64: number => Arg::Integer(*number);
    i32: number => Arg::Integer((*number).into());
}

impl<const N: usize> ToArg for [i64; N] {
    fn to_arg(&self) -> Arg {
        self.to_vec().to_arg()
    }
}

impl<T: ToArg + ?Sized> ToArg for &T {
    fn to_arg(&self) -> Arg {
        T::to_arg(self)
    }
}

/// Emits a node, given in its form at the newest opset, and returns the name of its output.
///
/// Example: `op!(to, Gather(x, [0, 2]; axis = 1))`. `..list` passes a whole list of inputs, and a computed
/// operator name goes in parentheses. `op!(to, Split(..list) => count)` returns the names of several outputs.
#[macro_export]
macro_rules! op {
    (@name ($name:expr)) => { $name };
    (@name $name:ident) => { stringify!($name) };
    ($to:expr, $op:tt(..$inputs:expr $(; $($key:ident = $value:expr),+)?) => $count:expr) => {{
        let inputs = $inputs.iter().map($crate::ToArg::to_arg).collect();
        let attributes = vec![$($(::sardonyx_graph::Attribute::new(stringify!($key), $value.into())),+)?];
        $to.write($crate::op!(@name $op), inputs, attributes, $count)
    }};
    ($to:expr, $op:tt(..$($arguments:tt)+)) => {
        $crate::op!($to, $op(..$($arguments)+) => 1).map(|mut outputs| outputs.remove(0))
    };
    ($to:expr, $op:tt($($input:expr),+ $(; $($key:ident = $value:expr),+)?)) => {
        $crate::op!($to, $op(..[$($crate::ToArg::to_arg(&$input)),+] $(; $($key = $value),+)?))
    };
}

/// Emits the nodes of a subgraph. Takes the names of its inputs, and returns those of its outputs.
pub type BodyWriter<'a> = &'a mut dyn FnMut(&mut dyn Writer, &[String]) -> Result<Vec<String>>;

/// A graph under construction, which converts each new node to its own opset.
pub trait Writer {
    /// Emits a node, given in its form at the newest opset, and returns the names of its `outputs` outputs.
    fn write(
        &mut self,
        op_type: &str,
        inputs: Vec<Arg>,
        attributes: Vec<Attribute>,
        outputs: usize,
    ) -> Result<Vec<String>>;

    /// Emits a node, given in its form at `opset`, and returns the names of its outputs.
    fn add(&mut self, node: Node, opset: i64) -> Result<Vec<String>>;

    /// Adds an initializer, which may be computed lazily.
    fn store_weight(&mut self, weight: Weight) -> String;

    /// A name that no value has yet.
    fn fresh_name(&mut self, kind: &str) -> String;

    fn subgraph(&mut self, inputs: &[Fact], body: BodyWriter) -> Result<Graph>;

    /// Copies a graph's nodes into the current graph, and returns the names of its outputs.
    fn inline(&mut self, graph: &Graph, inputs: &[String]) -> Result<Vec<String>>;

    /// Inlines a graph and its backward pass. `seeds` are its outputs' gradients; returns the gradients of `wrt`.
    fn differentiate(
        &mut self,
        graph: &Graph,
        inputs: &[String],
        seeds: &[Option<String>],
        wrt: &[&str],
    ) -> Result<Vec<String>>;

    /// The version of a domain that new nodes must fit.
    fn opset(&self, domain: &str) -> Option<i64>;

    /// The node that computes a value, among those that the current graph has so far.
    fn producer(&self, name: &str) -> Option<&Node>;

    /// Whether a value has at most one use. False if that is unknown, as for an outer-scope value.
    fn is_used_once(&self, name: &str) -> bool;

    fn fact(&self, name: &str) -> Option<&Fact>;

    fn constant(&mut self, tensor: Tensor) -> String {
        self.store_weight(tensor.into())
    }

    fn dtype(&self, name: &str) -> Result<DType> {
        let tensor = self.fact(name).filter(|fact| fact.container.is_none());
        tensor.map(|fact| fact.dtype).ok_or_else(|| unknown("type", name))
    }

    fn dims(&self, name: &str) -> Result<Dims> {
        self.fact(name).and_then(|fact| fact.shape.clone()).ok_or_else(|| unknown("rank", name))
    }

    fn rank(&self, name: &str) -> Result<usize> {
        Ok(self.dims(name)?.len())
    }

    fn tensor(&self, name: &str) -> Result<Tensor> {
        let weight = self.fact(name).and_then(Fact::weight);
        weight.ok_or_else(|| err!(Unsupported, "{name:?} would have to be a constant"))?.tensor()
    }

    fn ints(&self, name: &str) -> Result<Vec<i64>> {
        Ok(self.tensor(name)?.cast(DType::I64)?.as_slice::<i64>()?.to_vec())
    }

    fn cast(&mut self, name: &str, dtype: DType) -> Result<String> {
        if self.dtype(name) == Ok(dtype) { Ok(name.into()) } else { op!(self, Cast(name; to = dtype)) }
    }

    /// A tensor filled with `number`, with the shape and type of `like`.
    fn full_like(&mut self, like: &str, number: f64) -> Result<String> {
        op!(self, Expand(Tensor::scalar(number).cast(self.dtype(like)?)?, op!(self, Shape(like))?))
    }

    fn reshape_like(&mut self, value: &str, like: &str) -> Result<String> {
        op!(self, Reshape(value, op!(self, Shape(like))?; allowzero = 1i64))
    }

    /// The size of an axis, as a scalar.
    fn size(&mut self, name: &str, axis: i64) -> Result<String> {
        op!(self, Gather(op!(self, Shape(name))?, axis))
    }
}

fn unknown(what: &str, name: &str) -> Error {
    err!(Unsupported, "the {what} of {name:?} is not known")
}

/// Axes as the `i64` list that an attribute holds.
pub fn signed(axes: impl IntoIterator<Item = usize>) -> Vec<i64> {
    axes.into_iter().map(|axis| axis as i64).collect()
}
