//! Finds the code for an operator's name.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::prelude::*;

/// Each family lists its operators at the end of its `mod.rs`.
const FAMILIES: &[&[Entry]] = &[
    crate::attention::OPERATORS,
    crate::container::OPERATORS,
    crate::control::OPERATORS,
    crate::convert::OPERATORS,
    crate::elementwise::OPERATORS,
    crate::fused::OPERATORS,
    crate::generate::OPERATORS,
    crate::indexing::OPERATORS,
    crate::legacy::OPERATORS,
    crate::linear::OPERATORS,
    crate::ml::OPERATORS,
    crate::movement::OPERATORS,
    crate::narrow::OPERATORS,
    crate::normalize::OPERATORS,
    crate::order::OPERATORS,
    crate::packed::OPERATORS,
    #[cfg(feature = "images")]
    crate::picture::OPERATORS,
    crate::quantize::OPERATORS,
    crate::quantized::OPERATORS,
    crate::random::OPERATORS,
    crate::recurrent::OPERATORS,
    crate::reduce::OPERATORS,
    crate::resize::OPERATORS,
    crate::sample::OPERATORS,
    crate::shape::OPERATORS,
    crate::signal::OPERATORS,
    crate::subword::OPERATORS,
    crate::text::OPERATORS,
    crate::training::OPERATORS,
    crate::window::OPERATORS,
];

pub type Reader = fn(&mut NodeReader) -> Result<Box<dyn Lower>>;

/// An operator, at every version that the schema table has for it.
pub struct Entry {
    domain: &'static str,
    name: &'static str,
    reader: Reader,
}

/// An operator of the default domain.
pub const fn entry<T: Read + Lower + 'static>(name: &'static str) -> Entry {
    Entry { domain: "", name, reader: |node| Ok(Box::new(T::read(node)?)) }
}

impl Entry {
    pub const fn in_domain(self, domain: &'static str) -> Self {
        Self { domain, ..self }
    }
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    FAMILIES.iter().copied().flatten()
}

pub fn find(domain: &str, name: &str) -> Option<Reader> {
    static READERS: LazyLock<HashMap<(&str, &str), Reader>> =
        LazyLock::new(|| entries().map(|entry| ((entry.domain, entry.name), entry.reader)).collect());
    READERS.get(&(domain, name)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An entry serves every version of its operator.
    #[test]
    fn every_schema_has_an_entry() {
        let is_left_out = |name| {
            name == "Gradient"
                || (name == "ImageDecoder" && !cfg!(feature = "images"))
                || (name == "Tokenize" && !cfg!(feature = "tokenizers"))
        };
        let missing: Vec<_> = (crate::schema::all().iter())
            .filter(|schema| find(schema.domain, schema.name).is_none() && !is_left_out(schema.name))
            .map(|schema| (schema.domain, schema.name, schema.since))
            .collect();
        assert_eq!(missing, []);
    }

    #[test]
    fn every_entry_has_a_schema_and_stands_once() {
        for Entry { domain, name, .. } in entries() {
            assert!(!crate::schema::versions(domain, name).is_empty(), "{name} has no schema");
            assert_eq!(entries().filter(|other| (other.domain, other.name) == (*domain, *name)).count(), 1);
        }
    }
}
