use std::ops::{BitAnd, BitOr, BitXor, Shl, Shr};

use super::zip::zip;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Bitwise>("BitShift").adapters(&[down(28, shift_unsigned)]),
    operator::<Bitwise>("BitwiseAnd"),
    operator::<Bitwise>("BitwiseOr"),
    operator::<Bitwise>("BitwiseXor"),
    composite("BitwiseNot", |_| lowering(bitwise_not)).adapters(&[down(18, subtract_from_ones)]),
];

/// A function of the bits of two integers, which broadcast.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bitwise {
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

impl Read for Bitwise {
    fn read(node: &mut NodeReader) -> Result<Self> {
        match node.op_type() {
            "BitwiseAnd" => Ok(Self::And),
            "BitwiseOr" => Ok(Self::Or),
            "BitwiseXor" => Ok(Self::Xor),
            _ => {
                node.required("direction", NodeReader::string)?;
                node.choice("direction", &[("LEFT", Self::ShiftLeft), ("RIGHT", Self::ShiftRight)])
            }
        }
    }
}

impl Bitwise {
    /// `U` is the unsigned type of `T`'s width. A shift by a negative amount, or by the whole width, moves every bit out.
    fn apply<T, U>(self, cx: &Run, output: &mut Tensor) -> Result<()>
    where
        T: Number + Shr<Output = T>,
        U: Arithmetic
            + BitAnd<Output = U>
            + BitOr<Output = U>
            + BitXor<Output = U>
            + Shl<Output = U>
            + Shr<Output = U>,
    {
        let last = U::from_u64(U::DTYPE.bits() as u64 - 1);
        match self {
            Self::And => zip(cx, output, U::bitand),
            Self::Or => zip(cx, output, U::bitor),
            Self::Xor => zip(cx, output, U::bitxor),
            Self::ShiftLeft => {
                zip(cx, output, move |a: U, b| if b > last { U::ZERO } else { a << (b & last) })
            }
            Self::ShiftRight if output.dtype() == U::DTYPE => {
                zip(cx, output, move |a: U, b| if b > last { U::ZERO } else { a >> (b & last) })
            }
            Self::ShiftRight => zip(cx, output, move |a: T, b| a >> b.cast::<U>().lesser(last).cast()),
        }
    }
}

impl Op for Bitwise {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, super::broadcast_inputs(cx)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        match output.dtype().size() {
            1 => self.apply::<i8, u8>(cx, &mut output),
            2 => self.apply::<i16, u16>(cx, &mut output),
            4 => self.apply::<i32, u32>(cx, &mut output),
            _ => self.apply::<i64, u64>(cx, &mut output),
        }?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
    }

    fn name(&self) -> Cow<'static, str> {
        format!("Bitwise{self:?}").into()
    }

    fn propagate_layout(&self, cx: &Infer, _: &[usize]) -> Result<Option<Replacement>> {
        super::on_transposed_inputs(*self, cx)
    }
}

fn bitwise_not(to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
    let x = inputs.get(0)?;
    let ones = to.constant(Tensor::scalar(-1i64).cast(to.dtype(x))?);
    to.add(Bitwise::Xor, [x, ones])
}

/// Older versions take no signed integers, and do not say what a shift by the whole width gives.
fn shift_unsigned(cx: &mut Rewrite) -> Result<()> {
    let dtype = cx.dtype(&cx.input(0))?;
    let (is_signed, bits) = (dtype.class() == TypeClass::Signed, dtype.bits() as i64);
    if !is_signed
        && cx.ints(&cx.input(1)).is_ok_and(|counts| counts.iter().all(|count| (0..bits).contains(count)))
    {
        return Ok(());
    }
    let (x, count) = (cx.input(0), cx.input(1));
    let (x, count) = (cx.cast(&x, DType::I64)?, cx.cast(&count, DType::I64)?);
    let is_inside = op!(cx, And(op!(cx, Greater(count, -1))?, op!(cx, Less(count, bits))?))?;
    // For a negative `x`, the arithmetic shift `x >> n` is `!(!x >> n)`.
    let is_negative =
        (is_signed && cx.text("direction")? == "RIGHT").then(|| op!(cx, Less(x, 0))).transpose()?;
    let flip = |cx: &mut Rewrite, value: String| match &is_negative {
        Some(is_negative) => op!(cx, Where(is_negative, op!(cx, Sub(-1, value))?, value)),
        None => Ok(value),
    };
    let operands = [flip(cx, x)?, op!(cx, Where(is_inside, count, 0))?];
    cx.node.inputs = operands.iter().map(|operand| cx.cast(operand, DType::U64)).collect::<Result<_>>()?;
    let shifted = cx.emit()?.remove(0);
    let shifted = op!(cx, Where(is_inside, cx.cast(&shifted, DType::I64)?, 0))?;
    let result = flip(cx, shifted)?;
    let result = cx.cast(&result, dtype)?;
    cx.replace_with([result])
}

fn subtract_from_ones(cx: &mut Rewrite) -> Result<()> {
    let x = cx.input(0);
    let ones = Tensor::scalar(-1i64).cast(cx.dtype(&x)?)?;
    let flipped = op!(cx, Sub(ones, x))?;
    cx.replace_with([flipped])
}
