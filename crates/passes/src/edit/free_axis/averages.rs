//! Detecting the old size where an exporter hard-coded it as the divisor of a mean or a variance.

use super::FreeAxis;
use crate::prelude::*;

/// A sum or a mean over the freed axis.
#[derive(Clone, Copy)]
pub struct Reduced {
    /// How many elements went into each result, at the old size.
    count: i64,
    is_mean: bool,
}

impl FreeAxis {
    pub(super) fn reduced_by(&self, rewriter: &GraphRewriter, node: &Node) -> Option<Reduced> {
        let is_mean = node.is("ReduceMean");
        let [given, result] =
            [node.input(0), node.output(0)].map(|name| Some(Dim::product(&rewriter.dims(name?).ok()?)));
        let count = given?.div_exact(&result?).filter(|count| self.varies(count))?;
        let count = self.exactly_at(&count, self.old)?;
        (is_mean || node.op_type.starts_with("ReduceSum")).then_some(Reduced { count, is_mean })
    }

    /// Whether the node scales a sum or mean over the freed axis by a constant derived from the old size.
    pub(super) fn scales_by_old_size(&self, rewriter: &GraphRewriter, node: &Node) -> bool {
        let scales = |[result, factor]: [usize; 2]| {
            let Reduced { count, is_mean } = self.trace(rewriter, node.input(result)?)?.reduced?;
            let (count, factor) = (count as f64, rewriter.fact(node.input(factor)?)?.scalar()?);
            let divisor = if node.is("Div") { factor } else { factor.recip() };
            // An unbiased variance divides by one less than the count, and a loss by the batch alone.
            let suspects: &[f64] = match is_mean {
                true => &[count.recip(), (count - 1.0) / count],
                false => &[count, count - 1.0, self.old as f64],
            };
            let is_neutral = divisor == 1.0 && (is_mean || node.is("Mul"));
            Some(!is_neutral && suspects.iter().any(|suspect| (divisor / suspect - 1.0).abs() < 1e-3))
        };
        (node.is("Div") || node.is("Mul"))
            && [[0, 1], [1, 0]].into_iter().any(|sides| scales(sides) == Some(true))
    }
}
