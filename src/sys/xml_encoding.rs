//! The encoding of an XML document, for feeds and QoS files alike.

use encoding_rs::Encoding;
use quick_xml::events::Event;

/// What the XML declaration says. A byte order mark overrules it.
pub(crate) fn declared_encoding(xml: &[u8]) -> Option<&'static Encoding> {
    // The reader wants text, so it sees the first tag alone.
    let first_tag = xml
        .trim_ascii_start()
        .split_inclusive(|&byte| byte == b'>')
        .next()?;
    match quick_xml::Reader::from_reader(first_tag).read_event() {
        // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        Ok(Event::Decl(declaration)) => declaration.encoder().map(Encoding::output_encoding),
        _ => None,
    }
}
