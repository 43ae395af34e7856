//! Rotary fusion: joins the seven ops that rotate a language model's queries and keys. No bit changes.

use sardonyx_kernels::pointwise::{BinaryFn, UnaryFn};
use sardonyx_ops::movement::Concat;

use super::patterns::{Pattern, commutative, op, part_of, same_shape, unary};
use crate::fused::{Part, Rotary};
use crate::prelude::*;

pub fn fuse(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let swapped = op::<Concat>((unary(UnaryFn::Neg, "second"), "first")).single_use().named("swapped");
    let terms = (
        commutative(BinaryFn::Mul, "x", "cos").single_use(),
        commutative(BinaryFn::Mul, swapped, "sin").single_use(),
    );
    let inputs = commutative(BinaryFn::Add, terms.0, terms.1).matches(program, value).find_map(|found| {
        let (x, (width, outer)) = (found["x"], program.shape(value)?.split_last()?);
        let (axis, len) = (outer.len(), width.size().filter(|width| width % 2 == 0)? / 2);
        let is_half = |name: &str, start: usize| {
            part_of(program, found[name]) == Some((x, Part { axis, start, len }))
                && program.fact(found[name]).rank() == Some(axis + 1)
        };
        let is_whole = |name: &str| program.shape(found[name]).and_then(<[Dim]>::last) == Some(width);
        let fits = is_half("first", 0)
            && is_half("second", len)
            && ["swapped", "cos", "sin"].into_iter().all(is_whole);
        (fits && program.dtype(value) == DType::F32 && same_shape(program, x, value))
            .then(|| [x, found["cos"], found["sin"]])
    });
    inputs.map(|inputs| program.add(Rotary, inputs)).transpose()
}
