//! An `OrtCustomOp` as one of the session's custom operators.

use std::ffi::{CStr, c_void};
use std::ops::RangeInclusive;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ort_sys::OrtCustomOp;
use ort_sys::OrtCustomOpInputOutputCharacteristic::{
    INPUT_OUTPUT_OPTIONAL, INPUT_OUTPUT_REQUIRED, INPUT_OUTPUT_VARIADIC,
};
use sardonyx::{CustomOperator, DType, Node, Operands, Type};

use super::catch::catching;
use super::context::Context;
use super::info::{Info, Surroundings};
use crate::abi::{Handle, Raw};
use crate::status::{Result, Status, status};
use crate::{API_VERSION, device, get_api};

/// Reads a function of an operator. The struct has grown, so a field is there only from its version on.
macro_rules! function {
    ($op:expr, $field:ident, $since:literal) => {
        // SAFETY: the caller keeps the struct alive, and its version says that it has this field.
        unsafe { if (*$op).version >= $since { (*$op).$field } else { None } }
    };
}

/// Calls such a function with the operator, and these further arguments.
macro_rules! ask {
    ($op:expr, $field:ident, $since:literal $(, $argument:expr)*) => {
        // SAFETY: these are the arguments that the header declares.
        function!($op, $field, $since).map(|function| unsafe { function($op $(, $argument)*) })
    };
}

/// Like `function!`, for one that may throw. The last argument names a type for each of its parameters.
macro_rules! throwing {
    ($op:expr, $field:ident, $since:literal, ($($parameter:ident),*)) => {{
        fn unwinding<$($parameter,)* R>(function: unsafe extern "system" fn($($parameter),*) -> R) -> unsafe extern "system-unwind" fn($($parameter),*) -> R {
            // SAFETY: the two ABIs differ only in what the caller expects.
            unsafe { std::mem::transmute(function) }
        }
        function!($op, $field, $since).map(unwinding)
    }};
}

/// What an operator says of one of its inputs or outputs.
#[derive(Clone, Copy)]
struct Parameter {
    /// `None` for any type.
    dtype: Option<DType>,
    is_optional: bool,
    is_variadic: bool,
}

#[derive(Clone)]
pub struct Definition {
    op: *const OrtCustomOp,
    pub name: String,
    versions: RangeInclusive<i64>,
    inputs: Vec<Parameter>,
    outputs: Vec<Parameter>,
}

// SAFETY: ONNX Runtime calls an operator and its kernels from any thread too.
unsafe impl Send for Definition {}
// SAFETY: as above.
unsafe impl Sync for Definition {}

impl Definition {
    pub fn new(Raw(op): Raw<*const OrtCustomOp>) -> Result<Self> {
        let name = if op.is_null() { None } else { ask!(op, GetName, 1) };
        let name = name
            .filter(|name| !name.is_null())
            .ok_or_else(|| status!(INVALID_ARGUMENT, "the custom operator is null, or has no name"))?;
        // SAFETY: these are strings that end in NUL.
        let text = |raw| unsafe { CStr::from_ptr(raw) };
        let provider = ask!(op, GetExecutionProviderType, 1)
            .filter(|name| !name.is_null())
            .map_or(device::PROVIDER, text);
        // A library may register an operator for several providers. The others' serve no opset.
        let first = if provider == device::PROVIDER {
            ask!(op, GetStartVersion, 17).map_or(1, i64::from)
        } else {
            i64::MAX
        };
        // Some clients give the largest unsigned number, which reads as -1.
        let last = ask!(op, GetEndVersion, 17).filter(|&last| last >= 0).unwrap_or(i32::MAX);
        let parameter = |code: Option<i32>, kind: Option<i32>| {
            let kind = kind.unwrap_or(INPUT_OUTPUT_REQUIRED as i32);
            let dtype = code.and_then(|code| DType::from_code(code.into()));
            Parameter {
                dtype,
                is_optional: kind == INPUT_OUTPUT_OPTIONAL as i32,
                is_variadic: kind == INPUT_OUTPUT_VARIADIC as i32,
            }
        };
        let input = |at| {
            parameter(
                ask!(op, GetInputType, 1, at).map(|code| code as i32),
                ask!(op, GetInputCharacteristic, 8, at).map(|kind| kind as i32),
            )
        };
        let output = |at| {
            parameter(
                ask!(op, GetOutputType, 1, at).map(|code| code as i32),
                ask!(op, GetOutputCharacteristic, 8, at).map(|kind| kind as i32),
            )
        };
        Ok(Self {
            op,
            name: text(name).to_string_lossy().into(),
            versions: first..=last.into(),
            inputs: (0..ask!(op, GetInputTypeCount, 1).unwrap_or(0)).map(input).collect(),
            outputs: (0..ask!(op, GetOutputTypeCount, 1).unwrap_or(0)).map(output).collect(),
        })
    }

    pub fn serves(&self, opset: i64) -> bool {
        self.versions.contains(&opset)
    }

    fn takes(&self, types: &Operands<Type>) -> bool {
        let is_given = |(at, input): (usize, &Parameter)| {
            input.is_optional || input.is_variadic || types.optional(at).is_some()
        };
        let fits = |(at, ty): (usize, Option<&Type>)| {
            nth(&self.inputs, at).is_some_and(|input| {
                ty.is_none_or(|ty| input.dtype.is_none_or(|dtype| ty.dtype() == Some(dtype)))
            })
        };
        self.inputs.iter().enumerate().all(is_given) && types.iter().enumerate().all(fits)
    }

