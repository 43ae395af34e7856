use crate::pointwise::Unary;

/// What a product does to its sums while they are still in registers:
/// `activation(sum * scale + bias + residual)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One for each column, as is `bias`.
    pub scale: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
    /// Laid out like the output.
    pub residual: Option<&'a [f32]>,
    pub activation: Option<Unary>,
}

impl Epilogue<'_> {
    /// The same for the part of the output that starts at this column, and at this offset.
    #[must_use]
    pub fn from(self, column: usize, offset: usize) -> Self {
        Self {
            scale: self.scale.map(|scale| &scale[column..]),
            bias: self.bias.map(|bias| &bias[column..]),
            residual: self.residual.map(|residual| &residual[offset..]),
            activation: self.activation,
        }
    }

    pub(crate) fn check(&self, columns: usize, output_len: usize) {
        assert!([self.scale, self.bias].iter().flatten().all(|each| each.len() >= columns));
        assert!(self.residual.is_none_or(|residual| residual.len() >= output_len));
    }
}
