//! Naming the options in a message as its reader gives them.

/// A way to write an option.
///
/// Messages and notices are written with `--keep-exact`, or with a value `--time=none`. What is in double quotes is
/// the user's text, and what is in backticks is a command, so both stay as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// The command's: `--time none`.
    Flag,
    /// That of Rust and of the agent's file: `` `time = "none"` ``.
    Key,
    /// Python's: `time="none"`.
    Keyword,
}

impl Spelling {
    /// A message with its options in this spelling.
    pub fn of(self, message: &str) -> String {
        let mut spelled = String::new();
        let mut rest = message;
        while let Some(first) = rest.chars().next() {
            let starts_word = spelled.is_empty() || spelled.ends_with([' ', '(', '\n']);
            if starts_word && let Some((name, value, after)) = split_option(rest) {
                spelled += &self.option(name, value);
                rest = after;
            } else {
                let (verbatim, after) = rest.split_at(quoted_length(rest).unwrap_or(first.len_utf8()));
                spelled += verbatim;
                rest = after;
            }
        }
        spelled
    }

    fn option(self, name: &str, value: Option<&str>) -> String {
        let key = match (self, name) {
            (Self::Keyword, "from") => "start".into(),
            (Self::Keyword, "to") => "stop".into(),
            _ => name.replace('-', "_"),
        };
        match (self, value) {
            (Self::Flag, None) => format!("--{name}"),
            (Self::Flag, Some(value)) => format!("--{name} {value}"),
            (Self::Key, None) => format!("`{key}`"),
            (Self::Key, Some(value)) => format!("`{key} = {}`", literal(value)),
            (Self::Keyword, value) => format!("{key}={}", value.map(literal).unwrap_or_default()),
        }
    }
}

/// The name and the value of the option that some text starts with, and what follows it.
fn split_option(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let text = text.strip_prefix("--").filter(|name| name.starts_with(|c: char| c.is_ascii_lowercase()))?;
    let after = text.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '-');
    let name = &text[..text.len() - after.len()];
    let Some(after) = after.strip_prefix('=') else {
        let next = after.trim_start_matches([',', ';', ':', '.', ')']).chars().next();
        return next.is_none_or(char::is_whitespace).then_some((name, None, after));
    };
    let length = match after.strip_prefix('\'') {
        Some(inside) => inside.find('\'')? + 2,
        None => {
            let word = after.split(char::is_whitespace).next()?;
            // A decimal mark is a value too.
            word.trim_end_matches([',', ';', '.', ')']).len().max(word.len().min(1))
        }
    };
    Some((name, Some(&after[..length]), &after[length..]))
}

/// The length of the quotation that some text starts with.
fn quoted_length(text: &str) -> Option<usize> {
    let quote = text.chars().next().filter(|first| "\"`".contains(*first))?;
    let mut inside = text.char_indices().skip(1);
    while let Some((place, next)) = inside.next() {
        if next == quote {
            return Some(place + 1);
        } else if next == '\\' {
            inside.next();
        }
    }
    None
}

/// A value as TOML and Python write it. A word in capitals stands for any value.
fn literal(value: &str) -> String {
    if value.parse::<u64>().is_ok() || value.chars().all(|c| c.is_ascii_uppercase()) {
        value.into()
    } else {
        format!("{:?}", value.trim_matches('\''))
    }
}

#[cfg(test)]
mod tests {
    use super::Spelling::*;

    #[test]
    fn options_are_spelled_for_each_caller() {
        let message = "give --time-unit=s, --header=0 or --decimal=, with --from; or --delimiter=' '";
        assert_eq!(
            Flag.of(message),
            "give --time-unit s, --header 0 or --decimal , with --from; or --delimiter ' '"
        );
        assert_eq!(
            Keyword.of(message),
            r#"give time_unit="s", header=0 or decimal="," with start=; or delimiter=" ""#
        );
        assert_eq!(
            Key.of("--keep-exact keeps it (--time=COLUMN)"),
            "`keep_exact` keeps it (`time = COLUMN`)"
        );
    }

    #[test]
    fn users_text_and_commands_stay() {
        let message = r#"a --b.csv: "x \" --again" in é--c; run `push --exact`, or -- "#;
        [Flag, Key, Keyword].into_iter().for_each(|spelling| assert_eq!(spelling.of(message), message));
    }
}
