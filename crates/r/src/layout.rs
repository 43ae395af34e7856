//! Converts between R's column-major order and the row-major order of tensors.

/// For each element of a tensor in turn, the offset of the element with the same indices in an R array of that shape.
pub struct ColumnMajorOffsets {
    /// The last axis comes first, since it varies fastest.
    axes: Vec<Axis>,
    offset: usize,
    remaining: usize,
}

struct Axis {
    size: usize,
    stride: usize,
    index: usize,
}

impl ColumnMajorOffsets {
    /// The shape must have passed `element_count`.
    pub fn new(shape: &[usize]) -> Self {
        let (mut axes, mut stride) = (Vec::with_capacity(shape.len()), 1);
        for &size in shape {
            axes.push(Axis { size, stride, index: 0 });
            stride *= size;
        }
        axes.reverse();
        Self { axes, offset: 0, remaining: stride }
    }
}

impl Iterator for ColumnMajorOffsets {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.remaining = self.remaining.checked_sub(1)?;
        let current = self.offset;
        for axis in &mut self.axes {
            axis.index += 1;
            self.offset += axis.stride;
            if axis.index < axis.size {
                break;
            }
            axis.index = 0;
            self.offset -= axis.size * axis.stride;
        }
        Some(current)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

/// The element at an offset of an R array as R would index it, such as `[2, 1]`.
pub fn subscript(mut offset: usize, shape: &[usize]) -> String {
    let mut indices = Vec::new();
    for size in shape {
        indices.push(offset % size + 1);
        offset /= size;
    }
    if indices.is_empty() { "[1]".into() } else { format!("{indices:?}") }
}
