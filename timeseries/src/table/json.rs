//! What a line of JSON Lines needs beyond a JSON parser.

use std::borrow::Cow;

/// The parser has seen one line, so the line number that it gives is left out.
pub(super) fn describe(error: &serde_json::Error) -> String {
    let reason = error.to_string();
    let reason = reason.rsplit_once(" at line ").map_or(&*reason, |(reason, _)| reason);
    format!("it is not a JSON object on one line: {reason}, at character {}", error.column())
}

/// Python writes NaN and Infinity bare, which JSON does not allow. In quotes they read as the same numbers.
pub(super) fn quote_non_finite(mut line: &[u8]) -> Cow<'_, [u8]> {
    if !line.windows(3).any(|three| three == b"NaN" || three == b"Inf") {
        return line.into();
    }
    let (mut quoted, mut is_in_text) = (Vec::new(), false);
    while let Some(&first) = line.first() {
        let word = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|word| !is_in_text && line.starts_with(word.as_bytes()));
        let length = word.map_or(1 + usize::from(first == b'\\'), str::len).min(line.len());
        let quote = word.map(|_| b'"');
        quoted.extend(quote.iter().chain(&line[..length]).chain(&quote));
        (line, is_in_text) = (&line[length..], is_in_text ^ (first == b'"'));
    }
    quoted.into()
}
