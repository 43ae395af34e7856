use sardonyx_kernels::pointwise::{BinaryFn, Formula, Step};

use super::zip::zip;
use crate::prelude::*;

/// The primitive op for an element-wise function of two inputs of one type, with broadcasting.
/// Booleans are 0 and 1, so that "and" is their minimum and "or" their maximum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binary(pub BinaryFn);

impl Binary {
    pub const ADD: Self = Self(BinaryFn::Add);
    pub const SUB: Self = Self(BinaryFn::Sub);
    pub const MUL: Self = Self(BinaryFn::Mul);
    pub const DIV: Self = Self(BinaryFn::Div);
    pub const MIN: Self = Self(BinaryFn::Min);
    pub const MAX: Self = Self(BinaryFn::Max);

    fn compares(self) -> bool {
        matches!(self.0, BinaryFn::Less | BinaryFn::AtMost | BinaryFn::Equal)
    }

    fn compare<T: Number>(self, cx: &Run, output: &mut Tensor) -> Result<()> {
        match self.0 {
            BinaryFn::Less => zip(cx, output, |a: T, b| u8::from(a < b)),
            BinaryFn::AtMost => zip(cx, output, |a: T, b| u8::from(a <= b)),
            _ => zip(cx, output, |a: T, b| u8::from(a == b)),
        }
    }

    fn compare_strings(self, cx: &Run, output: &mut Tensor) -> Result<()> {
        super::zip_strings(cx, output.bytes_mut()?, |a, b| match self.0 {
            BinaryFn::Less => (a < b).into(),
            BinaryFn::AtMost => (a <= b).into(),
            _ => (a == b).into(),
        })
    }

    /// `U` is the unsigned type of the same width, which serves both where wrapping gives the same bits.
    fn of_integers<T: Arithmetic, U: Arithmetic>(self, cx: &Run, output: &mut Tensor) -> Result<()> {
        match self.0 {
            BinaryFn::Add => zip(cx, output, U::plus),
            BinaryFn::Sub => zip(cx, output, U::minus),
            BinaryFn::Mul => zip(cx, output, U::times),
            BinaryFn::Div if cx.input(1)?.bits::<U>()?.contains(&U::ZERO) => {
                bail!(Invalid, "it divides an integer by zero")
            }
            BinaryFn::Div => zip(cx, output, T::over),
            BinaryFn::Min => zip(cx, output, T::lesser),
            BinaryFn::Max => zip(cx, output, T::greater),
            BinaryFn::Pow => zip(cx, output, T::power),
            BinaryFn::Less | BinaryFn::AtMost | BinaryFn::Equal => self.compare::<T>(cx, output),
        }
    }

    /// Evaluates the function on two symbolic dimensions.
    fn of_sizes(self, a: &Dim, b: &Dim) -> Dim {
        let truth = |truth: Option<bool>| truth.map_or(Dim::Unknown, |truth| Dim::Known(truth.into()));
        match self.0 {
            BinaryFn::Add => a + b,
            BinaryFn::Sub => a - b,
            // A factor this large is meant to overflow, as in a hash.
            BinaryFn::Mul
                if [a, b]
                    .iter()
                    .any(|factor| factor.known().is_some_and(|factor| factor.unsigned_abs() > 1 << 30)) =>
            {
                Dim::Unknown
            }
            BinaryFn::Mul => a * b,
            BinaryFn::Div if Dim::ONE.at_most(b) != Some(true) => Dim::Unknown,
            BinaryFn::Div if a.is_negative() == Some(false) => a.div_floor(b),
            BinaryFn::Div => a.div_exact(b).unwrap_or(Dim::Unknown),
            BinaryFn::Min => a.min(b),
            BinaryFn::Max => a.max(b),
            BinaryFn::Pow => Dim::Unknown,
            BinaryFn::Less => truth(b.at_most(a).map(|at_least| !at_least)),
            BinaryFn::AtMost => truth(a.at_most(b)),
            BinaryFn::Equal => truth(a.equals(b)),
        }
    }
}

impl Op for Binary {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let (a, b) = (cx.dtype(0)?, cx.dtype(1)?);
        ensure!(a == b, "its inputs are {a} and {b}, but must have one type");
        cx.set_dtype(0, if self.compares() { DType::Bool } else { a });
        cx.set_shape(0, super::broadcast_inputs(cx)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        if cx.output_dtype(0).is_float() {
            return super::run_formula(cx, &Formula::new(2, &[Step::Binary(self.0, [0, 1])]));
        }
        let mut output = cx.allocate(0)?;
        match cx.input(0)?.dtype() {
            DType::String => self.compare_strings(cx, &mut output),
            DType::Bool | DType::U8 => self.of_integers::<u8, u8>(cx, &mut output),
            DType::U16 => self.of_integers::<u16, u16>(cx, &mut output),
            DType::U32 => self.of_integers::<u32, u32>(cx, &mut output),
            DType::U64 => self.of_integers::<u64, u64>(cx, &mut output),
            DType::I8 => self.of_integers::<i8, u8>(cx, &mut output),
            DType::I16 => self.of_integers::<i16, u16>(cx, &mut output),
            DType::I32 => self.of_integers::<i32, u32>(cx, &mut output),
            DType::I64 => self.of_integers::<i64, u64>(cx, &mut output),
            dtype => with_type!(dtype, T in [f32, f64] => self.compare::<T>(cx, &mut output)),
        }?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
    }

    fn overwrites(&self, cx: &Infer, input: usize) -> bool {
        super::formula_overwrites(cx, input)
    }

    fn name(&self) -> Cow<'static, str> {
        format!("{:?}", self.0).into()
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn propagate_shape_values(&self, cx: &Infer) -> Result<ShapeValues> {
        match cx.dtype(0)? {
            DType::I64 => super::zip_sizes(cx, |[a, b]| self.of_sizes(a, b)),
            _ => Ok(ShapeValues::Unknown),
        }
    }

    fn propagate_layout(&self, cx: &Infer, _: &[usize]) -> Result<Option<Replacement>> {
        super::on_transposed_inputs(*self, cx)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        let name = match (self.0, to.dtype(&inputs[0])?) {
            (BinaryFn::Min, DType::Bool) => "And".into(),
            (BinaryFn::Max, DType::Bool) => "Or".into(),
            (BinaryFn::AtMost, _) => "LessOrEqual".into(),
            _ => self.name(),
        };
        Ok(vec![op!(to, (&name)(..inputs))?])
    }
}
