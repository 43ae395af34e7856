//! Writing standard nodes, which is how an op gets back into a file.

use sardonyx_graph::{Attribute, Graph, Node, Weight};
use sardonyx_tensor::Error;

use crate::prelude::*;

/// An input of a node that is being written.
#[derive(Clone, Debug)]
pub enum Arg {
    /// An empty one leaves the input out.
    Name(String),
    Constant(Tensor),
    /// A number takes the type that the operator ties it to, and otherwise that of the first input.
    Real(f64),
    /// The same, but otherwise `i64`.
    Integer(i64),
}

/// What can stand among the inputs in [`op!`](crate::op!).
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

/// Writes a node as the newest opset has it, and gives the name of its output.
///
/// `op!(to, Gather(x, [0, 2]; axis = 1))`. `..list` stands for a whole list of inputs, and an operator's name
/// that is computed goes in parentheses.
#[macro_export]
macro_rules! op {
    (@name ($name:expr)) => { $name };
    (@name $name:ident) => { stringify!($name) };
    ($to:expr, $op:tt(..$inputs:expr $(; $($key:ident = $value:expr),+)?)) => {{
        let inputs = $inputs.iter().map($crate::ToArg::to_arg).collect();
        let attributes = vec![$($(::sardonyx_graph::Attribute::new(stringify!($key), $value.into())),+)?];
        $to.write($crate::op!(@name $op), inputs, attributes, 1).map(|mut outputs| outputs.remove(0))
    }};
    ($to:expr, $op:tt($($input:expr),+ $(; $($key:ident = $value:expr),+)?)) => {
        $crate::op!($to, $op(..[$($crate::ToArg::to_arg(&$input)),+] $(; $($key = $value),+)?))
    };
}

/// Writes the nodes of a subgraph, from the names of its inputs, and gives those of its outputs.
pub type BodyWriter<'a> = &'a mut dyn FnMut(&mut dyn Writer, &[String]) -> Result<Vec<String>>;

/// A graph that takes nodes as the newest opset has them, whatever its own opset is.
pub trait Writer {
    /// Gives the names of so many outputs.
    fn write(
        &mut self,
        op_type: &str,
        inputs: Vec<Arg>,
        attributes: Vec<Attribute>,
        outputs: usize,
    ) -> Result<Vec<String>>;

    /// Writes a node that has the form of this opset, and gives the names of its outputs.
    fn add(&mut self, node: Node, opset: i64) -> Result<Vec<String>>;

    /// Adds a weight, which may be one that is computed only when it is read.
    fn store_weight(&mut self, weight: Weight) -> String;

    /// A name that no value has yet.
    fn fresh_name(&mut self, kind: &str) -> String;

    fn subgraph(&mut self, inputs: &[Fact], body: BodyWriter) -> Result<Graph>;

    /// Copies a graph's nodes into this one, and gives the names of its outputs.
    fn inline(&mut self, graph: &Graph, inputs: &[String]) -> Result<Vec<String>>;

    /// Inlines a graph and its backward pass. Gives its gradients by `wrt`, from `seeds`, those of its outputs.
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

    /// False where that is not known, as for a value of an outer graph.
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

    /// A number in each place of a value, in its type.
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

/// Axes, as a list attribute has them.
pub fn signed(axes: impl IntoIterator<Item = usize>) -> Vec<i64> {
    axes.into_iter().map(|axis| axis as i64).collect()
}
