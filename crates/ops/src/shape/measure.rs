//! Shape and Size.

use std::ops::Range;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Shape>("Shape")
        .zero_gradient()
        .with_properties(Properties::REDUCES)
        .adapters(&[down(15, whole_shape)]),
    plain::<Size>("Size").zero_gradient().with_properties(Properties::REDUCES),
];

/// The sizes of the axes from `start` to `end`, which count from the back if negative and are clamped.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    pub start: i64,
    pub end: Option<i64>,
}

impl Shape {
    fn axes(&self, rank: usize) -> Range<usize> {
        let rank = rank as i64;
        let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
        let start = clamp(self.start);
        start..clamp(self.end.unwrap_or(rank)).max(start)
    }
}

impl Read for Shape {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { start: node.int("start")?.unwrap_or(0), end: node.int("end")? })
    }
}

impl Op for Shape {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        cx.set_rank(0, 1);
        cx.set_shape(0, dims_of(&[self.axes(cx.rank(0)?).len()]))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (shape, mut output) = (cx.input(0)?.shape(), cx.allocate(0)?);
        for (to, &size) in output.as_mut_slice::<i64>()?.iter_mut().zip(&shape[self.axes(shape.len())]) {
            *to = size as i64;
        }
        cx.set(0, output)
    }

    fn propagate_shape_values(&self, cx: &Infer) -> Result<ShapeValues> {
        let shape = cx.shape(0)?;
        Ok(ShapeValues::Computed(shape[self.axes(shape.len())].to_vec()))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![match self.end {
            Some(end) => op!(to, Shape(..inputs; start = self.start, end = end))?,
            None => op!(to, Shape(..inputs; start = self.start))?,
        }])
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        false
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Size;

impl Op for Size {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        cx.set_shape(0, Dims::new())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        output.as_mut_slice()?.fill(cx.input(0)?.len() as i64);
        cx.set(0, output)
    }

    fn propagate_shape_values(&self, cx: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Computed(vec![Dim::product(cx.shape(0)?)]))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Size(..inputs))?])
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        false
    }
}

fn whole_shape(cx: &mut Rewrite) -> Result<()> {
    let (start, end) = (cx.int("start")?, cx.int("end").unwrap_or(i64::MAX));
    if (start, end) == (0, i64::MAX) {
        cx.remove("end");
        return Ok(());
    }
    let part = op!(cx, Slice(op!(cx, Shape(cx.input(0)))?, [start], [end]))?;
    cx.replace_with([part])
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn clamps_its_axes() {
        let cases: [(i64, i64, &[i64]); 3] = [(1, 9, &[3, 4]), (-9, -1, &[2, 3]), (2, 1, &[])];
        for (start, end, sizes) in cases {
            assert_eq!(
                node("Shape", 15).with("start", start).with("end", end).output([counting(&[2, 3, 4])]),
                vector(sizes)
            );
        }
        assert_eq!(node("Size", 13).output([counting(&[2, 3])]), Tensor::scalar(6i64));
    }
}
