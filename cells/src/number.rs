//! Numbers as people and spreadsheets write them.

/// The decimal marks, in the order used wherever there is something for each.
pub const MARKS: [u8; 2] = [b'.', b','];

/// A cell that is a number under some decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Numeral<'a> {
    is_negative: bool,
    /// The digits before the mark, with any separators of thousands.
    whole: &'a [u8],
    /// The digits after the mark, if there is a mark.
    pub fraction: Option<&'a [u8]>,
    /// From the `e` on.
    exponent: &'a [u8],
}

/// The commonest kind of cell, quickly: up to 18 digits with no leading zero, and perhaps a minus sign.
#[inline(always)]
pub fn plain_integer(cell: &[u8]) -> Option<i64> {
    let digits = cell.strip_prefix(b"-").unwrap_or(cell);
    if !(1..=18).contains(&digits.len()) || (digits[0] == b'0' && cell.len() > 1) {
        return None;
    }
    let value = digits.iter().try_fold(0, |value: i64, digit| {
        digit.is_ascii_digit().then(|| 10 * value + i64::from(digit - b'0'))
    })?;
    Some(if digits.len() < cell.len() { -value } else { value })
}

/// Whether text is a number but for a unit or a symbol, as `21.5 °C` and `$3` are.
pub fn has_unit(cell: &[u8]) -> bool {
    let (Some(first), Some(last)) =
        (cell.iter().position(u8::is_ascii_digit), cell.iter().rposition(u8::is_ascii_digit))
    else {
        return false;
    };
    !cell[..first].iter().any(u8::is_ascii_alphabetic)
        && MARKS.iter().any(|&mark| Numeral::scan(&cell[first..=last], mark).is_some())
}

/// The number and the unit of text such as `21.5 °C`.
pub fn split_unit(cell: &[u8]) -> Option<(&[u8], &[u8])> {
    let (number, unit) = cell.split_at(cell.iter().rposition(u8::is_ascii_digit)? + 1);
    MARKS.iter().any(|&mark| Numeral::scan(number, mark).is_some()).then(|| (number, unit.trim_ascii()))
}

#[inline]
fn digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

impl<'a> Numeral<'a> {
    /// Reads a number that has no others to show how it is meant. It has a decimal point and no separators of
    /// thousands, since `1,234` may have a fraction, and `23 100` may be two numbers.
    #[inline]
    pub fn alone(cell: &'a [u8]) -> Option<Self> {
        Self::scan(cell, b'.').filter(|numeral| digits(numeral.whole) == numeral.whole.len())
    }

    /// Reads a number with this decimal mark. Thousands may be set apart, in threes, by the other mark, an
    /// apostrophe or a space.
    #[inline]
    pub fn scan(cell: &'a [u8], mark: u8) -> Option<Self> {
        let negative = cell.strip_prefix(b"-").or_else(|| cell.strip_prefix("\u{2212}".as_bytes()));
        let body = negative.or_else(|| cell.strip_prefix(b"+")).unwrap_or(cell);
        let mut end = digits(body);
        if (1..=3).contains(&end) && body[0] != b'0' && body.get(end).is_some_and(|&next| next != mark) {
            let separators =
                [if mark == b'.' { "," } else { "." }, "'", " ", "\u{2019}", "\u{a0}", "\u{202f}"];
            let separator = separators
                .iter()
                .map(|separator| separator.as_bytes())
                .find(|separator| body[end..].starts_with(separator));
            while let Some(group) = separator
                .and_then(|separator| body[end..].strip_prefix(separator))
                .filter(|group| digits(group) == 3)
            {
                end = body.len() - group.len() + 3;
            }
        }
        let (whole, rest) = body.split_at(end);
        let (fraction, exponent) = match rest.strip_prefix(&[mark]) {
            Some(rest) => (Some(&rest[..digits(rest)]), &rest[digits(rest)..]),
            None => (None, rest),
        };
        let is_exponent = match exponent {
            [] => true,
            [b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..] => {
                (1..=3).contains(&power.len()) && digits(power) == power.len()
            }
            _ => false,
        };
        let has_digits = !whole.is_empty() || fraction.is_some_and(|fraction| !fraction.is_empty());
        (has_digits && is_exponent).then_some(Self {
            is_negative: negative.is_some(),
            whole,
            fraction,
            exponent,
        })
    }

    /// Whether it has neither a decimal mark nor an exponent.
    #[inline]
    pub fn is_integer(&self) -> bool {
        self.fraction.is_none() && self.exponent.is_empty()
    }

    /// Whether it is written as `1e3` is.
    #[inline]
    pub fn has_exponent(&self) -> bool {
        !self.exponent.is_empty()
    }

    /// Like `007` or `00123E10`, which is more often a code than a count.
    #[inline]
    pub fn is_padded(&self) -> bool {
        self.fraction.is_none() && self.whole.len() > 1 && self.whole[0] == b'0'
    }

    /// The number times `10^places`, rounded toward 0, without passing through a float.
    #[inline]
    pub fn scaled(&self, places: u8) -> Option<i128> {
        let fraction = self.fraction.unwrap_or_default();
        let power = match self.exponent {
            [_, power @ ..] => str::from_utf8(power).ok()?.parse::<isize>().ok()?,
            [] => 0,
        };
        let whole = self.whole.iter().filter(|byte| byte.is_ascii_digit());
        let length = whole.clone().count().saturating_add_signed(power + isize::from(places));
        let mut all = whole.chain(fraction).chain(std::iter::repeat(&b'0')).take(length);
        let magnitude =
            all.try_fold(0i128, |value, digit| value.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    /// The nearest float. `scratch` saves an allocation.
    #[inline]
    pub fn float(&self, scratch: &mut Vec<u8>) -> Option<f64> {
        scratch.clear();
        scratch.extend(self.whole.iter().filter(|byte| byte.is_ascii_digit()));
        scratch.push(b'.');
        scratch.extend_from_slice(self.fraction.unwrap_or_default());
        scratch.extend_from_slice(self.exponent);
        let magnitude =
            str::from_utf8(scratch).ok()?.parse::<f64>().ok().filter(|magnitude| magnitude.is_finite())?;
        Some(if self.is_negative { -magnitude } else { magnitude })
    }
}
