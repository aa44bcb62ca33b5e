//! Showing text that came from outside.

use std::fmt::Display;

use itertools::Itertools;

/// Text from a cluster or a file, escaped so that it cannot steer a terminal, forge a log line or hide a character.
pub(crate) fn printable(text: &(impl Display + ?Sized)) -> String {
    let is_invisible = |c: char| matches!(c, '\u{a0}' | '\u{200b}'..='\u{200f}' | '\u{feff}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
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

/// `a, b and 3 more`.
pub(crate) fn some_of(items: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_line_break_is_escaped() {
        assert_eq!(printable("é\n\u{85}\u{2028}\u{2029}"), r"é\n\u{85}\u{2028}\u{2029}");
    }
}
