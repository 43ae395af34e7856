use smallvec::smallvec;

use crate::prelude::*;

/// Another name for a value of any kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity;

impl Read for Identity {
    fn read(_: &mut NodeReader) -> Result<Self> {
        Ok(Self)
    }
}

impl Lower for Identity {
    fn lower(self: Box<Self>, _: &mut Program, inputs: &Inputs) -> Result<Values> {
        Ok(smallvec![inputs.get(0)?])
    }
}
