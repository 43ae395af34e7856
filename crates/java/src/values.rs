//! Conversion between values and the subclasses of `sardonyx.Value`.

use jni::Env;
use jni::objects::{JByteArray, JByteBuffer, JObjectArray, JString};
use jni::refs::Global;
use sardonyx::{DType, ForeignMemory, Map, Sequence, Tensor, Value};
use sardonyx_tensor::err;

use crate::arrays::{new_bytes, new_objects, new_shape, new_strings, read_objects, read_shape, read_strings};
use crate::classes::{JMapValue, JSequenceValue, JTensor, JValue};
use crate::errors::Result;

/// How deeply an input's sequences may nest. Reading them recurses, on the stack of a Java thread.
const MAX_DEPTH: usize = 32;

pub fn read_value(env: &mut Env, value: &JValue, depth: usize) -> Result<Value> {
    if let Ok(tensor) = env.as_cast::<JTensor>(value) {
        return read_tensor(env, &tensor).map(Value::Tensor);
    }
    if let Ok(map) = env.as_cast::<JMapValue>(value) {
        let (keys, values) = (map.keys(env)?, map.values(env)?);
        return Ok(Value::Map(Map::new(read_tensor(env, &keys)?, read_tensor(env, &values)?)?));
    }
    let Ok(sequence) = env.as_cast::<JSequenceValue>(value) else { return Ok(Value::None) };
    if depth == MAX_DEPTH {
        return Err(err!(Input, "its sequences are nested more than {MAX_DEPTH} deep").into());
    }
    let items = sequence.items(env)?;
    let items = read_objects(env, &items, |env, _, item| read_value(env, &item, depth + 1))?;
    Ok(Value::Sequence(Sequence::new(items)))
}

/// Copies an array, which the garbage collector may move, and shares a direct buffer.
pub fn read_tensor(env: &mut Env, tensor: &JTensor) -> Result<Tensor> {
    let (dtype, shape) = (dtype_of(tensor.code(env)?)?, tensor.shape(env)?);
    let shape = read_shape(env, &shape)?;
    if dtype == DType::String {
        let strings = tensor.strings(env)?;
        return Ok(Tensor::from_strings(&shape, read_strings(env, &strings)?)?);
    }
    let array = tensor.array(env)?;
    if array.is_null() {
        let buffer = tensor.buffer(env)?;
        return Ok(Tensor::from_foreign(dtype, &shape, DirectBuffer::new(env, &buffer)?)?);
    }
    let mut copy = Tensor::zeros(dtype, &shape)?;
    array.get_region(env, 0, bytemuck::cast_slice_mut(copy.bytes_mut()?))?;
    // `from_bytes` clears the bits that a bool or a type narrower than a byte does not use.
    let has_spare_bits = dtype == DType::Bool || dtype.bits() < 8;
    Ok(if has_spare_bits { Tensor::from_bytes(dtype, &shape, copy.bytes())? } else { copy })
}

pub fn new_value<'local>(env: &mut Env<'local>, value: &Value) -> Result<JValue<'local>> {
    Ok(match value {
        Value::Tensor(tensor) => new_tensor(env, tensor)?.into(),
        Value::Sequence(sequence) => {
            let items = new_objects::<JValue, _>(env, sequence.items().iter(), new_value)?;
            JSequenceValue::new(env, items)?.into()
        }
        Value::Map(map) => {
            let (keys, values) = (new_tensor(env, map.keys())?, new_tensor(env, map.values())?);
            JMapValue::new(env, keys, values)?.into()
        }
        _ => JValue::empty(env)?,
    })
}

pub fn new_tensor<'local>(env: &mut Env<'local>, tensor: &Tensor) -> Result<JTensor<'local>> {
    let shape = new_shape(env, tensor.shape())?;
    let (array, strings) = match tensor.dtype() {
        DType::String => (JByteArray::null(), new_strings(env, tensor.as_strings()?)?),
        _ => (new_bytes(env, tensor.bytes())?, JObjectArray::<JString>::null()),
    };
    Ok(JTensor::new(env, tensor.dtype().code(), shape, array, strings)?)
}

pub fn dtype_of(code: i32) -> Result<DType> {
    Ok(DType::from_code(code.into()).ok_or_else(|| err!(Input, "{code} is no element type"))?)
}

/// The memory of a direct buffer, with a reference that keeps the garbage collector from freeing it.
struct DirectBuffer {
    _owner: Global<JByteBuffer<'static>>,
    address: usize,
    len: usize,
}

impl DirectBuffer {
    fn new(env: &Env, buffer: &JByteBuffer) -> Result<Self> {
        let address = env.get_direct_buffer_address(buffer)?.expose_provenance();
        Ok(Self {
            _owner: env.new_global_ref(buffer)?,
            address,
            len: env.get_direct_buffer_capacity(buffer)?,
        })
    }
}

impl ForeignMemory for DirectBuffer {
    fn bytes(&self) -> &[u8] {
        // SAFETY: The JVM gave this address, which is not null, and this length. The memory does not move or go while
        // the buffer is referenced, and `Tensor.wrap` tells its callers not to write to it during a run.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.len) }
    }
}
