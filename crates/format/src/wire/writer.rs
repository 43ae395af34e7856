use sardonyx_graph::Weight;
use sardonyx_tensor::Result;

use super::WireType;
use crate::atomic::Sink;
use crate::file::reserve;
use crate::onnx::packing;

/// An encoded message, with gaps where its weights go.
///
/// Its length is known before any weight is read, and writing it holds one weight at a time.
#[derive(Default)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    gaps: Vec<Gap>,
    /// The total length of the gaps.
    gap_len: u64,
}

struct Gap {
    /// The gap's offset in `bytes`.
    position: usize,
    weight: Weight,
}

impl Writer {
    pub fn len(&self) -> u64 {
        self.gap_len.saturating_add(self.bytes.len() as u64)
    }

    pub fn int(&mut self, number: u64, value: i64) {
        self.key(number, WireType::Varint);
        push_varint(&mut self.bytes, value as u64);
    }

    pub fn float(&mut self, number: u64, value: f32) {
        self.key(number, WireType::Fixed32);
        self.bytes.extend(value.to_le_bytes());
    }

    pub fn bytes(&mut self, number: u64, value: impl AsRef<[u8]>) {
        self.key(number, WireType::Delimited);
        push_varint(&mut self.bytes, value.as_ref().len() as u64);
        self.bytes.extend(value.as_ref());
    }

    /// A string that is left out when it is empty.
    pub fn text(&mut self, number: u64, value: &str) {
        if !value.is_empty() {
            self.bytes(number, value);
        }
    }

    /// Fields that are already encoded.
    pub fn verbatim(&mut self, fields: &[u8]) {
        self.bytes.extend(fields);
    }

    /// A field that holds the packed elements of a weight.
    pub fn weight(&mut self, number: u64, weight: &Weight) {
        let len = packing::packed_len(weight.dtype(), weight.len());
        self.key(number, WireType::Delimited);
        push_varint(&mut self.bytes, len);
        self.gaps.push(Gap { position: self.bytes.len(), weight: weight.clone() });
        self.gap_len = self.gap_len.saturating_add(len);
    }

    /// A nested message, whose fields `write` adds.
    pub fn message<T>(&mut self, number: u64, write: impl FnOnce(&mut Self) -> T) -> T {
        self.key(number, WireType::Delimited);
        let (start, first_gap, len_before) = (self.bytes.len(), self.gaps.len(), self.len());
        let result = write(self);
        let (end, len) = (self.bytes.len(), self.len() - len_before);
        push_varint(&mut self.bytes, len);
        let prefix = self.bytes.len() - end;
        self.bytes[start..].rotate_right(prefix);
        self.gaps[first_gap..].iter_mut().for_each(|gap| gap.position += prefix);
        result
    }

    pub fn write_to(&self, sink: &mut Sink) -> Result<()> {
        let mut written = 0;
        for gap in &self.gaps {
            sink(&self.bytes[written..gap.position])?;
            sink(&packing::pack(&gap.weight.tensor()?))?;
            written = gap.position;
        }
        sink(&self.bytes[written..])
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        reserve(&mut all, usize::try_from(self.len()).unwrap_or(usize::MAX))?;
        self.write_to(&mut |bytes| {
            all.extend_from_slice(bytes);
            Ok(())
        })?;
        Ok(all)
    }

    fn key(&mut self, number: u64, wire_type: WireType) {
        push_varint(&mut self.bytes, number << 3 | wire_type as u64);
    }
}

fn push_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}
