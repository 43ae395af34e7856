//! Operators that the standard has other forms of, but that converters wrote or still write.

mod contrib;
mod experimental;

use crate::elementwise::Function;
use crate::generate::Trilu;
use crate::indexing::GatherND;
use crate::movement::Slice;
use crate::registry::{Entry, entry};
use crate::sample::GridSample;

const MICROSOFT: &str = "com.microsoft";

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<Function>("Affine"),
    entry::<experimental::Crop>("Crop"),
    entry::<Slice>("DynamicSlice"),
    entry::<experimental::ImageScaler>("ImageScaler"),
    entry::<experimental::ParametricSoftplus>("ParametricSoftplus"),
    entry::<experimental::ImageScaler>("Scale"),
    entry::<Function>("ScaledTanh"),
    entry::<contrib::DynamicConvTranspose>("ConvTransposeWithDynamicPads").in_domain(MICROSOFT),
    entry::<contrib::ExpandDims>("ExpandDims").in_domain(MICROSOFT),
    entry::<GatherND>("GatherND").in_domain(MICROSOFT),
    entry::<GridSample>("GridSample").in_domain(MICROSOFT),
    entry::<contrib::FlatPad>("Pad").in_domain(MICROSOFT),
    entry::<contrib::UnitRange>("Range").in_domain(MICROSOFT),
    entry::<Trilu>("Trilu").in_domain(MICROSOFT),
    entry::<contrib::UnsortedUnique>("Unique").in_domain(MICROSOFT),
];
