//! Operators that a user supplies.

mod declared_output;
pub(crate) mod kernel;

use sardonyx_tensor::{Result, Value, err};

use crate::Type;

/// A shape rule and a kernel for one node, registered with
/// [`SessionOptions::custom_operator`](crate::SessionOptions::custom_operator).
///
/// ```
/// use sardonyx::{CustomOperator, Operands, Result, SessionOptions, Tensor, Type, Value};
///
/// struct Shift(f32);
///
/// impl CustomOperator for Shift {
///     fn infer(&self, inputs: &Operands<Type>) -> Result<Vec<Type>> {
///         Ok(vec![inputs.get(0)?.clone()])
///     }
///
///     fn run(&self, inputs: &Operands<Value>) -> Result<Vec<Value>> {
///         let x = inputs.get(0)?.as_tensor()?;
///         let shifted = x.as_slice::<f32>()?.iter().map(|x| x + self.0).collect();
///         Ok(vec![Tensor::new(x.shape(), shifted)?.into()])
///     }
/// }
///
/// let options = SessionOptions::new()
///     .custom_operator("acme", "Shift", |node| Ok(Shift(node.attribute("by")?.unwrap_or(1.0))));
/// ```
///
/// An error or a panic in either method becomes an [`Error`](sardonyx_tensor::Error) that names the node.
pub trait CustomOperator: Send + Sync + 'static {
    /// Gives the type of each output, from those of the inputs. It is called as the session is built.
    ///
    /// Each axis of an input is [`Fixed`](crate::Dim::Fixed) or [`Named`](crate::Dim::Named), though even its
    /// rank may be unknown. To promise that an output's axis is as long as an input's, copy that
    /// [`Dim`](crate::Dim). For any other size that varies, give [`Unknown`](crate::Dim::Unknown).
    ///
    /// The optimiser relies on these types, so every result of [`run`](Self::run) is checked against them.
    fn infer(&self, inputs: &Operands<Type>) -> Result<Vec<Type>>;

    /// Computes the outputs, one for each type that [`infer`](Self::infer) gave.
    ///
    /// It is never run ahead of time, nor skipped for empty tensors. Several threads may be in it at once, and
    /// it may be called again for the same inputs, so it should have no other effects.
    fn run(&self, inputs: &Operands<Value>) -> Result<Vec<Value>>;
}

impl<T: CustomOperator + ?Sized> CustomOperator for Box<T> {
    fn infer(&self, inputs: &Operands<Type>) -> Result<Vec<Type>> {
        T::infer(self, inputs)
    }

    fn run(&self, inputs: &Operands<Value>) -> Result<Vec<Value>> {
        T::run(self, inputs)
    }
}

/// The types or the values of a node's inputs, by position. A node may leave some out.
///
/// To test an operator by itself, collect them from an iterator.
#[derive(Clone, Debug)]
pub struct Operands<T>(Vec<Option<T>>);

impl<T> Operands<T> {
    /// An input that the node must have.
    pub fn get(&self, index: usize) -> Result<&T> {
        self.optional(index).ok_or_else(|| err!(Invalid, "it lacks input {index}"))
    }

    /// An input that the node may leave out.
    pub fn optional(&self, index: usize) -> Option<&T> {
        self.0.get(index)?.as_ref()
    }

    /// All of them, up to the last that the node has.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&T>> {
        self.0.iter().map(Option::as_ref)
    }
}

impl<T> FromIterator<Option<T>> for Operands<T> {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(inputs: I) -> Self {
        Self(inputs.into_iter().collect())
    }
}
