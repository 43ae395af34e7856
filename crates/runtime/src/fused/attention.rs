use sardonyx_kernels::attention::{self, Heads, Mask};
use sardonyx_kernels::strided;
use smallvec::SmallVec;

use crate::prelude::*;

const FIRST_MASK: usize = 3;

/// `softmax(scale * Q K' + masks) V`. It takes Q, K, V and then the masks.
///
/// The axes are batch, head, position and feature. Several query heads may share one head of keys and values
/// (grouped-query attention).
#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    /// How Q, K and V lie in the first three inputs.
    pub views: [View; 3],
    /// That of the output: 3 if there is no batch axis, and otherwise 4.
    pub rank: usize,
    /// For each mask, whether its batch is repeated to make up the scores', and not broadcast.
    pub repeats: SmallVec<[bool; 2]>,
    pub scale: f32,
    pub clears_nan: bool,
    /// Whether the output's axes are position and then head, and not the reverse.
    pub heads_last: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// That of the input.
    pub rank: usize,
    /// The input's axes for batch, head, position and feature. One that it lacks has size 1.
    pub axes: [Option<usize>; 4],
    pub part: Option<Part>,
}

/// The stretch of one axis that is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub axis: usize,
    pub start: usize,
    pub len: usize,
}

impl View {
    fn shape<T: Clone + From<usize>>(&self, whole: &[T]) -> [T; 4] {
        self.axes.map(|axis| match (axis, self.part) {
            (Some(axis), Some(part)) if axis == part.axis => part.len.into(),
            _ => axis.map_or(1.into(), |axis| whole[axis].clone()),
        })
    }

    fn heads<'a>(&self, tensor: &'a Tensor) -> Result<Heads<'a>> {
        let strides = strided::contiguous(tensor.shape());
        let start = self.part.map_or(0, |part| part.start * strides[part.axis] as usize);
        let elements = tensor.as_slice()?.get(start..).unwrap_or_default();
        Ok(Heads { elements, strides: self.axes.map(|axis| axis.map_or(0, |axis| strides[axis] as usize)) })
    }
}

impl Attention {
    fn sizes_of(&self, cx: &Run) -> Result<attention::Sizes> {
        let shape = |input: usize| cx.input(input).map(|tensor| self.views[input].shape(tensor.shape()));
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
        let shape = |input: usize| {
            let rank = self.views[input].rank;
            ensure!(cx.rank(input)? == rank, "its input {input} is not of rank {rank}");
            Ok(self.views[input].shape(cx.shape(input)?))
        };
        let ([batch, heads, queries, features], key, value) = (shape(0)?, shape(1)?, shape(2)?);
        check_shape(&key, &[batch.clone(), value[1].clone(), value[2].clone(), features], "the keys")?;
        check_shape(&value[..1], &key[..1], "the batch of values")?;
        let divides =
            heads.size().zip(key[1].size()).is_none_or(|(heads, shared)| heads.is_multiple_of(shared));
        ensure!(divides, "{heads} heads cannot share {} heads of keys", key[1]);
        for (input, &repeats) in (FIRST_MASK..).zip(&self.repeats) {
            let mut scores = Dims::from([batch.clone(), heads.clone(), queries.clone(), key[2].clone()]);
            if repeats && let [.., windows, _, _, _] = cx.shape(input)? {
                let divides =
                    batch.size().zip(windows.size()).is_none_or(|(all, each)| all.is_multiple_of(each));
                ensure!(divides, "a batch of {batch} does not divide into {windows} windows");
                scores[0] = windows.clone();
                scores.insert(0, Dim::ONE);
            }
            check_broadcasts_to(cx.fact(input)?, &Fact::tensor(DType::F32, Some(scores)), "the mask")?;
        }
        let mut output = [batch, heads, queries, value[3].clone()];
        if self.heads_last {
            output.swap(1, 2);
        }
        cx.set_shape(0, &output[4 - self.rank..])
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (sizes, mut output) = (self.sizes_of(cx)?, cx.allocate(0)?);
        let heads = |input: usize| self.views[input].heads(cx.input(input)?);
        let mask = |input: usize| {
            let tensor = cx.input(input)?;
            let (strides, period) =
                (strided::broadcast(tensor.shape(), 5), tensor.shape().iter().rev().nth(3));
            let strides = std::array::from_fn(|axis| strides[axis + 1] as usize);
            Ok(Mask {
                biases: Heads { elements: tensor.as_slice()?, strides },
                period: period.copied().unwrap_or(1),
            })
        };
        let Self { scale, clears_nan, heads_last, .. } = *self;
        let (query, key, value) = (heads(0)?, heads(1)?, heads(2)?);
        let masks = &(FIRST_MASK..cx.input_count()).map(mask).collect::<Result<SmallVec<[_; 2]>>>()?;
        if sizes.keys == 0 {
            output.as_mut_slice::<f32>()?.fill(0.0);
        } else {
            attention::Attention { sizes, query, key, value, masks, scale, clears_nan, heads_last }
                .run(cx.cpu, output.as_mut_slice()?)?;
        }
        cx.set(0, output)
    }

    fn steps_per_element(&self, cx: &Infer) -> Option<usize> {
        self.views[2].shape(cx.shape(2).ok()?)[2].size()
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
