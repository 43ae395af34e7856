use sardonyx_graph::{TensorType, Type, TypeKind};
use sardonyx_tensor::{Map, Sequence};

use super::{as_rows, read_labels};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<ZipMap>("ZipMap").in_domain(ML)];

/// Turns each row of scores into a map from label to score.
#[derive(Clone, Debug, PartialEq)]
pub struct ZipMap {
    labels: Tensor,
}

impl Read for ZipMap {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { labels: read_labels(node)? })
    }
}

impl Op for ZipMap {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let score =
            Type::from(TypeKind::Tensor(TensorType { dtype: Some(DType::F32), shape: Some(Vec::new()) }));
        let map = Type::from(TypeKind::Map { key: Some(self.labels.dtype()), value: score.into() });
        cx.outputs[0] = Fact::container(TypeKind::Sequence(map.into()).into());
        let (count, (_, width)) = (self.labels.len(), as_rows(cx.shape(0)?)?);
        ensure!(width.equals(&count.into()) != Some(false), "it has {count} labels for {width} scores");
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        // The maps outlive the run, so they must not be views of its memory.
        let (scores, width) = (cx.input(0)?.copied()?, self.labels.len());
        let map = |start| Ok(Value::Map(Map::new(self.labels.clone(), scores.window(start, &[width])?)?));
        ensure_memory(scores.len() / width, VALUE_OVERHEAD)?;
        let maps = (0..scores.len()).step_by(width).map(map).collect::<Result<_>>()?;
        cx.set(0, Value::Sequence(Sequence::new(maps)))
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn gives_a_map_for_each_row() {
        let case = node("ZipMap", 1).with("classlabels_int64s", vec![7, 3]);
        let map = |scores: [f32; 2]| Value::Map(Map::new(vector([7i64, 3]), vector(scores)).unwrap());
        let expected = Value::Sequence(Sequence::new(vec![map([1., 2.]), map([3., 4.])]));
        assert_eq!(case.run([tensor(&[2, 2], [1f32, 2., 3., 4.])]).unwrap(), [expected]);
        case.fails([vector([1f32])], "it has 2 labels for 1 scores");
    }
}
