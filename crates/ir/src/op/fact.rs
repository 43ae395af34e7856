use std::sync::Arc;

use sardonyx_graph::{Type, TypeKind, Weight};
use sardonyx_tensor::Value;

use crate::prelude::*;

/// What shape inference knows of a value: its type, its symbolic shape and any constant contents.
#[derive(Clone, Debug)]
pub struct Fact {
    pub dtype: DType,
    /// `None` if the rank is unknown.
    pub shape: Option<Dims>,
    pub contents: Contents,
    /// The type of a sequence, map or optional. If it is set, the other fields are meaningless.
    pub container: Option<Arc<Type>>,
}

#[derive(Clone, Debug)]
pub enum Contents {
    Unknown,
    Constant(Weight),
    /// The elements of a small integer tensor that is computed from shapes.
    Sizes(Arc<[Dim]>),
}

impl Fact {
    pub fn tensor(dtype: DType, shape: Option<Dims>) -> Self {
        Self { dtype, shape, contents: Contents::Unknown, container: None }
    }

    pub fn container(ty: Type) -> Self {
        Self { container: Some(Arc::new(ty)), ..Self::tensor(DType::F32, None) }
    }

    pub fn constant(weight: Weight) -> Self {
        let tensor = Self::tensor(weight.dtype(), Some(dims_of(weight.shape())));
        Self { contents: Contents::Constant(weight), ..tensor }
    }

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Tensor(tensor) => Self::constant(tensor.clone().into()),
            _ => Self::container(TypeKind::Unspecified.into()),
        }
    }

    pub fn rank(&self) -> Option<usize> {
        self.shape.as_ref().map(Dims::len)
    }

    /// The number of elements, if that is known.
    pub fn count(&self) -> Option<usize> {
        self.shape.as_ref()?.iter().try_fold(1usize, |count, dim| count.checked_mul(dim.size()?))
    }

    pub fn weight(&self) -> Option<&Weight> {
        match &self.contents {
            Contents::Constant(weight) => Some(weight),
            _ => None,
        }
    }

    /// The elements of a small tensor of integers, as far as they are known.
    pub fn sizes(&self) -> Option<Dims> {
        let is_known = !matches!(self.contents, Contents::Unknown) && self.dtype.is_integer();
        let is_small = self.count().is_some_and(|count| count <= 256);
        (is_known && is_small).then(|| Infer::new(&[Some(self)], 0).dims(0).ok()).flatten()
    }

    /// The value of a numeric constant that has one element.
    pub fn scalar(&self) -> Option<f64> {
        let weight = self.weight().filter(|weight| weight.len() == 1 && weight.dtype() != DType::String)?;
        weight.tensor().ok()?.cast(DType::F64).ok()?.as_slice().ok()?.first().copied()
    }
}