    /// An output of no stated type has the one that the model declares, or else that of the first such input.
    fn output_type(&self, at: usize, inputs: &Operands<Type>, declared: Option<DType>) -> Result<DType> {
        let output =
            nth(&self.outputs, at).ok_or_else(|| status!(FAIL, "its custom operator has no output {at}"))?;
        let open = (0..self.inputs.len()).filter(|&at| self.inputs[at].dtype.is_none());
        let dtype =
            output.dtype.or(declared).or_else(|| open.filter_map(|at| inputs.optional(at)?.dtype()).next());
        dtype.ok_or_else(|| {
            status!(FAIL, "neither its custom operator nor the model gives the type of output {at}")
        })
    }
}

/// The last parameter may stand for any number.
fn nth(parameters: &[Parameter], at: usize) -> Option<&Parameter> {
    parameters.get(at).or(parameters.last().filter(|last| last.is_variadic))
}

/// The state that an operator made for one node.
struct Kernel {
    definition: Definition,
    state: *mut c_void,
    /// The kernel may keep what it was lent from this.
    info: Arc<Info>,
}

// SAFETY: as for `Definition`.
unsafe impl Send for Kernel {}
// SAFETY: as for `Definition`.
unsafe impl Sync for Kernel {}

impl Kernel {
    fn new(definition: &Definition, info: Info) -> Result<Self> {
        let (op, api, info, mut state) =
            (definition.op, get_api(API_VERSION), Arc::new(info), ptr::null_mut());
        let functions =
            (throwing!(op, CreateKernelV2, 16, (A, B, C, D)), throwing!(op, CreateKernel, 1, (A, B, C)));
        catching(|| match functions {
            // SAFETY: these are the arguments that the header declares, and its statuses are from `CreateStatus`.
            (Some(create), _) => unsafe { Status::check(create(op, api, info.lend(), &raw mut state)) },
            (None, Some(create)) => {
                // SAFETY: as above.
                state = unsafe { create(op, api, info.lend()) };
                Ok(())
            }
            (None, None) => Err(status!(FAIL, "its custom operator has no CreateKernel")),
        })?;
        Ok(Self { definition: definition.clone(), state, info })
    }

    fn compute(&self, context: &Context) -> Result<()> {
        let (op, context) = (self.definition.op, context.lend().cast_mut());
        let functions = (throwing!(op, KernelComputeV2, 16, (A, B)), throwing!(op, KernelCompute, 1, (A, B)));
        catching(|| match functions {
            // SAFETY: the state is the operator's own, which makes its status with `CreateStatus`.
            (Some(compute), _) => unsafe { Status::check(compute(self.state, context)) },
            (None, Some(compute)) => {
                // SAFETY: as above.
                unsafe { compute(self.state, context) };
                Ok(())
            }
            (None, None) => Err(status!(FAIL, "its custom operator has no KernelCompute")),
        })
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        if let Some(destroy) = function!(self.definition.op, KernelDestroy, 1) {
            // SAFETY: the state is the operator's own, and is not used again.
            unsafe { destroy(self.state) }
        }
    }
}

pub struct Operator {
    node: sardonyx_graph::Node,
    definitions: Vec<Definition>,
    around: Arc<Surroundings>,
    /// It is made once the types of the inputs are known, by whoever holds `making`.
    kernel: OnceLock<Kernel>,
    making: Mutex<()>,
}

impl Operator {
    pub fn new(node: Node, definitions: Vec<Definition>, around: Arc<Surroundings>) -> Self {
        Self { node: node.0.clone(), definitions, around, kernel: OnceLock::new(), making: Mutex::default() }
    }

    fn kernel(&self, inputs: &Operands<Type>) -> Result<&Kernel> {
        let _making = self.making.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = self.kernel.get() {
            return Ok(kernel);
        }
        let definition = self.definitions.iter().find(|definition| definition.takes(inputs));
        let definition = definition.ok_or_else(|| {
            status!(FAIL, "its custom operator does not take inputs of these types, or so many")
        })?;
        let output = |(at, name): (usize, &String)| {
            definition.output_type(at, inputs, self.around.declared_type(name))
        };
        let outputs = self.node.outputs.iter().enumerate().map(output).collect::<Result<_>>()?;
        let info =
            Info::new(self.node.clone(), *definition.versions.start(), inputs, outputs, self.around.clone());
        Kernel::new(definition, info).map(|kernel| self.kernel.get_or_init(|| kernel))
    }
}

impl CustomOperator for Operator {
    fn infer(&self, inputs: &Operands<Type>) -> sardonyx::Result<Vec<Type>> {
        Ok(self.kernel(inputs)?.info.outputs.iter().copied().map(Type::unranked).collect())
    }

    fn run(&self, inputs: &Operands<sardonyx::Value>) -> sardonyx::Result<Vec<sardonyx::Value>> {
        let kernel = self.kernel.get().ok_or_else(|| status!(FAIL, "its kernel has not been made"))?;
        let context = Context::new(inputs, kernel.info.clone())?;
        kernel.compute(&context)?;
        Ok(context.results()?)
    }
}
