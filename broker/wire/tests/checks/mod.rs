//! What must hold for any bytes at all. The property tests and the fuzz targets both run these.

use warren_wire::{Array, ContentHeader, Frame, FrameKind, Method, Properties, PutFrames, Table, TableRef, Value};

const FRAME_MAX: u32 = 4096;

/// Reads frames until the input ends or is refused.
pub fn frames(mut input: &[u8]) {
    while let Ok(Some(frame)) = Frame::parse(input, FRAME_MAX) {
        let (whole, rest) = input.split_at(frame.wire_bytes());
        assert_eq!(Frame::parse(&whole[..whole.len() - 1], FRAME_MAX), Ok(None));
        match frame.kind {
            FrameKind::Method => method(frame.payload),
            FrameKind::Header => header(frame.payload),
            FrameKind::Body | FrameKind::Heartbeat => {}
        }
        input = rest;
    }
}

/// A method that can be read can be written, and reads the same again.
pub fn method(payload: &[u8]) {
    let Ok(method) = Method::parse(payload) else { return };
    let mut written = Vec::new();
    written.put_method(7, method);
    let frame = Frame::parse(&written, u32::MAX).unwrap().unwrap();
    assert_eq!((frame.kind, frame.channel, frame.wire_bytes()), (FrameKind::Method, 7, written.len()));
    assert_eq!(Method::parse(frame.payload), Ok(method));
}

/// Properties that can be read are written back byte for byte, but for the two flags that mean nothing.
pub fn header(payload: &[u8]) {
    let Ok(header) = ContentHeader::parse(payload) else { return };
    let Ok(properties) = Properties::parse(header.properties) else { return };
    let mut expected = header.properties.to_vec();
    expected[1] &= !0b11;
    assert_eq!(properties.to_vec(), expected);
}

/// In a table that was accepted, every byte belongs to a field that iteration finds, at every depth.
pub fn table(fields: &[u8]) {
    // Unchecked fields must be safe to walk as well.
    TableRef::trusted(fields).iter().for_each(drop);
    let Ok(table) = TableRef::new(fields) else { return };
    assert_eq!(table.filtered(|_| true).view(), table);
    assert_eq!(rebuilt(table).view().as_bytes().len(), fields.len());
}

fn rebuilt(table: TableRef<'_>) -> Table {
    let mut copy = Table::new();
    table.iter().for_each(|(name, value)| rebuild(value, &mut |value| copy.push(name, value)));
    copy
}

fn rebuild(value: Value<'_>, keep: &mut dyn FnMut(Value<'_>)) {
    match value {
        Value::Table(table) => keep((&rebuilt(table)).into()),
        Value::Array(array) => {
            let mut copy = Array::default();
            array.iter().for_each(|value| rebuild(value, &mut |value| copy.push(value)));
            keep((&copy).into());
        }
        plain => keep(plain),
    }
}
