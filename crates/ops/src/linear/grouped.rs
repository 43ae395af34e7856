use sardonyx_kernels::gemm::{self, Matrix};

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<GroupedMatMul>("GroupedMatMul")];

/// A grouped GEMM. Inputs: rows, a stack of weight matrices, each row's group indices, and optionally a bias per group.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupedMatMul {
    is_transposed: bool,
}

impl Read for GroupedMatMul {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { is_transposed: node.flag("transB", false)? })
    }
}

impl GroupedMatMul {
    /// Runs one GEMM for each selected group, over all the rows that select it.
    fn multiply<T: Arithmetic>(&self, cx: &Run, output: &mut Tensor) -> Result<()> {
        let (rows, weights, choices) =
            (cx.input(0)?.as_slice::<T>()?, cx.input(1)?, cx.input(2)?.cast(DType::I64)?);
        let (groups, depth) = (weights.shape()[0], cx.input(0)?.shape()[1]);
        let (per_row, width, choices) = (output.shape()[1], output.shape()[2], choices.as_slice::<i64>()?);
        let (biases, output) =
            (cx.optional(3).map(Tensor::as_slice::<T>).transpose()?, output.as_mut_slice::<T>()?);
        ensure_memory(choices.len(), 2 * size_of::<usize>())?;
        let mut order: Vec<usize> = (0..choices.len()).collect();
        order.sort_by_key(|&choice| choices[choice]);
        for members in order.chunk_by(|&a, &b| choices[a] == choices[b]) {
            let group = choices[members[0]];
            ensure!(
                (0..groups as i64).contains(&group),
                "the index {group} is out of range for {groups} groups"
            );
            let elements = &weights.as_slice::<T>()?[group as usize * depth * width..][..depth * width];
            let matrix = match self.is_transposed {
                true => Matrix::row_major(elements, width, depth).transposed(),
                false => Matrix::row_major(elements, depth, width),
            };
            let (mut left, mut products) =
                (Scratch::new(members.len() * depth)?, Scratch::new(members.len() * width)?);
            for (to, member) in left.chunks_exact_mut(depth.max(1)).zip(members) {
                to.copy_from_slice(&rows[member / per_row * depth..][..depth]);
            }
            gemm::multiply(cx.cpu, Matrix::row_major(&left, members.len(), depth), matrix, &mut products)?;
            let bias = biases.map_or(&[][..], |biases| &biases[group as usize * width..]);
            for (product, member) in products.chunks_exact_mut(width).zip(members) {
                product.iter_mut().zip(bias).for_each(|(sum, bias)| *sum = sum.plus(*bias));
                output[member * width..][..width].copy_from_slice(product);
            }
        }
        Ok(())
    }
}

impl Op for GroupedMatMul {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_rank(0, 3);
        let (input, weights, choices) = (cx.shape(0)?, cx.shape(1)?, cx.shape(2)?);
        check_shape(weights, &[Dim::Unknown, Dim::Unknown, Dim::Unknown], "its stack of weights")?;
        let [depth, width] =
            if self.is_transposed { [2, 1] } else { [1, 2] }.map(|axis| weights[axis].clone());
        check_shape(input, &[Dim::Unknown, depth], "its input")?;
        check_shape(choices, &[input[0].clone(), Dim::Unknown], "its table of group indices")?;
        cx.set_shape(0, &[input[0].clone(), choices[1].clone(), width.clone()][..])?;
        if cx.has(3) { check_shape(cx.shape(3)?, &[weights[0].clone(), width], "its bias") } else { Ok(()) }
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        with_type!(output.dtype(), T in [f32, f64] => self.multiply::<T>(cx, &mut output)?);
        cx.set(0, output)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }
}
