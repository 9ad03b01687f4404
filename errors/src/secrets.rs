//! Keeping the passwords and tokens of URLs out of everything that is shown.

use std::borrow::Cow;
use std::ops::Range;

const HIDDEN: &str = "***";
/// Some cameras take a login in the path, as in `/user=admin&password=x`.
const SECRET_KEYS: [&str; 6] = ["password=", "passwd=", "pwd=", "pass=", "token=", "secret="];

/// The text with `***` for the login of each URL in it, and for the values in its query.
///
/// A password may have any characters, escaped or not, so in doubt this hides too much. A URL that has passed
/// through a path, and so has only one slash after its scheme, counts too.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    let mut shown = String::new();
    let mut done = 0;
    for secret in secrets(text) {
        shown.push_str(&text[done..secret.start]);
        shown.push_str(HIDDEN);
        done = secret.end;
    }
    if done == 0 { text.into() } else { (shown + &text[done..]).into() }
}

/// The places of the secrets, in order.
fn secrets(text: &str) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut next = 0;
    while let Some((scheme, start)) = next_url(text, next) {
        next = start;
        if let Some(length) = login_length(scheme, &text[start..]) {
            next = start + length;
            secrets.push(start..next);
        }
        let rest =
            first_word(&text[next..]).trim_end_matches([':', ',', ';', '.', ')', '"', '\'', '`', '\\']);
        for value in secret_values(rest).into_iter().filter(|value| !value.is_empty()) {
            secrets.push(next + value.start..next + value.end);
        }
        next = secrets.last().map_or(next, |last| last.end.max(next));
    }
    secrets
}

/// The scheme of the first URL from a place on, and where what follows its slashes starts.
fn next_url(text: &str, from: usize) -> Option<(&str, usize)> {
    text[from..].match_indices(":/").find_map(|(colon, _)| {
        let before = &text[from..from + colon];
        let scheme = &before[before.trim_end_matches(|c: char| c.is_ascii_alphanumeric()).len()..];
        let rest = text[from + colon + 1..].trim_start_matches('/');
        // One letter is a drive.
        (scheme.len() > 1).then_some((scheme, text.len() - rest.len()))
    })
}

fn first_word(text: &str) -> &str {
    text.split(char::is_whitespace).next().unwrap_or_default()
}

/// The length of the login that `rest` starts with, up to its `@`.
fn login_length(scheme: &str, rest: &str) -> Option<usize> {
    let word = first_word(rest);
    let authority = word.split(['/', '?', '#']).next().unwrap_or_default();
    if scheme == "file" || word.starts_with("[USER:") || (scheme == "s3" && !authority.contains([':', '@'])) {
        return None;
    }
    if has_password(authority) {
        // A password may have spaces, so it may reach as far as the next URL of the line.
        let line = rest.lines().next().unwrap_or_default();
        let end = next_url(line, word.len()).map_or(line.len(), |(_, start)| start);
        return line[..end].rfind('@');
    }
    // In a query, an `@` that follows a `=` belongs to a value.
    let first_value = word.find('?').and_then(|query| Some(query + word[query..].find('=')?));
    word[..first_value.unwrap_or(word.len())].rfind('@')
}

/// Whether the start of a URL has a colon that is neither a port's nor part of an IPv6 address.
fn has_password(authority: &str) -> bool {
    let before_host = authority.split('@').next().unwrap_or_default();
    let Some((user, after)) = before_host.split_once(':') else { return false };
    let after_digits = after.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_port = after_digits.len() < after.len() && !after_digits.starts_with(char::is_alphanumeric);
    !user.starts_with('[') && !after.is_empty() && (authority.contains('@') || !is_port)
}

/// The places of the values in the part of a URL that follows its login. The names of files are no secret.
fn secret_values(rest: &str) -> Vec<Range<usize>> {
    let query = rest.find(['?', '#']).unwrap_or(rest.len());
    let path = rest[..query].to_ascii_lowercase();
    if let Some(start) = SECRET_KEYS.iter().filter_map(|key| Some(path.find(key)? + key.len())).min() {
        let all = start..rest.len();
        return vec![all];
    }
    let mut values = Vec::new();
    let mut start = query + 1;
    for pair in rest.get(start..).into_iter().flat_map(|query| query.split('&')) {
        match pair.split_once('=') {
            Some((key, _)) if key.ends_with("_file") => {}
            Some((key, value)) if !value.trim_matches('=').is_empty() => {
                values.push(start + key.len() + 1..start + pair.len());
            }
            _ => values.push(start..start + pair.len()),
        }
        start += pair.len() + 1;
    }
    values
}
