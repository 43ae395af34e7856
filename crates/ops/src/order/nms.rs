//! NonMaxSuppression (NMS).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use sardonyx_tensor::Element;

use super::sort_key;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[operator::<NonMaxSuppression>("NonMaxSuppression").with_properties(Properties::FINDS_POSITIONS)];

/// Picks the best boxes of each image and class, leaving out those that overlap a better one.
/// Inputs: boxes, scores, and optionally the maximum per class, the IoU threshold and the score threshold.
#[derive(Clone, Debug, PartialEq)]
pub struct NonMaxSuppression {
    /// Whether a box is a centre and a size, and not two corners.
    is_centred: bool,
}

impl Read for NonMaxSuppression {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let format = node.int("center_point_box")?.unwrap_or(0);
        ensure!(matches!(format, 0 | 1), "its center_point_box is {format}, but must be 0 or 1");
        Ok(Self { is_centred: format == 1 })
    }
}

#[derive(Clone, Copy)]
struct Rectangle {
    low: [f32; 2],
    high: [f32; 2],
}

impl Rectangle {
    fn area(self) -> f32 {
        (self.high[0] - self.low[0]).max(0.0) * (self.high[1] - self.low[1]).max(0.0)
    }

    /// The intersection over union (IoU). Two empty boxes give NaN, which exceeds no threshold.
    fn overlap(self, other: Self) -> f32 {
        let low = [0, 1].map(|axis| self.low[axis].max(other.low[axis]));
        let high = [0, 1].map(|axis| self.high[axis].min(other.high[axis]));
        let shared = Self { low, high }.area();
        shared / (self.area() + other.area() - shared)
    }
}

impl NonMaxSuppression {
    fn rectangle(&self, [a, b, c, d]: [f32; 4]) -> Rectangle {
        match self.is_centred {
            true => Rectangle { low: [a - c / 2.0, b - d / 2.0], high: [a + c / 2.0, b + d / 2.0] },
            false => Rectangle { low: [a.min(c), b.min(d)], high: [a.max(c), b.max(d)] },
        }
    }
}

/// An optional input of one element. Exporters also use an empty tensor to omit it.
fn setting<T: Element>(cx: &Run, input: usize, name: &str) -> Result<Option<T>> {
    let elements = cx.optional(input).map_or(Ok(&[][..]), Tensor::as_slice)?;
    ensure!(elements.len() <= 1, "its {name} has {} elements, not one", elements.len());
    Ok(elements.first().copied())
}

impl Op for NonMaxSuppression {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        cx.set_shape(0, &[Dim::Unknown, Dim::Known(3)][..])?;
        let boxes = cx.shape(0)?;
        check_shape(boxes, &[Dim::Unknown, Dim::Unknown, Dim::Known(4)], "its tensor of boxes")?;
        check_shape(cx.shape(1)?, &[boxes[0].clone(), Dim::Unknown, boxes[1].clone()], "its tensor of scores")
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (boxes, scores) = (cx.input(0)?.as_slice::<f32>()?.as_chunks().0, cx.input(1)?);
        let (classes, count, scores) = (scores.shape()[1], scores.shape()[2], scores.as_slice::<f32>()?);
        let most = setting::<i64>(cx, 2, "max_output_boxes_per_class")?.unwrap_or(0).max(0) as usize;
        let allowed = setting::<f32>(cx, 3, "iou_threshold")?.unwrap_or(0.0);
        ensure!((0.0..=1.0).contains(&allowed), "its iou_threshold is {allowed}, but must be from 0 to 1");
        let floor = setting::<f32>(cx, 4, "score_threshold")?;

        ensure_memory(scores.len(), 2 * size_of::<(usize, Rectangle)>())?;
        let mut picks = vec![Vec::<(usize, Rectangle)>::new(); scores.len().checked_div(count).unwrap_or(0)];
        cx.cpu.threads.for_rows(&mut picks, 1, 8 * count, |lines, picks| {
            for (line, picked) in lines.zip(picks) {
                let mut candidates: BinaryHeap<_> = (scores[line * count..][..count].iter().enumerate())
                    .filter(|(_, score)| floor.is_none_or(|floor| **score > floor))
                    .map(|(index, &score)| (sort_key(score), Reverse(index)))
                    .collect();
                while let Some((_, Reverse(index))) = candidates.pop().filter(|_| picked.len() < most) {
                    check_cancelled(8 * picked.len())?;
                    let next = self.rectangle(boxes[line / classes * count + index]);
                    if !picked.iter().any(|(_, better)| next.overlap(*better) > allowed) {
                        picked.push((index, next));
                    }
                }
            }
            Ok(())
        })?;
        let rows = picks.iter().enumerate().flat_map(|(line, picked)| {
            picked.iter().flat_map(move |(index, _)| [line / classes, line % classes, *index])
        });
        let rows: Vec<i64> = rows.map(|index| index as i64).collect();
        cx.set(0, Tensor::new(&[rows.len() / 3, 3], rows)?)
    }
}
