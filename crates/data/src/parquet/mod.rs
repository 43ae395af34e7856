//! Parquet, through the library's column readers and writers. Its Arrow layer would double the time of a build.

mod column;
mod logical;
mod read;
mod write;

pub(crate) use column::Column;
pub(crate) use read::{open, read};
pub(crate) use write::{ParquetWriter, columns_of};
