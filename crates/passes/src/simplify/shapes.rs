//! Simplification of shape arithmetic.

use sardonyx_ops::operator::Match;

use super::CseTable;
use crate::prelude::*;

/// Replaces a chain of nodes that selects dimensions of one Shape output with a single Gather.
pub(super) fn gather_from_shape(found: &mut Match, earlier: &CseTable) -> Result<Option<String>> {
    let output = &found.node.outputs[0];
    let Some(fact) = found.to.fact(output).filter(|fact| fact.dtype == DType::I64 && fact.weight().is_none())
    else {
        return Ok(None);
    };
    let (Some(sizes), Some(rank @ ..=1)) = (fact.sizes(), fact.rank()) else { return Ok(None) };
    if found.node.is("Shape") || sizes.iter().any(Dim::is_unknown) {
        return Ok(None);
    }
    let places_in = |whole: &[Dim]| {
        sizes.iter().map(|size| whole.iter().position(|own| own == size)).collect::<Option<Vec<_>>>()
    };
    let Some((whole, places)) = earlier.shapes().find_map(|(name, whole)| Some((name, places_in(whole)?)))
    else {
        return Ok(None);
    };
    let is_direct = found.node.input(0) == Some(whole) && (found.node.is("Gather") || found.node.is("Slice"));
    let is_chain = found.node.named_inputs().any(|name| found.to.producer(name).is_some() && name != whole);
    if is_direct || !is_chain {
        return Ok(None);
    }
    let indices = Tensor::new(&[places.len()][..rank], signed(places))?;
    op!(found.to, Gather(whole, indices)).map(Some)
}
