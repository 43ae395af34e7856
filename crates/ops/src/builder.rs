//! Builder methods for lowering an operator to other ops.
//!
//! A method that needs a rank, size or constant that is not yet known fails with `Undetermined`, which defers the
//! lowering until it is known. That is slower, so prefer a lowering that needs less where it costs no more code.

use sardonyx_kernels::pointwise::BinaryFn;

use crate::convert::Cast;
use crate::elementwise::{Binary, Unary, Where};
use crate::generate::Range;
use crate::indexing::Gather;
use crate::movement::{Concat, Expand, Slice, Transpose};
use crate::prelude::*;
use crate::reduce::Reduce;
use crate::shape::{Reshape, Shape, Squeeze, Unsqueeze};

/// An operand: a value, or a literal that takes the type of the other operand.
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
    ($($term:expr),* $(,)?) => { [$($crate::Term::from($term)),*] };
}

pub fn new_program(cpu: Cpu) -> Program {
    Program::new(cpu, |dtype| Arc::new(Cast::to(dtype)))
}

#[easy_ext::ext(Build)]
pub impl Program {
    fn rank(&self, value: ValueId) -> Result<usize> {
        self.fact(value).rank().ok_or_else(undetermined)
    }

    /// The static size of an axis, which counts from the end if it is negative.
    fn known_size(&self, value: ValueId, axis: i64) -> Result<usize> {
        let shape = self.shape(value).ok_or_else(undetermined)?;
        shape[resolve_axis(axis, shape.len())?].size().ok_or_else(undetermined)
    }

    fn known_ints(&self, value: ValueId) -> Result<Ints> {
        ints_of(&self.fact(value).weight().ok_or_else(undetermined)?.tensor()?)
    }

