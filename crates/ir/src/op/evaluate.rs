//! Eager evaluation of one op: shape inference on concrete values, then the kernel.

use std::sync::Weak;

use sardonyx_kernels::Cpu;
use sardonyx_tensor::{Buffer, BufferCache, Shape, Value, element_count};
use smallvec::SmallVec;

use crate::prelude::*;

/// The result of shape inference on concrete inputs.
#[derive(Debug, Default)]
pub struct InferredOutputs {
    pub outputs: SmallVec<[OutputType; 1]>,
    /// The inputs whose elements, and not only whose shapes, the result depends on.
    pub contents_read: SmallVec<[usize; 4]>,
}

impl InferredOutputs {
    pub fn of(op: &dyn Op, inputs: &[Option<&Value>]) -> Result<Self> {
        let facts: SmallVec<[Option<Fact>; 4]> = inputs.iter().map(|input| input.map(Fact::of)).collect();
        let facts: SmallVec<[Option<&Fact>; 8]> = facts.iter().map(Option::as_ref).collect();
        let mut cx = Infer::new(&facts, op.output_count());
        cx.apply(op)?;
        let outputs = cx.outputs.iter().map(|fact| {
            let shape: Option<Shape> =
                fact.shape.as_ref().and_then(|dims| dims.iter().map(Dim::size).collect());
            shape.as_deref().map(element_count).transpose()?;
            Ok(OutputType { dtype: fact.dtype, shape })
        });
        Ok(Self { outputs: outputs.collect::<Result<_>>()?, contents_read: cx.contents_read.into_inner() })
    }
}

struct FreshMemory;

impl Allocator for FreshMemory {
    fn allocate(&mut self, _: usize, bytes: usize) -> Result<(Buffer, Weak<BufferCache>)> {
        Ok((Buffer::zeroed(bytes)?, Weak::new()))
    }
}

/// Checks the inputs and runs the kernel, with no plan and no reuse of memory.
pub fn evaluate(op: &dyn Op, inputs: &[Option<&Value>], cpu: Cpu) -> Result<Vec<Value>> {
    evaluate_until(op, inputs, cpu, &Cancellation::default())
}

/// Like [`evaluate`], but cancellable, for an op that may loop.
pub fn evaluate_until(
    op: &dyn Op,
    inputs: &[Option<&Value>],
    cpu: Cpu,
    control: &Cancellation,
) -> Result<Vec<Value>> {
    let sizing = InferredOutputs::of(op, inputs)?;
    let mut outputs = vec![None; op.output_count()];
    Run::new(cpu, control, inputs, &sizing.outputs, &mut outputs, &mut FreshMemory).apply(op)?;
    outputs.into_iter().collect::<Option<_>>().ok_or_else(|| err!(Invalid, "its kernel left out an output"))
}
