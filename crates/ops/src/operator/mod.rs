mod read;

pub use read::{NodeReader, Read};
