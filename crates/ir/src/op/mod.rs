//! The [`Op`] and [`Lower`] traits, and the contexts that their methods receive.

mod axes;
mod batch;
mod body;
mod evaluate;
mod fact;
mod infer;
mod run;
mod shapes;
mod types;
#[macro_use]
mod writer;

use std::any::Any;
use std::borrow::Cow;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

pub use axes::{around_axis, broadcast_shapes, resolve_axes, resolve_axis, transposed_axes, transposed_axis};
pub use batch::BatchAxis;
pub use body::{Body, BodyPlan};
pub use evaluate::{InferredOutputs, evaluate, evaluate_until};
pub use fact::{Contents, Fact};
pub use infer::{Assumption, Infer, Ints, ints_of, missing_input, undetermined};
pub use run::{Allocator, Movable, OutputType, Run};

pub use crate::with_movable;
use sardonyx_graph::{Dim, Dims};
pub use sardonyx_kernels::Cancellation;
use sardonyx_kernels::Cpu;
use sardonyx_tensor::{Result, Tensor, bail};
pub use shapes::{check_broadcasts_to, check_shape, may_be_equal};
use smallvec::SmallVec;
pub use types::declared_fact;
pub use writer::{Arg, BodyWriter, ToArg, Writer, signed};

use crate::program::{Program, ValueId};

/// The outputs of a node.
pub type Values = SmallVec<[ValueId; 2]>;

impl From<ValueId> for Values {
    fn from(only: ValueId) -> Self {
        smallvec::smallvec![only]
    }
}

/// Lowers an operator into a program. An [`Op`] adds itself; any other operator adds the ops that it lowers to.
pub trait Lower {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values>;
}

impl<T: Op> Lower for T {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        to.add_node(Arc::new(*self), inputs.clone())
    }
}

/// An operator with a shape rule and a kernel of its own.
pub trait Op: Any + Debug + Send + Sync + SameOp {
    /// Shape inference: validates the inputs, and sets the outputs' types and shapes.
    ///
    /// The rule runs on symbolic shapes when a model is loaded, and again on concrete shapes
    /// before [`run`](Self::run), so the kernel can rely on all that the rule checks.
    fn infer(&self, cx: &mut Infer) -> Result<()>;

    /// The kernel, which must set every output. It is skipped if all outputs are known to be empty.
    fn run(&self, cx: &mut Run) -> Result<()>;

    fn name(&self) -> Cow<'static, str> {
        std::any::type_name::<Self>().rsplit("::").next().unwrap_or_default().into()
    }

    fn output_count(&self) -> usize {
        1
    }

    /// Whether float16 and bfloat16 are cast to float32 around the op, so that its kernel never sees them.
    fn computes_in_f32(&self) -> bool {
        false
    }

    /// Whether constant folding and CSE may apply. By default not with a body, which might be random or never end.
    fn is_pure(&self) -> bool {
        self.bodies().is_empty()
    }

    /// The cost of one output element, if that grows with the inputs. Constant folding skips expensive ops.
    ///
    /// The default assumes that each output row reads all of the prepacked weights.
    fn steps_per_element(&self, cx: &Infer) -> Option<usize> {
        (self.held_bytes() / size_of::<f32>())
            .checked_div(cx.outputs.first()?.shape.as_ref()?.last()?.size()?)
    }

    /// Whether the output is the first input's elements in the same order, whatever its shape.
    fn only_reshapes(&self, _cx: &Infer) -> bool {
        false
    }

    /// Whether the kernel can make its one output by changing this input, which it then gets from
    /// [`Run::take_overwritten`] if nothing else needs it.
    fn overwrites(&self, _cx: &Infer, _input: usize) -> bool {
        false
    }

    /// Whether a change in the last bit of a float input can change an output by far more, as in a comparison.
    ///
    /// The optimiser preserves the rounding of such an input. By default, true if any output is not a float.
    fn is_discontinuous(&self, cx: &Infer) -> bool {
        cx.outputs.iter().any(|output| !output.dtype.is_float())
    }

    /// Whether each output is a long sum of products, as in a matrix product or a convolution.
    fn is_contraction(&self) -> bool {
        false
    }

    /// Data propagation: the op's result on small integer tensors that hold symbolic dimensions.
    fn propagate_shape_values(&self, _cx: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Unknown)
    }

    /// Sinks a transpose: an op that takes data transposed by `permutation`, and gives outputs transposed likewise.
    ///
    /// This lets a channels-last layout spread from one convolution to the next.
    fn propagate_layout(&self, _cx: &Infer, _permutation: &[usize]) -> Result<Option<Replacement>> {
        Ok(None)
    }

    /// What becomes of an axis of an input, if that axis counts samples. An op that [only
    /// reshapes](Self::only_reshapes) needs no rule. Without one, a model's rows are never split or joined.
    ///
    /// An input without samples may have the size 1 on an axis that becomes the batch axis, so the op must broadcast it or
    /// fail. If any other part of such an input differs by sample, the rule must not let the samples through.
    fn batch_axis(&self, _cx: &Infer, _input: usize, _axis: usize) -> Result<BatchAxis> {
        Ok(BatchAxis::Unknown)
    }

    /// The axis of a further output that matches this axis of the first.
    fn batch_axis_in(&self, _output: usize, axis: usize) -> usize {
        axis
    }

    /// The input that gives nothing but the sizes of the output, and so may hold the number of samples.
    fn shape_input(&self) -> Option<usize> {
        None
    }

    /// A replacement that has preprocessed the constant inputs, for example by packing weights.
    fn prepack(&self, _cx: &Infer, _cpu: Cpu) -> Result<Option<Replacement>> {
        Ok(None)
    }

    /// Adds other ops in place of this one, if enough is known: for example, the taken branch of a constant If.
    fn inline(&self, _to: &mut Program, _inputs: &Inputs) -> Result<Option<Values>> {
        Ok(None)
    }

    /// Emits standard ONNX nodes that compute this op, and returns the names of their outputs.
    ///
    /// Ops that other operators lower to implement this, so those can be decomposed for an opset that lacks them.
    fn write(&self, _to: &mut dyn Writer, _inputs: &[String]) -> Result<Vec<String>> {
        bail!(Unsupported, "the operator has no decomposition")
    }

    /// The op's subgraphs.
    fn bodies(&self) -> Vec<&Body> {
        Vec::new()
    }

    /// A copy of the op with its bodies replaced by equivalent ones.
    fn with_bodies(&self, _bodies: Vec<Body>) -> Option<Arc<dyn Op>> {
        None
    }

    /// The arithmetic operations in one run, for profiles.
    fn flops(&self, _cx: &Run) -> u64 {
        0
    }

    /// The bytes of prepacked data that a run reads besides its inputs, for profiles.
    fn held_bytes(&self) -> usize {
        0
    }
}

