//! Data files that inputs are read from and outputs are written to: arrays, tables, pictures, sound, labels and Model
//! Zoo folders.
//!
//! Text and pictures have no element type, and often no clear shape, so a file is always read for
//! a model: its inputs say what the numbers are to become.

#[cfg(not(all(feature = "images", feature = "parquet", feature = "sound")))]
mod absent;
pub mod batch;
mod fit;
mod folder;
mod json;
mod labels;
mod model_folder;
mod normalization;
mod number;
mod numpy;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "images")]
mod picture;
mod picture_options;
mod pixel_range;
mod read;
pub mod results;
mod safetensors;
mod samples;
mod scalars;
#[cfg(feature = "sound")]
mod sound;
mod table;
mod text;
mod unpacking;
mod write;
pub mod zoo;

#[cfg(not(feature = "parquet"))]
use absent::parquet;
#[cfg(not(feature = "images"))]
use absent::picture;
#[cfg(not(feature = "sound"))]
use absent::sound;
use fit::{convert, reshape_by_count};
pub use folder::{Listing, data_files};
pub use json::{quote_non_finite, read_json, to_json, write_elements};
pub use labels::{read_labels, read_labels_with};
pub use model_folder::ModelFolder;
pub use normalization::Normalization;
pub use options::{DecimalMark, Delimiter, Encoding, TableOptions};
pub use picture_options::{Filter, Fit, PictureOptions};
pub use pixel_range::PixelRange;
pub use read::{Contents, Preprocessing, Reading};
pub use samples::{Block, Columns, Feed, Kept, SampleReader, Samples, no_columns, unreadable};
pub use scalars::{Collector, Scalar};
pub use table::Origin;
pub use write::{check_destination, flatten, like_maps, save_picture, save_sound, write, write_weights};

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
    Parquet,
    Image,
    Sound,
}

/// What a file holds, by its extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Picture,
    Sound,
    /// Lines of text, or a table without a delimiter of its own.
    Text,
    /// A table or records.
    Table,
    Other,
}

impl Medium {
    pub fn of(path: &Path) -> Self {
        match Format::of_extension(path) {
            Some(Format::Image) => Self::Picture,
            Some(Format::Sound) => Self::Sound,
            Some(Format::Text) => Self::Text,
            Some(Format::Table(_) | Format::JsonLines | Format::Parquet) => Self::Table,
            _ => Self::Other,
        }
    }
}

impl Format {
    const CHOICES: &str =
        ".npy, .npz, .pb, .safetensors, .json, .jsonl, .csv, .tsv, .parquet, .wav, or an image such as .png";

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
            "parquet" | "pq" => Self::Parquet,
            "wav" | "flac" | "mp3" | "ogg" | "oga" | "opus" => Self::Sound,
            "txt" => Self::Text,
            "png" | "jpg" | "jpeg" | "jfif" | "bmp" | "gif" | "webp" | "pbm" | "pgm" | "ppm" | "tif"
            | "tiff" => Self::Image,
            _ => return None,
        })
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
