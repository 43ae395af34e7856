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

    fn compare<T: PartialOrd + Sync>(self, cx: &Run, a: &[T], b: &[T], output: &mut [u8]) -> Result<()> {
        match self.0 {
            BinaryFn::Less => zip(cx, a, b, output, |a, b| (a < b).into()),
            BinaryFn::AtMost => zip(cx, a, b, output, |a, b| (a <= b).into()),
            _ => zip(cx, a, b, output, |a, b| (a == b).into()),
        }
    }

    fn compute<T: Arithmetic>(self, cx: &Run, output: &mut Tensor) -> Result<()> {
        let (a, b) = (cx.input(0)?.bits::<T>()?, cx.input(1)?.bits::<T>()?);
        if self.compares() {
            return self.compare(cx, a, b, output.bits_mut()?);
        }
        let (output, is_nan) = (output.bits_mut()?, |x: &T| x.partial_cmp(x).is_none());
        match self.0 {
            BinaryFn::Add => zip(cx, a, b, output, |a, b| a.plus(*b)),
            BinaryFn::Sub => zip(cx, a, b, output, |a, b| a.minus(*b)),
            BinaryFn::Mul => zip(cx, a, b, output, |a, b| a.times(*b)),
            BinaryFn::Div if T::DTYPE.is_integer() && b.contains(&T::default()) => {
                bail!(Invalid, "it divides an integer by zero")
            }
            BinaryFn::Div => zip(cx, a, b, output, |a, b| a.over(*b)),
            BinaryFn::Min => zip(cx, a, b, output, |a, b| if a < b || is_nan(a) { *a } else { *b }),
            BinaryFn::Max => zip(cx, a, b, output, |a, b| if a > b || is_nan(a) { *a } else { *b }),
            _ => zip(cx, a, b, output, |a, b| a.power(*b)),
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
        let (a, b, mut output) = (cx.input(0)?, cx.input(1)?, cx.allocate(0)?);
        match a.dtype() {
            DType::F32 if !self.compares() => {
                let inputs = [(a.as_slice()?, a.shape()), (b.as_slice()?, b.shape())];
                Formula::new(2, &[Step::Binary(self.0, [0, 1])]).run(cx.cpu, &inputs, output.as_mut_slice()?)
            }
            DType::String => self.compare(cx, a.as_strings()?, b.as_strings()?, output.bits_mut()?),
            DType::Bool => self.compute::<u8>(cx, &mut output),
            dtype => with_type!(dtype, T in [f32, f64, i8, i16, i32, i64, u8, u16, u32, u64] => {
                self.compute::<T>(cx, &mut output)
            }),
        }?;
        cx.set(0, output)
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
