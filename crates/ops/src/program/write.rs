//! Short ways to write an operator out of others.
//!
//! The methods that ask for something that may not be known give an error that has the operator written
//! out later, when it is. That is slower, so prefer a way that needs less where it costs no more code.

use sardonyx_kernels::pointwise::{Binary, Unary};

use crate::elementwise::{Combine, Map, Where};
use crate::generate::Range;
use crate::indexing::Gather;
use crate::movement::{Concat, Expand, Slice, Transpose};
use crate::prelude::*;
use crate::reduce::{Reduce, Reduction};
use crate::shape::{Require, Reshape, Shape, Squeeze, Unsqueeze};

/// A value, or a number that takes the type of the value beside it.
#[derive(Clone, Copy, Debug)]
pub enum Term {
    Value(ValueId),
    Real(f64),
    Integer(i64),
}

macro_rules! terms {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Term {
            fn from(term: $type) -> Self {
                Self::$variant(term.into())
            }
        }
    )*};
}

terms!(ValueId => Value, f64 => Real, f32 => Real, i64 => Integer, i32 => Integer);

/// An array of [`Term`]s from values and numbers alike.
#[macro_export]
macro_rules! sizes {
    ($($term:expr),* $(,)?) => { [$($crate::program::Term::from($term)),*] };
}

macro_rules! binary {
    ($($name:ident => $function:ident),*) => {$(
        pub fn $name(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
            let operands = self.alike([a.into(), b.into()])?;
            self.add(Combine(Binary::$function), operands)
        }
    )*};
}

impl Program {
    pub fn rank(&self, value: ValueId) -> Result<usize> {
        self.fact(value).rank().ok_or_else(undetermined)
    }

    /// The size of an axis, which counts from the end if it is negative, as a number.
    pub fn known_size(&self, value: ValueId, axis: i64) -> Result<usize> {
        let shape = self.shape(value).ok_or_else(undetermined)?;
        shape[resolve_axis(axis, shape.len())?].size().ok_or_else(undetermined)
    }

    pub fn known_tensor(&self, value: ValueId) -> Result<Tensor> {
        self.fact(value).weight().ok_or_else(undetermined)?.tensor()
    }

    pub fn known_ints(&self, value: ValueId) -> Result<Ints> {
        Ok(self.known_tensor(value)?.cast(DType::I64)?.as_slice::<i64>()?.into())
    }

    binary!(plus => Add, minus => Sub, times => Mul, over => Div, power => Pow, min => Min, max => Max);
    binary!(less => Less, at_most => AtMost, equal => Equal, and => Min, or => Max);

    pub fn not(&mut self, x: ValueId) -> Result<ValueId> {
        self.equal(x, 0)
    }

    pub fn map(&mut self, function: Unary, x: ValueId) -> Result<ValueId> {
        self.add(Map(function), [x])
    }

    pub fn select(
        &mut self,
        condition: ValueId,
        yes: impl Into<Term>,
        no: impl Into<Term>,
    ) -> Result<ValueId> {
        let [yes, no] = self.alike([yes.into(), no.into()])?;
        self.add(Where, [condition, yes, no])
    }

    /// The axes stay, with size 1.
    pub fn reduce(
        &mut self,
        kind: Reduction,
        x: ValueId,
        axes: impl IntoIterator<Item = i64>,
    ) -> Result<ValueId> {
        let axes = self.ints(axes);
        self.add(Reduce { kind, keep_dims: true, noop_with_empty_axes: true }, [x, axes])
    }

    pub fn shape_of(&mut self, x: ValueId) -> Result<ValueId> {
        self.add(Shape::default(), [x])
    }

    /// The size of an axis, as a scalar that is computed in the run if need be.
    pub fn size_of(&mut self, x: ValueId, axis: i64) -> Result<ValueId> {
        let shape = self.shape_of(x)?;
        self.gather(shape, axis, 0)
    }

    /// The size of each of a positive number of `parts` of an axis, which must divide evenly.
    pub fn share_of(&mut self, x: ValueId, axis: i64, parts: i64) -> Result<ValueId> {
        let x = self.add(Require::Multiple(axis, parts), [x])?;
        let size = self.size_of(x, axis)?;
        self.over(size, parts)
    }

    /// A tensor of one element as a scalar. The name is for messages.
    pub fn one_number(&mut self, x: ValueId, name: &str) -> Result<ValueId> {
        self.reshape(x, [0; 0]).map_err(|error| error.at(format_args!("{name} must be one number")))
    }

