//! Stands in for the formats whose cargo features are off.

use sardonyx_tensor::{Error, err};

fn absent(what: &str, feature: &str) -> Error {
    err!(Unsupported, "this build has no {what}").with_hint(format!("turn on the cargo feature `{feature}`"))
}

#[cfg(not(feature = "images"))]
pub mod picture {
    use sardonyx_tensor::{Result, Tensor};

    pub fn read(_: &[u8], _: &mut crate::Reading) -> Result<Tensor> {
        Err(super::absent("image formats", "images"))
    }

    pub fn encode(_: &Tensor, _: &str, _: Option<crate::PixelRange>) -> Result<Vec<u8>> {
        Err(super::absent("image formats", "images"))
    }
}

#[cfg(not(feature = "sound"))]
pub mod sound {
    use sardonyx_tensor::{Result, Tensor};

    pub fn read(_: &[u8], _: &mut crate::Reading) -> Result<Tensor> {
        Err(super::absent("sound formats", "sound"))
    }

    pub fn encode(_: &Tensor, _: Option<u32>) -> Result<Vec<u8>> {
        Err(super::absent("sound formats", "sound"))
    }
}

#[cfg(not(feature = "parquet"))]
pub mod parquet {
    use std::path::Path;

    use sardonyx_tensor::Result;

    use crate::{Contents, Reading, SampleReader};

    pub enum Column {}

    pub struct ParquetWriter<W>(W);

    pub fn open(_: &Path, _: &mut Reading) -> Result<Option<SampleReader>> {
        refuse()
    }

    pub fn read(_: &Path, _: &mut Reading) -> Result<Contents> {
        refuse()
    }

    pub fn columns_of(_: &crate::results::Rows) -> Result<(Vec<Column>, usize)> {
        refuse()
    }

    impl<W> ParquetWriter<W> {
        pub fn new(_: W, _: &[Column]) -> Result<Self> {
            refuse()
        }

        pub fn write(&mut self, _: &[Column], _: usize) -> Result<()> {
            refuse()
        }

        pub fn finish(self) -> Result<W> {
            Ok(self.0)
        }
    }

    fn refuse<T>() -> Result<T> {
        Err(super::absent("Parquet", "parquet"))
    }
}
