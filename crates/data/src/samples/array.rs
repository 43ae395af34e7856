//! A `.npy` array whose first axis counts samples.

use std::io::Read;

use sardonyx_format::file::reserve;
use sardonyx_tensor::{Result, err};

use super::{Block, Filled, SampleReader, Samples, no_columns};
use crate::{Reading, convert, numpy};

/// The most bytes in a block.
const LONGEST: usize = 4 << 20;

/// Gives `None` for an array that is one sample, or whose rows do not lie one after another.
pub(super) fn open(
    mut source: impl Read + Send + 'static,
    file_len: u64,
    reading: &Reading,
) -> Result<Option<SampleReader>> {
    if reading.columns.names().next().is_some() {
        return Err(no_columns("an array"));
    }
    let (whole, header_len) = numpy::read_header(&mut source)?;
    let (Some(input), Some((&total, row_shape))) = (reading.target().cloned(), whole.shape.split_first())
    else {
        return Ok(None);
    };
    let row_len = whole
        .element()
        .ok()
        .and_then(|(_, size)| row_shape.iter().try_fold(size, |len, &size| len.checked_mul(size)));
    let is_complete = |&len: &usize| {
        len > 0 && (len as u64).checked_mul(total as u64) == file_len.checked_sub(header_len as u64)
    };
    let has_rank = reading
        .target_tensor()
        .is_some_and(|to| to.shape.as_ref().is_none_or(|axes| axes.len() == whole.shape.len()));
    let Some(row_len) = row_len.filter(is_complete).filter(|_| has_rank && total > 0 && !whole.fortran_order)
    else {
        return Ok(None);
    };
    let mut done = 0;
    Ok(Some(SampleReader::new(Filled::one(&input.name), move |count| {
        let count = if count == usize::MAX { count } else { count.min(LONGEST.div_ceil(row_len)) };
        let (rows, mut bytes) = (done..done + count.min(total - done), Vec::new());
        reserve(&mut bytes, rows.len() * row_len)?;
        let mut part = source.by_ref().take((rows.len() * row_len) as u64);
        part.read_to_end(&mut bytes).map_err(|error| err!(Io, "{error}"))?;
        let (mut description, input) = (whole.clone(), input.clone());
        (description.shape[0], done) = (rows.len(), rows.end);
        Ok((!rows.is_empty()).then(|| {
            Box::new(move || {
                let (stored, notes) = (description.read(&bytes)?, std::cell::RefCell::new(Vec::new()));
                let samples = Samples::decode(rows.clone().map(|row| row as u64 + 1).collect(), |range| {
                    let part = crate::batch::rows(&stored, range.clone())?.into();
                    let value = convert(part, Some(&input), &mut notes.borrow_mut());
                    let value = value
                        .map_err(|error| error.at(format_args!("row {}", rows.start + range.start + 1)))?;
                    Ok(vec![(input.name.clone(), value.into_tensor()?)])
                });
                Ok(Samples { notes: notes.take(), ..samples })
            }) as Block
        }))
    })))
}
