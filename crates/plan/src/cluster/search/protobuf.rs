//! Takes our marks out of a body in Kubernetes's protobuf encoding, which client-go sends for built-in kinds.
//!
//! Every kind has its metadata in the same place, so no schema is needed.

use flotilla_api::keys::annotation::CACHED_FROM;

use super::position::own_version;

const MAGIC: &[u8] = b"k8s\0";
const ENVELOPE_OBJECT: u64 = 2;
const OBJECT_METADATA: u64 = 1;
const METADATA_VERSION: u64 = 6;
const METADATA_ANNOTATION: u64 = 12;
const OPTIONS_PRECONDITIONS: u64 = 2;
const PRECONDITIONS_VERSION: u64 = 2;

/// As [`super::unmark`]. `None` if the body is not well formed, which is for the member to say.
pub fn unmark_protobuf(body: &[u8], cluster: &str, is_deletion: bool) -> Option<Vec<u8>> {
    let (holder, version) =
        if is_deletion { (OPTIONS_PRECONDITIONS, PRECONDITIONS_VERSION) } else { (OBJECT_METADATA, METADATA_VERSION) };
    let restore = |held: &[u8]| {
        edit(held, |number, content| {
            let own = (number == version).then(|| own_version(str::from_utf8(content).ok()?, cluster)).flatten();
            let is_mark = number == METADATA_ANNOTATION && content.starts_with(&field(1, CACHED_FROM.as_bytes()));
            Some(if is_mark { Vec::new() } else { field(number, own.as_ref().map_or(content, String::as_bytes)) })
        })
    };
    let envelope = within(body.strip_prefix(MAGIC)?, ENVELOPE_OBJECT, |object| within(object, holder, restore))?;
    Some([MAGIC, &envelope].concat())
}

fn within(message: &[u8], wanted: u64, change: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    edit(message, |number, content| {
        Some(if number == wanted { field(number, &change(content)?) } else { field(number, content) })
    })
}

/// The message with each length-delimited field replaced by what `replace` makes of its number and content.
fn edit(mut rest: &[u8], replace: impl Fn(u64, &[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let mut edited = Vec::new();
    while !rest.is_empty() {
        let start = rest;
        let tag = take_number(&mut rest)?;
        let length = match tag & 7 {
            0 => take_number(&mut rest).map(|_| 0)?,
            1 => 8,
            2 => usize::try_from(take_number(&mut rest)?).ok()?,
            5 => 4,
            _ => return None,
        };
        let content = rest.split_off(..length)?;
        edited.extend(if tag & 7 == 2 {
            replace(tag >> 3, content)?
        } else {
            start[..start.len() - rest.len()].to_vec()
        });
    }
    Some(edited)
}

fn field(number: u64, content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut value in [number << 3 | 2, content.len() as u64] {
        while value > 0x7f {
            bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        bytes.push(value as u8);
    }
    [&bytes, content].concat()
}

fn take_number(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    Some(rest.split_off(..=last)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::Position;
    use super::*;

    fn object(version: &str, keys: &[&str]) -> Vec<u8> {
        let annotations =
            keys.iter().flat_map(|key| field(12, &[field(1, key.as_bytes()), field(2, &[b'x'; 300])].concat()));
        let generation = vec![7 << 3, 0x81, 1];
        let metadata = [field(1, b"name"), field(6, version.as_bytes()), generation, annotations.collect()].concat();
        [MAGIC.to_vec(), field(1, b"type"), field(2, &[field(1, &metadata), field(2, b"spec")].concat())].concat()
    }

    #[test]
    fn only_our_marks_change() {
        let marked = object(&Position::of("east", "7").text(), &["kept", CACHED_FROM]);
        assert_eq!(unmark_protobuf(&marked, "east", false), Some(object("7", &["kept"])));
        assert_eq!(unmark_protobuf(&marked[..40], "east", false), None);

        let options = |version: &str| [MAGIC.to_vec(), field(2, &field(2, &field(2, version.as_bytes())))].concat();
        assert_eq!(unmark_protobuf(&options(&Position::of("east", "7").text()), "east", true), Some(options("7")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn a_damaged_body_never_grows(at in 4..350_usize, byte: u8) {
            let mut body = object("7", &["kept"]);
            let at = at % body.len();
            body[at] = byte;
            prop_assert!(unmark_protobuf(&body, "east", false).is_none_or(|edited| edited.len() <= body.len()));
        }
    }
}
