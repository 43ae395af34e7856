//! `OrtKeyValuePairs`, which also hold the config entries of options.

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use crate::abi::{New, Out};
use crate::status::{Result, status};

#[derive(Default)]
pub struct Pairs {
    entries: Vec<[CString; 2]>,
    /// The addresses of the keys and of the values, which C reads as two arrays.
    columns: [Vec<usize>; 2],
}

handle!(Pairs, OrtKeyValuePairs);

impl Pairs {
    fn new(entries: Vec<[CString; 2]>) -> Self {
        let columns =
            [0, 1].map(|side| entries.iter().map(|pair| pair[side].as_ptr().expose_provenance()).collect());
        Self { entries, columns }
    }

    pub fn get(&self, key: &CStr) -> Option<&CStr> {
        self.entries.iter().find(|[own, _]| **own == *key).map(|[_, value]| &**value)
    }

    pub fn lend_value(&self, key: &CStr) -> *const c_char {
        self.get(key).map_or(ptr::null(), CStr::as_ptr)
    }

    /// The pairs that are text.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().filter_map(|[key, value]| key.to_str().ok().zip(value.to_str().ok()))
    }

    fn insert(&mut self, key: &CStr, value: &CStr) {
        self.replace(key, Some([key.into(), value.into()]));
    }

    pub fn add_entry(&mut self, key: &CStr, value: &CStr) -> Result<()> {
        if key.is_empty() {
            return Err(status!(INVALID_ARGUMENT, "a config entry's key is empty"));
        }
        self.insert(key, value);
        Ok(())
    }

    fn replace(&mut self, key: &CStr, new: Option<[CString; 2]>) {
        let key = key.to_owned();
        let others = std::mem::take(&mut self.entries).into_iter().filter(|[own, _]| *own != key);
        *self = Self::new(others.chain(new).collect());
    }
}

impl Clone for Pairs {
    fn clone(&self) -> Self {
        Self::new(self.entries.clone())
    }
}

fn list(
    pairs: &Pairs,
    keys: Out<*const *const c_char>,
    values: Out<*const *const c_char>,
    count: Out<usize>,
) {
    keys.set(pairs.columns[0].as_ptr().cast());
    values.set(pairs.columns[1].as_ptr().cast());
    count.set(pairs.entries.len());
}

exports![
    CreateKeyValuePairs = |out: New<Pairs>| out.give(Pairs::default()),
    AddKeyValuePair = Pairs::insert,
    GetKeyValue = Pairs::lend_value,
    GetKeyValuePairs = list,
    RemoveKeyValuePair = |pairs: &mut Pairs, key: &CStr| pairs.replace(key, None),
    ReleaseKeyValuePairs = drop::<Option<Box<Pairs>>>,
];
