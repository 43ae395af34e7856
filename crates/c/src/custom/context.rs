//! `OrtKernelContext`: the inputs and outputs of one call of a kernel.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, OnceLock};

use ort_sys::{OrtSyncStream, OrtValue};
use sardonyx::Operands;

use super::info::{Info, nth};
use crate::abi::{Array, Handle, Lent, New, Out, Raw};
use crate::allocator::{self, HeapAllocator};
use crate::logger::Logger;
use crate::memory_info::MemoryInfo;
use crate::status::{Result, status};
use crate::value::{Tensor, Value, shape_of};

pub struct Context {
    inputs: Vec<Option<Arc<Value>>>,
    outputs: Vec<OnceLock<Arc<Value>>>,
    info: Arc<Info>,
}

handle!(Context, OrtKernelContext);

impl Context {
    /// The inputs are copied. Clients read them through `GetTensorMutableData`, so nothing keeps them from writing.
    pub fn new(inputs: &Operands<sardonyx::Value>, info: Arc<Info>) -> Result<Self> {
        let inputs =
            inputs.iter().map(|input| input.map(|value| Value::new(value.clone()).map(Arc::new)).transpose());
        Ok(Self {
            inputs: inputs.collect::<Result<_>>()?,
            outputs: vec![OnceLock::new(); info.outputs.len()],
            info,
        })
    }

    fn is_wanted(&self, output: usize) -> bool {
        self.info.node.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    pub fn results(&self) -> Result<Vec<sardonyx::Value>> {
        let result = |(at, output): (usize, &OnceLock<Arc<Value>>)| match output.get() {
            Some(value) => value.to_input(),
            None if self.is_wanted(at) => Err(status!(FAIL, "its kernel did not ask for output {at}")),
            None => Ok(sardonyx::Tensor::zeros(self.info.outputs[at], &[0])?.into()),
        };
        self.outputs.iter().enumerate().map(result).collect()
    }
}

/// An optional output that the node leaves out is null.
fn output(
    context: &Context,
    index: usize,
    sizes: Array<i64>,
    rank: usize,
    out: Out<*mut OrtValue>,
) -> Result<()> {
    out.set(ptr::null_mut());
    if context.is_wanted(index) {
        let new = Tensor::zeros(*nth(&context.info.outputs, index)?, &shape_of(sizes.get(rank)?)?)?;
        let new = Arc::new(Value::Tensor(new));
        // A second call gives the same tensor.
        let value = context.outputs[index].get_or_init(|| new.clone());
        value.tensor()?.check_room_for(new.tensor()?)?;
        out.set(value.lend().cast_mut());
    }
    Ok(())
}

fn for_each(
    _: &Context,
    Raw(task): Raw<unsafe extern "C" fn(*mut c_void, usize)>,
    count: usize,
    _batches: usize,
    Raw(data): Raw<*mut c_void>,
) {
    // SAFETY: these are the arguments that the header declares.
    (0..count).for_each(|index| unsafe { task(data, index) });
}

fn scratch(_: &Context, info: &MemoryInfo, size: usize, out: Out<*mut c_void>) -> Result<()> {
    info.check_usable()?;
    allocator::default().allocate(size).map(|memory| out.set(memory.as_ptr()))
}

exports![
    KernelContext_GetInputCount = |context: &Context, out: Out<usize>| out.set(context.inputs.len()),
    KernelContext_GetOutputCount = |context: &Context, out: Out<usize>| out.set(context.outputs.len()),
    KernelContext_GetInput = |context: &Context, at: usize, out: Lent<Value>| out
        .set(context.inputs.get(at).and_then(Option::as_deref)),
    KernelContext_GetOutput = output,
    KernelContext_GetPreallocatedOutput =
        |_: &Context, _: usize, out: Out<*mut OrtValue>| out.set(ptr::null_mut()),
    KernelContext_GetLogger = |context: &Context, out: Lent<Logger>| out.set(&*context.info.around.logger),
    KernelContext_GetAllocator =
        |_: &Context, info: &MemoryInfo, out: New<HeapAllocator>| allocator::create(info, out),
    KernelContext_GetScratchBuffer = scratch,
    KernelContext_ParallelFor = for_each,
    // A CPU has no streams.
    KernelContext_GetGPUComputeStream = |_: &Context, out: Out<*mut c_void>| out.set(ptr::null_mut()),
    KernelContext_GetSyncStream = |_: &Context, out: Out<*mut OrtSyncStream>| out.set(ptr::null_mut()),
];