/// The result of [`Op::propagate_shape_values`].
pub enum ShapeValues {
    Unknown,
    /// The op only moves elements of these inputs to its outputs. Running the kernel on indices shows where.
    Moved(Range<usize>),
    /// The elements of the one output. A boolean is 0 or 1.
    Computed(Vec<Dim>),
}

/// An op that replaces another, with inputs derived from the original's.
pub struct Replacement {
    pub op: Arc<dyn Op>,
    pub inputs: Vec<Operand>,
}

/// An input of a [`Replacement`].
pub enum Operand {
    /// The original op's input with this index, which may be absent.
    Input(usize),
    /// The original op's input, transposed. One of lower rank first gains leading axes, as in broadcasting.
    Transposed(usize),
    Constant(Tensor),
    Absent,
}

impl Replacement {
    pub fn new(op: impl Op, inputs: impl IntoIterator<Item = Operand>) -> Option<Self> {
        Some(Self { op: Arc::new(op), inputs: inputs.into_iter().collect() })
    }
}

/// The inputs of a node. An omitted optional input is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Inputs(pub SmallVec<[Option<ValueId>; 4]>);

impl Inputs {
    pub fn get(&self, index: usize) -> Result<ValueId> {
        self.optional(index).ok_or_else(|| infer::missing_input(index))
    }

    pub fn optional(&self, index: usize) -> Option<ValueId> {
        self.0.get(index).copied().flatten()
    }

    pub fn present(&self) -> impl Iterator<Item = ValueId> + Clone {
        self.0.iter().flatten().copied()
    }
}

impl<T: Into<Option<ValueId>>> FromIterator<T> for Inputs {
    fn from_iter<I: IntoIterator<Item = T>>(inputs: I) -> Self {
        Self(inputs.into_iter().map(Into::into).collect())
    }
}

/// Equality between ops of any types, for CSE.
pub trait SameOp {
    fn same_as(&self, other: &dyn Any) -> bool;
}

impl<T: Any + PartialEq> SameOp for T {
    fn same_as(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl dyn Op {
    pub fn is<T: Op>(&self) -> bool {
        self.downcast::<T>().is_some()
    }

    pub fn downcast<T: Op>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

/// Large prepacked data inside an op, which is compared by address and not printed.
pub struct Shared<T: ?Sized>(Arc<T>);

impl<T> Shared<T> {
    pub fn new(data: T) -> Self {
        Self(Arc::new(data))
    }
}

impl<T: ?Sized> Shared<T> {
    pub fn into_inner(self) -> Arc<T> {
        self.0
    }
}

impl<T: ?Sized> From<Arc<T>> for Shared<T> {
    fn from(data: Arc<T>) -> Self {
        Self(data)
    }
}

impl<T: ?Sized> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: ?Sized> Debug for Shared<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// A concrete shape as a symbolic one.
pub fn dims_of(shape: &[usize]) -> Dims {
    shape.iter().map(|&size| size.into()).collect()
}
