//! Showing text that came from outside.

use std::fmt::Display;

/// Text from a cluster or a file, escaped so that it cannot steer a terminal, forge a log line or hide a character.
pub(crate) fn printable(text: &(impl Display + ?Sized)) -> String {
    let is_invisible = |c: char| matches!(c, '\u{a0}' | '\u{200b}'..='\u{200f}' | '\u{feff}' |  '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut printable = String::new();
    for c in text.to_string().chars() {
        if c.is_control() || is_invisible(c) {
            printable.extend(c.escape_default());
        } else {
            printable.push(c);
        }
    }
    printable
}