    /// A vector of `i64` from numbers, scalars and vectors, end to end: `to.vector(sizes![batch, 3, tail])`.
    pub fn vector(&mut self, parts: impl IntoIterator<Item: Into<Term>>) -> Result<ValueId> {
        let (flat, mut pieces) = (self.ints([-1]), Vec::new());
        for part in parts {
            let part = self.typed(part.into(), DType::I64)?;
            let part = self.cast(part, DType::I64)?;
            pieces.push(self.add(Reshape::default(), [part, flat])?);
        }
        if pieces.is_empty() { Ok(self.ints([])) } else { self.concat(pieces, 0) }
    }

    /// The shape is as [`vector`](Self::vector) takes it. A 0 is a size, so -1 fails on empty data.
    pub fn reshape(&mut self, x: ValueId, shape: impl IntoIterator<Item: Into<Term>>) -> Result<ValueId> {
        let shape = self.vector(shape)?;
        self.add(Reshape { allow_zero: true }, [x, shape])
    }

    pub fn expand(&mut self, x: ValueId, shape: impl IntoIterator<Item: Into<Term>>) -> Result<ValueId> {
        let shape = self.vector(shape)?;
        self.add(Expand, [x, shape])
    }

    pub fn unsqueeze(&mut self, x: ValueId, axes: impl IntoIterator<Item = i64>) -> Result<ValueId> {
        let axes = self.ints(axes);
        self.add(Unsqueeze, [x, axes])
    }

    pub fn squeeze(&mut self, x: ValueId, axes: impl IntoIterator<Item = i64>) -> Result<ValueId> {
        let axes = self.ints(axes);
        self.add(Squeeze, [x, axes])
    }

    pub fn permute(&mut self, x: ValueId, axes: &[usize]) -> Result<ValueId> {
        self.add(Transpose::By(axes.into()), [x])
    }

    pub fn concat(&mut self, parts: impl IntoIterator<Item = ValueId>, axis: i64) -> Result<ValueId> {
        self.add(Concat { axis }, parts)
    }

    pub fn slice(
        &mut self,
        x: ValueId,
        axis: i64,
        start: impl Into<Term>,
        end: impl Into<Term>,
    ) -> Result<ValueId> {
        let operands = [x, self.vector([start])?, self.vector([end])?, self.ints([axis])];
        self.add(Slice, operands)
    }

    pub fn gather(&mut self, x: ValueId, indices: impl Into<Term>, axis: i64) -> Result<ValueId> {
        let indices = self.typed(indices.into(), DType::I64)?;
        self.add(Gather { axis }, [x, indices])
    }

    /// The `i64` from zero up to a scalar `count`.
    pub fn count_to(&mut self, count: impl Into<Term>) -> Result<ValueId> {
        let bounds =
            [Term::Integer(0), count.into(), Term::Integer(1)].map(|bound| self.typed(bound, DType::I64));
        self.add(Range::default(), bounds.into_iter().collect::<Result<Vec<_>>>()?)
    }

    /// The indices along an axis of a scalar `size`, which has `trailing` axes of size 1 after it.
    pub fn positions(&mut self, size: ValueId, trailing: usize) -> Result<ValueId> {
        let size = self.cast(size, DType::I64)?;
        let positions = self.count_to(size)?;
        // This refuses a negative size, which counting alone takes for zero.
        let positions = self.expand(positions, [size])?;
        self.unsqueeze(positions, 1..=trailing as i64)
    }

    /// Two numbers become `f64` or `i64`, by the first.
    fn alike(&mut self, [a, b]: [Term; 2]) -> Result<[ValueId; 2]> {
        let dtype = match (a, b) {
            (Term::Value(value), _) | (_, Term::Value(value)) => self.dtype(value),
            (Term::Real(_), _) => DType::F64,
            (Term::Integer(_), _) => DType::I64,
        };
        Ok([self.typed(a, dtype)?, self.typed(b, dtype)?])
    }

    fn typed(&mut self, term: Term, dtype: DType) -> Result<ValueId> {
        match term {
            Term::Value(value) => Ok(value),
            Term::Real(number) => self.scalar(number, dtype),
            Term::Integer(number) => Ok(self.constant(Tensor::scalar(number).cast(dtype)?)),
        }
    }
}
