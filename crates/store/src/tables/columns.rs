//! Encodes a value of the model for a column, and decodes it.

use minicbor::{Decode, Encode};

use crate::Error;
use crate::sql::Row;

/// Enough for most records, so that encoding one allocates once.
const USUAL_RECORD_BYTES: usize = 512;

pub(crate) fn encode(value: &impl Encode<()>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_RECORD_BYTES);
    minicbor::encode(value, &mut bytes).expect("encoding into memory cannot fail");
    bytes
}

/// The record in the row's first column.
pub(crate) fn decode<T: for<'b> Decode<'b, ()>>(row: &Row) -> Result<T, Error> {
    decode_at(row, 0)
}

pub(crate) fn decode_at<T: for<'b> Decode<'b, ()>>(row: &Row, column: usize) -> Result<T, Error> {
    minicbor::decode(row.get(column)?)
        .map_err(|error| Error::Damaged(format!("a record cannot be read: {error}")))
}
