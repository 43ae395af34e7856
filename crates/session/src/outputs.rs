use std::fmt;
use std::ops::Index;
#[cfg(feature = "tools")]
use std::path::Path;
use std::sync::Arc;

use sardonyx_tensor::{Result, Value, err};

use crate::{Port, names};

/// The results of a run, by name or by position.
///
/// As with a map or a slice, `outputs["name"]` and `outputs[0]` panic if there is no such output.
/// [`get`](Self::get) gives an error instead.
#[derive(Clone)]
pub struct Outputs {
    ports: Arc<[Port]>,
    values: Vec<Value>,
}

impl Outputs {
    pub(crate) fn new(ports: Arc<[Port]>, values: Vec<Value>) -> Self {
        Self { ports, values }
    }

    /// The output of this name.
    pub fn get(&self, name: &str) -> Result<&Value> {
        position_of(name, &self.ports).map(|position| &self.values[position])
    }

    /// The number of outputs.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether there are no outputs.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The names and values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.ports.iter().map(Port::name).zip(&self.values)
    }

    /// The values, in order.
    pub fn into_values(self) -> Vec<Value> {
        self.values
    }

    /// Writes the outputs by name, in the format of the file's extension.
    ///
    /// `.npz`, `.safetensors`, `.json`, `.csv` and `.tsv` hold any number of them. `.npy`, `.pb` and
    /// pictures hold one. The file is replaced whole or not at all.
    #[cfg(feature = "tools")]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        sardonyx_data::write(path.as_ref(), &self.iter().collect::<Vec<_>>())
    }

    /// Checks, before a long run, that the format of this path can hold `count` outputs.
    #[cfg(feature = "tools")]
    pub fn check_destination(path: impl AsRef<Path>, count: usize) -> Result<()> {
        sardonyx_data::check_destination(path.as_ref(), count)
    }
}

pub fn position_of(name: &str, ports: &[Port]) -> Result<usize> {
    ports.iter().position(|port| port.name() == name).ok_or_else(|| {
        let error =
            err!(Input, "the session has no output named {name:?}").with_detail(names::its("outputs", ports));
        names::suggest(error, name, ports.iter().map(Port::name))
    })
}

impl Index<&str> for Outputs {
    type Output = Value;

    #[track_caller]
    fn index(&self, name: &str) -> &Value {
        match self.get(name) {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }
}

impl Index<usize> for Outputs {
    type Output = Value;

    #[track_caller]
    fn index(&self, position: usize) -> &Value {
        &self.values[position]
    }
}

impl IntoIterator for Outputs {
    type Item = (String, Value);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        let names = self.ports.iter().map(|port| port.name().to_owned());
        names.zip(self.values).collect::<Vec<_>>().into_iter()
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
