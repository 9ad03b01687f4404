//! The words that are found where a number could be. Case never matters.

/// Whether a cell stands for no value, in a column that is not text.
#[inline]
pub fn is_missing(cell: &[u8]) -> bool {
    const SPELLINGS: [&[u8]; 9] = [b"", b"na", b"n/a", b"#n/a", b"<na>", b"null", b"none", b"nat", b"\\n"];
    cell.len() <= 4 && SPELLINGS.iter().any(|spelling| spelling.eq_ignore_ascii_case(cell))
}

/// Whether a sensor would say this in place of a reading: a missing value, NaN, an infinity, or a state such as `offline`.
pub fn is_placeholder(cell: &[u8]) -> bool {
    const STATES: [&[u8]; 5] = [b"-", b"error", b"offline", b"unavailable", b"unknown"];
    is_missing(cell)
        || non_finite(cell).is_some()
        || STATES.iter().any(|state| state.eq_ignore_ascii_case(cell))
}

/// Reads `true` or `false`.
#[inline]
pub fn boolean(cell: &[u8]) -> Option<bool> {
    let is_true = cell.eq_ignore_ascii_case(b"true");
    (is_true || cell.eq_ignore_ascii_case(b"false")).then_some(is_true)
}

/// Reads NaN or an infinity.
#[inline]
pub fn non_finite(cell: &[u8]) -> Option<f64> {
    let is_word = matches!(cell.last(), Some(b'n' | b'N' | b'f' | b'F' | b'y' | b'Y')) && cell.len() <= 9;
    is_word.then(|| str::from_utf8(cell).ok()?.parse().ok())?
}

/// Whether text needs a leading apostrophe in a CSV file: because a spreadsheet would run it, or because it looks as if
/// it had been given one for that.
pub fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    let is_harmless = || text.len() == 1 || text.parse::<f64>().is_ok_and(f64::is_finite);
    (text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])) && !is_harmless()
}

/// A cell of a CSV file, without the apostrophe that kept a spreadsheet from running it.
pub fn unescaped(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(cell)
}
