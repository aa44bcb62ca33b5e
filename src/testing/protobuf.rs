//! Writes protobuf by hand.

use prost::encoding::{self, WireType};

pub(crate) fn bytes(tag: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut field = Vec::new();
    encoding::bytes::encode(tag, &content.as_ref().to_vec(), &mut field);
    field
}

pub(crate) fn number(tag: u32, value: u64) -> Vec<u8> {
    let mut field = Vec::new();
    encoding::encode_key(tag, WireType::Varint, &mut field);
    encoding::encode_varint(value, &mut field);
    field
}

/// A reply to a list, at version 7.
pub(crate) fn list(items: &[Vec<u8>]) -> Vec<u8> {
    let items = items.iter().flat_map(|item| bytes(2, item));
    let list: Vec<u8> = bytes(1, bytes(2, "7")).into_iter().chain(items).collect();
    [b"k8s\0".to_vec(), bytes(1, bytes(1, "v1")), bytes(2, list)].concat()
}