    fn plus(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Add, a.into(), b.into())
    }

    fn minus(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Sub, a.into(), b.into())
    }

    fn times(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Mul, a.into(), b.into())
    }

    fn over(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Div, a.into(), b.into())
    }

    fn power(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Pow, a.into(), b.into())
    }

    fn min(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Min, a.into(), b.into())
    }

    fn max(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Max, a.into(), b.into())
    }

    fn less(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Less, a.into(), b.into())
    }

    fn at_most(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::AtMost, a.into(), b.into())
    }

    fn equal(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Equal, a.into(), b.into())
    }

    fn and(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Min, a.into(), b.into())
    }

    fn or(&mut self, a: impl Into<Term>, b: impl Into<Term>) -> Result<ValueId> {
        binary(self, BinaryFn::Max, a.into(), b.into())
    }

    fn not(&mut self, x: ValueId) -> Result<ValueId> {
        self.equal(x, 0)
    }

    /// `x * factor`, with no op for a factor of 1.
    fn scale(&mut self, x: ValueId, factor: f32) -> Result<ValueId> {
        if factor == 1.0 { Ok(x) } else { self.times(x, factor) }
    }

    /// Adds a bias, if there is one, once its shape meets `requirement`.
    fn add_bias(&mut self, x: ValueId, bias: Option<ValueId>, requirement: Require) -> Result<ValueId> {
        let Some(bias) = bias else { return Ok(x) };
        let bias = self.widen(bias)?;
        let x = self.add(requirement, [x, bias])?;
        self.plus(x, bias)
    }

    /// `function(x)`, or 0 where `x` is 0. There `function` gets 1, as even an unselected NaN would reach the gradient.
    fn unless_zero(
        &mut self,
        x: ValueId,
        function: impl FnOnce(&mut Self, ValueId) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let is_zero = self.equal(x, 0)?;
        let nonzero = self.select(is_zero, 1, x)?;
        let result = function(self, nonzero)?;
        self.select(is_zero, 0, result)
    }

    /// Casts to float32, unless `x` is float64.
    fn to_real(&mut self, x: ValueId) -> Result<ValueId> {
        if self.dtype(x) == DType::F64 { Ok(x) } else { self.cast(x, DType::F32) }
    }

    fn map(&mut self, function: UnaryFn, x: ValueId) -> Result<ValueId> {
        self.add(Unary(function), [x])
    }

    fn select(&mut self, condition: ValueId, yes: impl Into<Term>, no: impl Into<Term>) -> Result<ValueId> {
        let [yes, no] = alike(self, [yes.into(), no.into()])?;
        self.add(Where, [condition, yes, no])
    }

    /// Reduces with `keepdims = 1`.
    fn reduce(
        &mut self,
        kind: Reduction,
        x: ValueId,
        axes: impl IntoIterator<Item = i64>,
    ) -> Result<ValueId> {
        let axes = self.ints(axes);
        self.reduce_over(kind, x, axes)
    }

    /// Like [`reduce`](Self::reduce), for axes that may be known only at run time.
    fn reduce_over(&mut self, kind: Reduction, x: ValueId, axes: ValueId) -> Result<ValueId> {
        self.add(Reduce { kind, keep_dims: true, noop_with_empty_axes: true }, [x, axes])
    }

    fn shape_of(&mut self, x: ValueId) -> Result<ValueId> {
        self.add(Shape::default(), [x])
    }

    /// The size of an axis, as a scalar value that is computed at run time if it is not static.
    fn size_of(&mut self, x: ValueId, axis: i64) -> Result<ValueId> {
        let shape = self.shape_of(x)?;
        self.gather(shape, axis, 0)
    }

    /// The size of an axis divided by `parts`, which must be positive and divide it evenly.
    fn share_of(&mut self, x: ValueId, axis: i64, parts: i64) -> Result<ValueId> {
        let x = self.add(Require::Multiple(axis, parts), [x])?;
        let size = self.size_of(x, axis)?;
        self.over(size, parts)
    }

    /// A tensor of one element as a scalar. The name is for messages.
    fn to_scalar(&mut self, x: ValueId, name: &str) -> Result<ValueId> {
        self.reshape(x, [0; 0]).map_err(|error| error.at(format_args!("{name} must be one number")))
    }

    /// Concatenates literals, scalars and vectors into an `i64` vector: `to.vector(sizes![batch, 3, tail])`.
    fn vector(&mut self, parts: impl IntoIterator<Item: Into<Term>>) -> Result<ValueId> {
        let (flat, mut pieces) = (self.ints([-1]), Vec::new());
        for part in parts {
            let part = typed(self, part.into(), DType::I64)?;
            let part = self.cast(part, DType::I64)?;
            pieces.push(self.add(Reshape::default(), [part, flat])?);
        }
        if pieces.is_empty() { Ok(self.ints([])) } else { self.concat(pieces, 0) }
    }

    /// Reshapes with `allowzero = 1`, so -1 fails on empty data. [`vector`](Self::vector) builds the shape.
    fn reshape(&mut self, x: ValueId, shape: impl IntoIterator<Item: Into<Term>>) -> Result<ValueId> {
        let shape = self.vector(shape)?;
        self.add(Reshape { allow_zero: true }, [x, shape])
    }

    fn expand(&mut self, x: ValueId, shape: impl IntoIterator<Item: Into<Term>>) -> Result<ValueId> {
        let shape = self.vector(shape)?;
        self.add(Expand, [x, shape])
    }

    fn unsqueeze(&mut self, x: ValueId, axes: impl IntoIterator<Item = i64>) -> Result<ValueId> {
        let axes = self.ints(axes);
        self.add(Unsqueeze, [x, axes])
    }

    fn squeeze(&mut self, x: ValueId, axes: impl IntoIterator<Item = i64>) -> Result<ValueId> {
        let axes = self.ints(axes);
        self.add(Squeeze, [x, axes])
    }

    fn permute(&mut self, x: ValueId, axes: &[usize]) -> Result<ValueId> {
        self.add(Transpose::By(axes.into()), [x])
    }

    fn concat(&mut self, parts: impl IntoIterator<Item = ValueId>, axis: i64) -> Result<ValueId> {
        self.add(Concat { axis }, parts)
    }

    fn slice(
        &mut self,
        x: ValueId,
        axis: i64,
        start: impl Into<Term>,
        end: impl Into<Term>,
    ) -> Result<ValueId> {
        let operands = [x, self.vector([start])?, self.vector([end])?, self.ints([axis])];
        self.add(Slice, operands)
    }

    fn gather(&mut self, x: ValueId, indices: impl Into<Term>, axis: i64) -> Result<ValueId> {
        let indices = typed(self, indices.into(), DType::I64)?;
        self.add(Gather { axis }, [x, indices])
    }

    /// The `i64` range `0..count`, for a scalar `count`.
    fn arange(&mut self, count: impl Into<Term>) -> Result<ValueId> {
        let bounds =
            [Term::Integer(0), count.into(), Term::Integer(1)].map(|bound| typed(self, bound, DType::I64));
        self.add(Range::default(), bounds.into_iter().collect::<Result<Vec<_>>>()?)
    }

    /// The range `0..size`, for a scalar `size`, followed by `trailing` axes of size 1.
    fn positions(&mut self, size: ValueId, trailing: usize) -> Result<ValueId> {
        let size = self.cast(size, DType::I64)?;
        let positions = self.arange(size)?;
        // Expand rejects a negative size, which Range alone would treat as zero.
        let positions = self.expand(positions, [size])?;
        self.unsqueeze(positions, 1..=trailing as i64)
    }
}

fn binary(to: &mut Program, function: BinaryFn, a: Term, b: Term) -> Result<ValueId> {
    let operands = alike(to, [a, b])?;
    to.add(Binary(function), operands)
}

/// Turns two operands into values of one type. Two literals become `f64` or `i64`, according to the first.
fn alike(to: &mut Program, [a, b]: [Term; 2]) -> Result<[ValueId; 2]> {
    let dtype = match (a, b) {
        (Term::Value(value), _) | (_, Term::Value(value)) => to.dtype(value),
        (Term::Real(_), _) => DType::F64,
        (Term::Integer(_), _) => DType::I64,
    };
    Ok([typed(to, a, dtype)?, typed(to, b, dtype)?])
}

fn typed(to: &mut Program, term: Term, dtype: DType) -> Result<ValueId> {
    match term {
        Term::Value(value) => Ok(value),
        Term::Real(number) => to.scalar(number, dtype),
        Term::Integer(number) => Ok(to.constant(Tensor::scalar(number).cast(dtype)?)),
    }
}
