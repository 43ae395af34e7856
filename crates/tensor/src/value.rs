use std::sync::Arc;

use ndarray::{Array, ArrayBase, ArrayView, ArrayViewD, Data, Dimension};

use crate::{Element, Error, Result, Tensor, bail, err};

/// Anything that a model takes or gives.
///
/// An optional that holds something is just that value, so only the empty one has a variant.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    Tensor(Tensor),
    Sequence(Sequence),
    Map(Map),
    None,
}

/// A list of values of one type. Cloning shares them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sequence(Arc<Vec<Value>>);

/// A map from scalar keys to scalar values, held as two vectors of the same length.
#[derive(Clone, Debug, PartialEq)]
pub struct Map(Arc<[Tensor; 2]>);

impl Value {
    #[inline]
    pub fn as_tensor(&self) -> Result<&Tensor> {
        match self {
            Value::Tensor(tensor) => Ok(tensor),
            other => Err(other.not_a_tensor()),
        }
    }

    #[inline]
    pub fn into_tensor(self) -> Result<Tensor> {
        match self {
            Value::Tensor(tensor) => Ok(tensor),
            other => Err(other.not_a_tensor()),
        }
    }

    /// A tensor's elements as an `ndarray` view.
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        self.as_tensor()?.view()
    }

    /// Whether changing this value would change no other.
    #[doc(hidden)]
    #[inline]
    pub fn is_unshared(&self) -> bool {
        match self {
            Value::Tensor(tensor) => !tensor.is_shared() && !tensor.is_append_only(),
            Value::Sequence(sequence) => Arc::strong_count(&sequence.0) == 1,
            Value::Map(_) | Value::None => false,
        }
    }

    /// The kind of value, for error messages: "a tensor", "a sequence" and so on.
    pub fn describe(&self) -> &'static str {
        match self {
            Value::Tensor(_) => "a tensor",
            Value::Sequence(_) => "a sequence",
            Value::Map(_) => "a map",
            Value::None => "an empty optional",
        }
    }

    fn not_a_tensor(&self) -> Error {
        err!(Input, "the value is {}, not a tensor", self.describe())
    }
}

impl Sequence {
    pub fn new(items: Vec<Value>) -> Self {
        Self(Arc::new(items))
    }

    pub fn items(&self) -> &[Value] {
        &self.0
    }

    pub fn into_items(self) -> Vec<Value> {
        Arc::unwrap_or_clone(self.0)
    }
}

impl Map {
    pub fn new(keys: Tensor, values: Tensor) -> Result<Self> {
        if keys.rank() != 1 || keys.shape() != values.shape() {
            bail!(
                Input,
                "a map needs two vectors of one length, not {:?} and {:?}",
                keys.shape(),
                values.shape()
            );
        }
        Ok(Self(Arc::new([keys, values])))
    }

    pub fn keys(&self) -> &Tensor {
        &self.0[0]
    }

    pub fn values(&self) -> &Tensor {
        &self.0[1]
    }
}

impl From<Tensor> for Value {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        Value::Tensor(tensor)
    }
}

impl From<&Tensor> for Value {
    fn from(tensor: &Tensor) -> Self {
        Value::Tensor(tensor.clone())
    }
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Value {
    type Error = Error;

    fn try_from(array: Array<T, D>) -> Result<Self> {
        array.try_into().map(Value::Tensor)
    }
}

impl<T: Element, S: Data<Elem = T>, D: Dimension> TryFrom<&ArrayBase<S, D>> for Value {
    type Error = Error;

    fn try_from(array: &ArrayBase<S, D>) -> Result<Self> {
        array.try_into().map(Value::Tensor)
    }
}

impl<T: Element, D: Dimension> TryFrom<ArrayView<'_, T, D>> for Value {
    type Error = Error;

    fn try_from(view: ArrayView<'_, T, D>) -> Result<Self> {
        view.try_into().map(Value::Tensor)
    }
}
