//! Locating the freed axis in a Reshape's target shape, and making that shape dynamic.

use super::{FreeAxis, Layout, refusal};
use crate::prelude::*;

fn product(sizes: &[i64]) -> Option<i64> {
    sizes.iter().try_fold(1i64, |count, &size| count.checked_mul(size))
}

/// The axes of `new` that can contain `axis` of `old`, likeliest first. Only a size of 1 has several candidates.
fn holders(old: &[i64], axis: usize, layout: Layout, new: &[i64]) -> Option<Vec<(usize, Layout)>> {
    let outer = product(&old[..axis])?.checked_mul(layout.outer)?;
    let holder = |place: usize| {
        let before = product(&new[..place]).filter(|&before| before > 0 && outer % before == 0)?;
        let span = (outer / before).checked_mul(layout.size)?;
        (new[place].checked_rem(span)? == 0).then_some((place, Layout { outer: outer / before, ..layout }))
    };
    let mut found: Vec<_> = (0..new.len()).filter_map(holder).collect();
    // An unmerged axis is likeliest. The last axis usually holds features, and [L, N * heads] is a common merge.
    found.sort_by_key(|&(place, own)| match new[place] == layout.size {
        true => (0, place != axis),
        false => (1 + usize::from(place + 1 == new.len()), own.outer != 1),
    });
    Some(found)
}

impl FreeAxis {
    /// The layouts of the output of a Flatten.
    pub(super) fn flattened(&self, rewriter: &GraphRewriter, node: &Node) -> Option<Vec<(usize, Layout)>> {
        let (x, output) = (node.input(0)?, rewriter.dims(node.output(0)?).ok()?);
        let (old, new) = (self.old_shape(&rewriter.dims(x).ok()?)?, self.old_shape(&output)?);
        let [(axis, _, layout)] = self.varying_axes(rewriter, x)[..] else { return None };
        let mut layouts = holders(&old, axis, layout, &new)?;
        layouts.retain(|&(place, _)| self.varies(&output[place]));
        Some(layouts)
    }

    /// Rewrites a Reshape's target shape to scale with the freed axis, and returns the layouts of the output.
    pub(super) fn rewrite_reshape(
        &self,
        rewriter: &mut GraphRewriter,
        node: &mut Node,
    ) -> Result<Option<Vec<(usize, Layout)>>> {
        let [x, shape] = [0, 1].map(|input| node.input(input).unwrap_or_default().to_owned());
        let unclear = || refusal(node, "has the old size hard-coded in its shape, and it is not clear where");
        if node.attribute("shape").and_then(AttributeValue::as_ints).is_some() {
            return Err(refusal(node, "has its shape as an attribute").with_hint("convert the model first"));
        }
        let asked = rewriter.fact(&shape).and_then(Fact::sizes);
        // A shape that inference cannot follow is computed at run time, so it has no hard-coded size.
        let Some(asked) = asked.filter(|asked| !asked.iter().any(Dim::is_unknown)) else { return Ok(None) };
        let varying = self.varying_axes(rewriter, &x);
        if varying.is_empty() {
            let is_lost = self.trace(rewriter, &x).is_some_and(|trace| trace.is_lost);
            let starts_open = asked.first().is_some_and(|size| size.known().is_none_or(|size| size <= 0));
            return if is_lost && !starts_open { Err(unclear()) } else { Ok(None) };
        }
        let (given, allows_zero) = (rewriter.dims(&x)?, node.attribute("allowzero") == Some(&1.into()));
        let copies = |place: usize| asked[place] == Dim::ZERO && !allows_zero;
        let old = self.old_shape(&given).ok_or_else(unclear)?;
        let mut new = self.old_shape(&asked).ok_or_else(unclear)?;
        for place in (0..asked.len()).filter(|&place| copies(place)) {
            new[place] = *old.get(place).ok_or_else(unclear)?;
        }
        let rest = asked.iter().position(|size| *size == Dim::Known(-1));
        if let Some(rest) = rest {
            new[rest] = product(&old)
                .and_then(|count| count.checked_div(product(&new)?.checked_neg()?))
                .ok_or_else(unclear)?;
        }

        let follows = |place: usize| self.varies(if copies(place) { &given[place] } else { &asked[place] });
        let (mut layouts, mut stale) = (Vec::<(usize, Layout)>::new(), Vec::new());
        for (axis, size, layout) in varying {
            let mut found = holders(&old, axis, layout, &new).unwrap_or_default();
            found.sort_by_key(|&(place, _)| {
                let is_alone = new[place] == layout.size && (rest == Some(place) || place == axis);
                let only_merges = rest == Some(place) && new[place + 1..] == old[axis + 1..];
                (!follows(place), !is_alone, !only_merges)
            });
            let Some(&(place, layout)) = found.first() else {
                // The axis is split, which is right only if the shape was computed from it.
                return if (0..asked.len()).any(follows) { Ok(None) } else { Err(unclear()) };
            };
            if !follows(place) && rest != Some(place) {
                stale.push((place, axis, size));
            }
            match layouts.iter_mut().find(|(other, _)| *other == place) {
                Some((_, shared)) => *shared = Layout { outer: 1, size: new[place] },
                None => layouts.push((place, layout)),
            }
        }
        if stale.is_empty() {
            return Ok(Some(layouts));
        }

        // Each hard-coded size becomes 0 (copy) or -1 (infer) if possible, and is otherwise computed.
        let mut sizes = (0..asked.len() as i64)
            .map(|place| op!(rewriter, Gather(shape, [place])))
            .collect::<Result<Vec<_>>>()?;
        let is_static = given.iter().chain(&asked).all(|size| self.exactly_at(size, self.old).is_some());
        let mut has_rest = rest.is_some();
        if let Some(rest) = rest.filter(|rest| is_static && layouts.iter().all(|(place, _)| place != rest)) {
            (sizes[rest], has_rest) = (rewriter.constant(Tensor::vector(vec![new[rest]])), false);
        }
        for (place, axis, size) in &stale {
            let (place, is_alone) = (*place, stale.iter().filter(|(other, ..)| other == place).count() == 1);
            sizes[place] = if is_alone && place == *axis && new[place] == old[place] {
                rewriter.constant(Tensor::vector(vec![0i64]))
            } else if is_alone && !std::mem::replace(&mut has_rest, true) {
                rewriter.constant(Tensor::vector(vec![-1i64]))
            } else {
                let before =
                    self.exactly_at(size, self.old).filter(|_| !copies(place)).ok_or_else(unclear)?;
                let now = op!(rewriter, Gather(op!(rewriter, Shape(x))?, [*axis as i64]))?;
                op!(rewriter, Div(op!(rewriter, Mul(sizes[place], now))?, before))?
            };
        }
        node.inputs[1] = op!(rewriter, Concat(..sizes; axis = 0i64))?;
        node.remove_attribute("allowzero");
        Ok(Some(layouts))
    }
}
