//! Operators between numbers and bytes that hold several of them.

mod codes;
mod dequantize;
mod fields;
mod lattices;
mod scaled;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<codes::Pack>("Pack"),
    entry::<codes::Unpack>("Unpack"),
    entry::<dequantize::DequantizePacked>("DequantizePacked"),
];
