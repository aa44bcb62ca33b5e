//! Showing text that came from outside.

use std::fmt::Display;

/// Text from a cluster or a file, escaped so that it cannot steer a terminal or forge a log line.
pub(crate) fn printable(text: &(impl Display + ?Sized)) -> String {
    let is_bidi_control = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut printable = String::new();
    for c in text.to_string().chars() {
        if c.is_control() || is_bidi_control(c) {
            printable.extend(c.escape_default());
        } else {
            printable.push(c);
        }
    }
    printable
}
