use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Range>("Range")
    .adapters(&[down(11, by_counting)])
    .settings_from(0)
    .with_properties(Properties::FINDS_POSITIONS)
    .with_properties(Properties::IS_SIZED_BY_FLOATS)];

/// Inputs: the start, the limit and the step.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    /// `stash_type`: the type in which the length of a range of 16-bit floats is computed.
    pub stash: DType,
}

impl Default for Range {
    fn default() -> Self {
        Self { stash: DType::F32 }
    }
}

impl Read for Range {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let stash = node.dtype("stash_type")?.unwrap_or(DType::F32);
        ensure!(stash.is_float(), "its attribute \"stash_type\" is {stash}, which is no float");
        Ok(Self { stash })
    }
}

impl Range {
    fn count_floats(&self, cx: &Infer) -> Result<Dim> {
        let [start, limit, step] = [0, 1, 2].map(|input| float(&cx.constant(input)?));
        let (start, limit, step) = (start?, limit?, step?);
        let working = if cx.dtype(0)?.size() == 2 { self.stash } else { cx.dtype(0)? };
        let count = (float(&Tensor::scalar(limit - start).cast(working)?)? / step).ceil();
        ensure!(
            step != 0.0 && count < i64::MAX as f64,
            "cannot count from {start} to {limit} in steps of {step}"
        );
        Ok(Dim::Known(count.max(0.0) as i64))
    }
}

fn count_integers(cx: &mut Infer) -> Result<Dim> {
    let (start, limit, step) = (integer(cx, 0)?, integer(cx, 1)?, integer(cx, 2)?);
    let step = step.known().ok_or_else(undetermined)?;
    ensure!(step != 0, "cannot count from {start} to {limit} in steps of 0");
    let (low, high) = if step > 0 { (start, limit) } else { (limit, start) };
    Ok(match (low.known(), high.known()) {
        (Some(low), Some(high)) => {
            let count = high.max(low).abs_diff(low).div_ceil(step.unsigned_abs());
            count.try_into().map_or(Dim::Unknown, Dim::Known)
        }
        _ if cx.assume_at_most(&low, &high) => (high - low).div_ceil(step.saturating_abs()),
        _ => (high - low).max(&Dim::ZERO).div_ceil(step.saturating_abs()),
    })
}

impl Op for Range {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_rank(0, 1);
        for (input, name) in ["its start", "its limit", "its step"].into_iter().enumerate() {
            cx.check_one_element(input, name)?;
        }
        let count = if cx.dtype(0)?.is_float() { self.count_floats(cx)? } else { count_integers(cx)? };
        cx.set_shape(0, Dims::from_elem(count, 1))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        use sardonyx_tensor::{bf16, f16};
        let mut output = cx.allocate(0)?;
        with_type!(output.dtype(), T in [f32, f64, f16, bf16, i16, i32, i64] => {
            let (start, step, Cpu { isa, threads, .. }) = (cx.input(0)?.as_slice::<T>()?[0], cx.input(2)?.as_slice::<T>()?[0], cx.cpu);
            threads.for_rows(output.as_mut_slice()?, 1, 1, |range, output| {
                vectorized!(isa, count_up(start, step, range.start as i64, output));
                Ok(())
            })?;
        }, _ => bail!(Unsupported, "cannot count in {}", output.dtype()));
        cx.set(0, output)
    }

    fn propagate_shape_values(&self, cx: &Infer) -> Result<ShapeValues> {
        let (start, step) = (integer(cx, 0)?, integer(cx, 2)?);
        let count = cx.output(0).count().ok_or_else(undetermined)? as i64;
        Ok(ShapeValues::Computed((0..count).map(|index| &start + &step * index).collect()))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Range(..inputs))?])
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        true
    }
}

#[inline(always)]
fn count_up<T: Number>(start: T, step: T, first: i64, output: &mut [T]) {
    let mut whole = start.to_i64().wrapping_add(step.to_i64().wrapping_mul(first));
    for (index, element) in output.iter_mut().enumerate() {
        *element = if T::DTYPE.is_float() {
            T::from_f64(start.to_f64() + (first + index as i64) as f64 * step.to_f64())
        } else {
            T::from_i64(whole)
        };
        whole = whole.wrapping_add(step.to_i64());
    }
}

fn integer(cx: &Infer, input: usize) -> Result<Dim> {
    cx.dims(input)?.pop().ok_or_else(undetermined)
}

fn float(scalar: &Tensor) -> Result<f64> {
    Ok(scalar.cast(DType::F64)?.as_slice::<f64>()?[0])
}

/// Decomposes Range for opsets before 11: NonZero of a vector of ones gives the indices `0..count`.
fn by_counting(cx: &mut Rewrite) -> Result<()> {
    let [start, limit, step] = [0, 1, 2].map(|index| cx.input(index));
    // The span is rounded to the operator's own type, and the quotient is not.
    let (dtype, real) = (cx.dtype(&start)?, DType::F64);
    let stash = cx.int("stash_type").ok().and_then(DType::from_code).unwrap_or(DType::F32);
    let working = if dtype.is_half() { stash } else { dtype };
    let span = op!(cx, Sub(cx.cast(&limit, working)?, cx.cast(&start, working)?))?;
    let mut span = cx.cast(&span, real)?;
    if dtype.is_integer() && !cx.ints(&start).is_ok_and(|start| start == [0]) {
        // If the start and the limit differ in sign, their integer difference may overflow.
        let crosses = op!(cx, Xor(op!(cx, Less(start, 0))?, op!(cx, Less(limit, 0))?))?;
        let mut wide = |name: &str| cx.cast(name, real);
        let (low, high) = (wide(&start)?, wide(&limit)?);
        span = op!(cx, Where(crosses, op!(cx, Sub(high, low))?, span))?;
    }
    let steps = op!(cx, Div(span, cx.cast(&step, real)?))?;
    let whole = cx.cast(&steps, DType::I64)?;
    let has_rest = op!(cx, Less(cx.cast(&whole, real)?, steps))?;
    let count = op!(cx, Max(op!(cx, Add(whole, cx.cast(&has_rest, DType::I64)?))?, 0))?;
    let ones = op!(cx, ConstantOfShape(op!(cx, Reshape(count, [1]))?; value = Tensor::vector(vec![true])))?;
    let positions = op!(cx, Squeeze(op!(cx, NonZero(ones))?, [0]))?;
    let wide = if dtype.is_float() { real } else { dtype };
    let offsets = op!(cx, Mul(cx.cast(&positions, wide)?, cx.cast(&step, wide)?))?;
    let values = op!(cx, Add(offsets, cx.cast(&start, wide)?))?;
    let values = cx.cast(&values, dtype)?;
    cx.replace_with([values])
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn stops_short_of_the_limit() {
        let cases: [([i32; 3], &[i32]); 3] = [([1, 7, 3], &[1, 4]), ([2, -1, -2], &[2, 0]), ([2, 1, 1], &[])];
        for (bounds, expected) in cases {
            assert_eq!(node("Range", 11).output(bounds.map(Tensor::scalar)), vector(expected));
        }
        node("Range", 11).fails([0f32, 1., 0.].map(Tensor::scalar), "in steps of 0");
    }
}
