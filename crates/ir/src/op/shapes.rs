//! Checks on symbolic shapes, which fail only if no values of the symbols could pass.

use crate::prelude::*;

pub fn may_be_equal(a: &[Dim], b: &[Dim]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.equals(b) != Some(false))
}

pub fn check_shape(shape: &[Dim], wanted: &[Dim], name: &str) -> Result<()> {
    ensure!(
        may_be_equal(shape, wanted),
        "{name} has the shape {}, but needs {}",
        ShowDims(shape),
        ShowDims(wanted)
    );
    Ok(())
}

/// Checks that broadcasting `term` against `whole` leaves the shape of `whole` as it is.
pub fn check_broadcasts_to(term: &Fact, whole: &Fact, name: &str) -> Result<()> {
    let (Some(term), Some(whole)) = (&term.shape, &whole.shape) else { return Ok(()) };
    let fits = may_be_equal(&broadcast_shapes(term, whole)?, whole);
    ensure!(fits, "{name} has the shape {}, which does not broadcast to {}", ShowDims(term), ShowDims(whole));
    Ok(())
}
