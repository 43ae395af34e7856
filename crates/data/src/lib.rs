//! Data files that inputs are read from and outputs are written to: arrays, tables, pictures, labels and Model Zoo
//! folders.
//!
//! Text and pictures have no element type, and often no clear shape, so a file is always read for
//! a model: its inputs say what the numbers are to become.

mod fit;
mod folder;
mod json;
mod labels;
mod normalization;
mod number;
mod numpy;
mod options;
#[cfg(feature = "images")]
mod picture;
mod pixel_range;
mod read;
mod safetensors;
mod scalars;
mod table;
mod text;
mod unpacking;
mod write;
pub mod zoo;

use fit::{convert, reshape_by_count};
pub use folder::data_files;
pub use json::{read_json, to_json};
pub use labels::{read_labels, read_labels_with};
pub use normalization::Normalization;
pub use options::{DecimalMark, Delimiter, Encoding, TableOptions};
pub use pixel_range::PixelRange;
pub use read::{Contents, Reading};
pub use scalars::{Collector, Scalar};
pub use table::Origin;
pub use write::{check_destination, save_picture, write, write_weights};

use std::path::Path;

/// A kind of data file.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Npy,
    Npz,
    Protobuf,
    Safetensors,
    Json,
    JsonLines,
    /// A table, with the default delimiter for its extension.
    Table(u8),
    /// One string on each line if the input takes strings, and otherwise a table.
    Text,
    Image,
}

impl Format {
    const CHOICES: &str = ".npy, .npz, .pb, .safetensors, .json, .csv, .tsv, or an image such as .png";

    fn of_extension(path: &Path) -> Option<Self> {
        Some(match extension(path).as_str() {
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "pb" => Self::Protobuf,
            "safetensors" => Self::Safetensors,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "csv" => Self::Table(b','),
            "tsv" => Self::Table(b'\t'),
            "txt" => Self::Text,
            "png" | "jpg" | "jpeg" | "bmp" | "gif" | "webp" | "pbm" | "pgm" | "ppm" | "tif" | "tiff" => {
                Self::Image
            }
            _ => return None,
        })
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Stands in when the `images` feature is off.
#[cfg(not(feature = "images"))]
mod picture {
    use sardonyx_tensor::{Error, Result, Tensor, err};

    pub fn read(_: &[u8], _: &mut super::Reading) -> Result<Tensor> {
        Err(absent())
    }

    pub fn encode(_: &Tensor, _: &str, _: Option<super::PixelRange>) -> Result<Vec<u8>> {
        Err(absent())
    }

    fn absent() -> Error {
        err!(Unsupported, "this build has no image formats").with_hint("turn on the cargo feature `images`")
    }
}
