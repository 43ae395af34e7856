//! `OrtValue`. Its handle is an `Arc`, since a binding or an asynchronous run may outlive the caller's own.

mod containers;
mod strings;
mod tensor;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ort_sys::OrtApi;
use sardonyx::{ForeignMemory, Type};
pub use tensor::{Tensor, shape_of};

use crate::abi::{New, Out, OutCode};
use crate::status::{Result, status};
use crate::types::TypeInfo;

pub enum Value {
    /// C may write to its elements at any time but during a run.
    Tensor(Tensor),
    /// A sequence, a map or an empty optional. Only a run replaces it.
    Other(Mutex<sardonyx::Value>),
}

handle!(Value, OrtValue);

/// Lends a tensor's memory to the session.
struct Shared(Arc<Value>);

impl ForeignMemory for Shared {
    fn bytes(&self) -> &[u8] {
        self.0.tensor().map_or(&[], Tensor::bytes)
    }
}

impl Value {
    /// A value whose memory nothing else has.
    #[inline(always)]
    pub fn new(value: sardonyx::Value) -> Result<Self> {
        match value {
            sardonyx::Value::Tensor(tensor) => Tensor::new(tensor).map(Self::Tensor),
            other => Ok(Self::Other(other.into())),
        }
    }

    #[inline]
    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Other(other) => {
                Err(status!(INVALID_ARGUMENT, "the value is {}, not a tensor", locked(other).describe()))
            }
        }
    }

    /// The value for the session, which reads numbers in place.
    #[inline(always)]
    pub fn to_input(self: &Arc<Self>) -> Result<sardonyx::Value> {
        match &**self {
            Self::Tensor(tensor) => tensor.read(Shared(self.clone())).map(Into::into),
            Self::Other(other) => Ok(locked(other).clone()),
        }
    }

    /// A copy, for what outlives the caller's memory.
    pub fn to_own_tensor(self: &Arc<Self>) -> Result<sardonyx::Tensor> {
        Ok(self.tensor()?.read(Shared(self.clone()))?.copied()?)
    }

    fn container(&self) -> Option<sardonyx::Value> {
        if let Self::Other(other) = self { Some(locked(other).clone()) } else { None }
    }

    pub fn check_room_for(&self, result: &Self) -> Result<()> {
        match (self, result) {
            (Self::Other(_), Self::Other(_)) => Ok(()),
            _ => self.tensor()?.check_room_for(result.tensor()?),
        }
    }

    pub fn overwrite(&self, result: &Self) -> Result<()> {
        match (self, result.container()) {
            (Self::Other(own), Some(new)) => *locked(own) = new,
            _ => self.tensor()?.overwrite(result.tensor()?)?,
        }
        Ok(())
    }

    fn type_info(&self) -> TypeInfo {
        match self {
            Self::Tensor(tensor) => tensor.info().into(),
            Self::Other(other) => (&type_of(&locked(other))).into(),
        }
    }
}

fn locked(value: &Mutex<sardonyx::Value>) -> MutexGuard<'_, sardonyx::Value> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

fn type_of(value: &sardonyx::Value) -> Type {
    let unknown = || Type(sardonyx_graph::TypeKind::Unspecified.into());
    match value {
        sardonyx::Value::Tensor(tensor) => Type::unranked(tensor.dtype()),
        sardonyx::Value::Sequence(sequence) => {
            Type::sequence(sequence.items().first().map_or_else(unknown, type_of))
        }
        sardonyx::Value::Map(map) => Type::map(map.keys().dtype(), map.values().dtype()),
        _ => unknown(),
    }
}

mod any {
    use super::*;

    exports![
        IsTensor = |value: &Value, out: Out<i32>| out.set(matches!(value, Value::Tensor(_)).into()),
        IsSparseTensor = |_: &Value, out: Out<i32>| out.set(0),
        HasValue = |value: &Value, out: Out<i32>| out
            .set((!matches!(value.container(), Some(sardonyx::Value::None))).into()),
        GetValueType = |value: &Value, out: OutCode| out.set(value.type_info().kind() as i32),
        GetTypeInfo = |value: &Value, out: New<TypeInfo>| out.give(value.type_info()),
        ReleaseValue = drop::<Option<Arc<Value>>>,
    ];
}

pub fn export(api: &mut OrtApi) {
    [any::export, containers::export, strings::export, tensor::export].iter().for_each(|export| export(api));
}
