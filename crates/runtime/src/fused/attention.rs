use sardonyx_kernels::attention::{self, Heads};
use sardonyx_kernels::strided;
use sardonyx_ops::movement::Permutation;

use crate::prelude::*;

const MASK: usize = 3;

/// `softmax(scale * Q K' + mask) V`. It takes Q, K, V and optionally the mask.
///
/// The inputs' axes are batch, head, position and feature, and the batch may be absent. Several query heads may share
/// one head of keys and values (grouped-query attention).
#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    /// For each of Q, K and V, the permutation that puts its axes in that order.
    pub layouts: [Permutation; 3],
    pub scale: f32,
    pub clears_nan: bool,
    /// Whether the output's axes are position and then head, and not the reverse.
    pub heads_last: bool,
}

impl Attention {
    /// Reorders an input's per-axis items to batch, head, position and feature. `batch` fills in for a missing batch
    /// axis.
    fn arrange<T: Clone>(&self, input: usize, by_axis: &[T], batch: T) -> [T; 4] {
        let layout = &self.layouts[input];
        std::array::from_fn(|axis| {
            (axis + layout.len()).checked_sub(4).map_or(&batch, |axis| &by_axis[layout[axis]]).clone()
        })
    }

    fn sizes_of(&self, cx: &Run) -> Result<attention::Sizes> {
        let shape = |input: usize| cx.input(input).map(|tensor| self.arrange(input, tensor.shape(), 1));
        let ([batch, heads, queries, key_features], [_, key_heads, keys, value_features]) =
            (shape(0)?, shape(2)?);
        Ok(attention::Sizes {
            batch,
            heads,
            group: heads / key_heads.max(1),
            queries,
            keys,
            key_features,
            value_features,
        })
    }
}

impl Op for Attention {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let rank = self.layouts[0].len();
        let shape = |input: usize| {
            ensure!(cx.rank(input)? == rank, "its input {input} is not of rank {rank}");
            Ok(self.arrange(input, cx.shape(input)?, Dim::ONE))
        };
        let ([batch, heads, queries, features], key, value) = (shape(0)?, shape(1)?, shape(2)?);
        check_shape(&key, &[batch.clone(), value[1].clone(), value[2].clone(), features], "the keys")?;
        check_shape(&value[..1], &key[..1], "the batch of values")?;
        let divides =
            heads.size().zip(key[1].size()).is_none_or(|(heads, shared)| heads.is_multiple_of(shared));
        ensure!(divides, "{heads} heads cannot share {} heads of keys", key[1]);
        if cx.has(MASK) {
            let scores = Dims::from([batch.clone(), heads.clone(), queries.clone(), key[2].clone()]);
            check_broadcasts_to(cx.fact(MASK)?, &Fact::tensor(DType::F32, Some(scores)), "the mask")?;
        }
        let mut output = [batch, heads, queries, value[3].clone()];
        if self.heads_last {
            output.swap(1, 2);
        }
        cx.set_shape(0, &output[4 - rank..])
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (sizes, mut output) = (self.sizes_of(cx)?, cx.allocate(0)?);
        let heads = |input: usize| {
            let tensor = cx.input(input)?;
            let strides = match input {
                MASK => std::array::from_fn(|axis| strided::broadcast(tensor.shape(), 4)[axis]),
                _ => self.arrange(input, &strided::contiguous(tensor.shape()), 0),
            };
            tensor
                .as_slice()
                .map(|elements| Heads { elements, strides: strides.map(|stride| stride as usize) })
        };
        let Self { scale, clears_nan, heads_last, .. } = *self;
        let (query, key, value, mask) =
            (heads(0)?, heads(1)?, heads(2)?, cx.optional(MASK).map(|_| heads(MASK)).transpose()?);
        if sizes.keys == 0 {
            output.as_mut_slice::<f32>()?.fill(0.0);
        } else {
            attention::Attention { sizes, query, key, value, mask, scale, clears_nan, heads_last }
                .run(cx.cpu, output.as_mut_slice()?)?;
        }
        cx.set(0, output)
    }

    fn steps_per_element(&self, cx: &Infer) -> Option<usize> {
        self.arrange(2, cx.shape(2).ok()?, Dim::ONE)[2].size()
    }

    fn flops(&self, cx: &Run) -> u64 {
        self.sizes_of(cx).map_or(0, |sizes| {
            2 * (sizes.batch
                * sizes.heads
                * sizes.queries
                * sizes.keys
                * (sizes.key_features + sizes.value_features)) as u64
        })
    }
}
