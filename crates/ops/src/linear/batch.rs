//! Batched MatMul with NumPy's broadcasting rules.

use crate::prelude::*;

/// MatMul's output shape. A vector counts as a row on the left or a column on the right, and adds no output axis.
pub fn product_shape(left: &[Dim], right: &[Dim]) -> Result<Dims> {
    let misfit = || err!(Invalid, "cannot multiply {} by {}", ShowDims(left), ShowDims(right));
    let (left_stack, left_matrix) = split(left);
    let (right_stack, right_matrix) = split(right);
    let ((depth, rows), (other_depth, columns)) =
        left_matrix.split_last().zip(right_matrix.split_first()).ok_or_else(misfit)?;
    if depth.equals(other_depth) == Some(false) {
        return Err(misfit());
    }
    let mut shape = broadcast_shapes(left_stack, right_stack).map_err(|_| misfit())?;
    shape.extend(rows.iter().chain(columns).cloned());
    Ok(shape)
}

fn split<T>(shape: &[T]) -> (&[T], &[T]) {
    shape.split_at(shape.len().saturating_sub(2))
}

/// The batch of GEMMs that computes a non-empty output.
pub struct GemmBatch {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// For each GEMM, the index of its left matrix and of its right one.
    pairs: Walk<2>,
}

impl GemmBatch {
    pub fn new(left: &[usize], right: &[usize], output: &[usize]) -> Self {
        let ((left_stack, left_matrix), (right_stack, right_matrix)) = (split(left), split(right));
        let (depth, columns) = (right_matrix[0], right_matrix.get(1).copied().unwrap_or(1));
        let stack = &output[..left_stack.len().max(right_stack.len())];
        let strides = [left_stack, right_stack].map(|own| strided::broadcast(own, stack.len()));
        let rows = if left_matrix.len() == 2 { left_matrix[0] } else { 1 };
        Self { rows, depth, columns, pairs: Walk::new(stack, [&strides[0], &strides[1]]) }
    }

    /// The indices of one GEMM's two matrices.
    pub fn pair(&self, product: usize) -> [usize; 2] {
        self.pairs.from(product).next().unwrap_or_default().map(|number| number as usize)
    }

    pub fn matrices<'a, T>(&self, product: usize, left: &'a [T], right: &'a [T]) -> [&'a [T]; 2] {
        let ([a, b], left_len, right_len) =
            (self.pair(product), self.rows * self.depth, self.depth * self.columns);
        [&left[a * left_len..][..left_len], &right[b * right_len..][..right_len]]
    }
}
