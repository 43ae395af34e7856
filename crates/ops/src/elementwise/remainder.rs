//! The Mod operator.

use super::zip::zip;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[operator::<Mod>("Mod").adapters(&[down(28, floored_remainder)]).gradient(backward)];

/// The remainder of a division, with the divisor's sign.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mod {
    /// Whether the quotient is rounded toward zero, which leaves the dividend's sign instead.
    pub truncates: bool,
}

impl Read for Mod {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let fmod = node.int("fmod")?.unwrap_or(0);
        ensure!(matches!(fmod, 0 | 1), "its attribute \"fmod\" is {fmod}, but must be 0 or 1");
        Ok(Self { truncates: fmod == 1 })
    }
}

/// `a % b`. Where the quotient is small, one FMA gives it exactly, and many times faster than C's `fmod`.
#[inline(always)]
fn remainder(a: f64, b: f64) -> f64 {
    let (size, unit) = (a.abs(), b.abs());
    let quotient = (size / unit).trunc();
    let rest = quotient.mul_add(-unit, size);
    // The division may have rounded up to a whole number, and then the rest is negative.
    if quotient < 1e15 && rest >= 0.0 { rest.copysign(a) } else { a % b }
}

impl Mod {
    #[inline(always)]
    fn of<T: Number>(self, a: T, b: T) -> T {
        if T::DTYPE.is_float() {
            let (rest, b) = (remainder(a.to_f64(), b.to_f64()), b.to_f64());
            T::from_f64(match rest {
                _ if self.truncates => rest,
                0.0 => rest.copysign(b),
                _ if (rest < 0.0) != (b < 0.0) => rest + b,
                _ => rest,
            })
        } else if T::DTYPE.class() == TypeClass::Unsigned {
            T::from_u64(a.to_i64() as u64 % b.to_i64() as u64)
        } else {
            let (rest, b) = (a.to_i64().wrapping_rem(b.to_i64()), b.to_i64());
            T::from_i64(if !self.truncates && rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
        }
    }

    fn compute<T: Number>(self, cx: &Run, output: &mut Tensor) -> Result<()> {
        let b = cx.input(1)?.as_slice::<T>()?;
        ensure!(T::DTYPE.is_float() || !b.contains(&T::default()), "it divides an integer by zero");
        zip(
            cx,
            output,
            #[inline(always)]
            |a: T, b| self.of(a, b),
        )
    }
}

impl Op for Mod {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, super::broadcast_inputs(cx)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        with_type!(output.dtype(), T in [f32, f64, i8, i16, i32, i64, u8, u16, u32, u64] => {
            self.compute::<T>(cx, &mut output)?;
        });
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn propagate_shape_values(&self, cx: &Infer) -> Result<ShapeValues> {
        if cx.dtype(0)? != DType::I64 {
            return Ok(ShapeValues::Unknown);
        }
        super::zip_sizes(cx, |[a, b]| match (a.is_negative(), Dim::ONE.at_most(b)) {
            (Some(false), Some(true)) => a - a.div_floor(b) * b,
            _ => Dim::Unknown,
        })
    }

    fn propagate_layout(&self, cx: &Infer, _: &[usize]) -> Result<Option<Replacement>> {
        super::on_transposed_inputs(*self, cx)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Mod(..inputs; fmod = self.truncates))?])
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        true
    }
}

/// Before opset 28, Mod on floats supports only `fmod = 1`, whose result has the dividend's sign.
fn floored_remainder(cx: &mut Rewrite) -> Result<()> {
    if cx.int("fmod")? != 0 || !cx.dtype(&cx.input(0)).is_ok_and(DType::is_float) {
        return Ok(());
    }
    cx.in_single_precision(|cx, a| {
        let (divisor, dtype) = (cx.input(1), cx.dtype(a)?);
        let b = cx.cast(&divisor, dtype)?;
        let (rest, is_downward) = (op!(cx, Mod(a, b; fmod = 1))?, op!(cx, Less(b, 0))?);
        let is_opposed = op!(cx, Xor(op!(cx, Less(rest, 0))?, is_downward))?;
        let nonzero = op!(cx, Where(is_opposed, op!(cx, Add(rest, b))?, rest))?;
        let zero = op!(cx, Mul(op!(cx, Where(is_downward, Tensor::scalar(-1f32).cast(dtype)?, 1))?, 0))?;
        op!(cx, Where(op!(cx, Equal(rest, 0))?, zero, nonzero))
    })
}

fn backward(cx: &mut Backward) -> Result<()> {
    let (x, y, g) = cx.input_output_and_grad()?;
    cx.set_broadcast_grad(0, |_| Ok(g.clone()))?;
    cx.set_broadcast_grad(1, |cx| {
        op!(cx, Mul(g, op!(cx, Round(op!(cx, Div(op!(cx, Sub(y, x))?, cx.input(1)))?))?))
    })
}
