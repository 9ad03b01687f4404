//! Dates and times as people and loggers write them.

use jiff::civil::{Date, date};

use crate::DateOrder;

/// A date, perhaps with a time of day.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    /// The date.
    pub day: Day,
    /// The time of day.
    pub clock: Option<Clock>,
}

/// A date, as far as its spelling tells it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Day {
    /// Days since 1970.
    Known(i32),
    /// Three numbers whose order the spelling does not give away.
    Unordered {
        /// In the order in which they were written.
        fields: [u16; 3],
        /// The last has two digits.
        has_short_year: bool,
        /// They are set apart by dots.
        is_dotted: bool,
    },
}

/// A time of day.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clock {
    /// Whole seconds since midnight.
    pub seconds: i32,
    /// The rest of the second.
    pub nanoseconds: u32,
    /// The digits of a second that were written.
    pub digits: u8,
    /// The zone, if one was written.
    pub zone: Option<Zone>,
}

/// The zone after a time of day.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    /// `Z`, `UTC` or `GMT`.
    Utc,
    /// Seconds east of UTC, written out.
    Offset(i32),
}

/// The abbreviations that mean one offset only, with its minutes east of UTC. CST, IST, BST and PST each mean several.
const ZONES: [(&str, i32); 28] = [
    ("WET", 0),
    ("WEST", 60),
    ("CET", 60),
    ("CEST", 120),
    ("MEZ", 60),
    ("MESZ", 120),
    ("EET", 120),
    ("EEST", 180),
    ("MSK", 180),
    ("WAT", 60),
    ("CAT", 120),
    ("SAST", 120),
    ("EAT", 180),
    ("HKT", 480),
    ("AWST", 480),
    ("JST", 540),
    ("KST", 540),
    ("AEST", 600),
    ("AEDT", 660),
    ("NZST", 720),
    ("NZDT", 780),
    ("EDT", -240),
    ("EST", -300),
    ("MDT", -360),
    ("MST", -420),
    ("PDT", -420),
    ("AKDT", -480),
    ("AKST", -540),
];

#[inline]
fn days(year: u16, month: u16, day: u16) -> Option<i32> {
    let day = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some((day.duration_since(date(1970, 1, 1)).as_secs() / 86_400) as i32)
}

/// Two digits mean 1969 to 2068, as in POSIX.
fn full_year(short: u16) -> u16 {
    short + if short < 69 { 2000 } else { 1900 }
}

impl Day {
    /// The date that a number such as 20240313 spells, if it is one of these centuries.
    pub fn packed(number: i128) -> Option<Self> {
        let digits = u32::try_from(number).ok().filter(|digits| (19_000_000..21_000_000).contains(digits))?;
        days((digits / 10_000) as u16, (digits / 100 % 100) as u16, (digits % 100) as u16).map(Self::Known)
    }

    /// Days since 1970, unless there is no such date in this order.
    #[inline]
    pub fn in_order(self, order: DateOrder) -> Option<i32> {
        let ([a, b, c], has_short_year) = match self {
            Self::Known(days) => return Some(days),
            Self::Unordered { fields, has_short_year, .. } => (fields, has_short_year),
        };
        let year = if has_short_year { full_year(c) } else { c };
        match order {
            DateOrder::DayFirst => days(year, b, a),
            DateOrder::MonthFirst => days(year, a, b),
            DateOrder::YearFirst => days(full_year(a), b, c).filter(|_| has_short_year),
        }
    }
}

impl Stamp {
    /// Reads a cell that has no spaces around it.
    #[inline]
    pub fn parse(cell: &[u8]) -> Option<Self> {
        Self::plain(cell).or_else(|| Self::parse_any(cell))
    }

    /// Whether a cell would be a time, but for an abbreviation at its end that stands for no one zone.
    pub fn has_unknown_zone(cell: &[u8]) -> bool {
        let letters = cell.iter().rev().take_while(|byte| byte.is_ascii_uppercase()).count();
        let rest = cell[..cell.len() - letters].strip_suffix(b" ").filter(|_| (3..=5).contains(&letters));
        rest.and_then(Self::parse).is_some_and(|stamp| stamp.clock.is_some())
    }

    /// The commonest spelling, quickly: `2014-08-01T07:50:00`, or the same with a space.
    #[inline]
    fn plain(cell: &[u8]) -> Option<Self> {
        let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _] = cell else {
            return None;
        };
        let pair = |at: usize| {
            let (tens, ones) = (cell[at].wrapping_sub(b'0'), cell[at + 1].wrapping_sub(b'0'));
            (tens < 10 && ones < 10).then(|| u16::from(10 * tens + ones))
        };
        let (hour @ ..24, minute @ ..60, second @ ..60) = (pair(11)?, pair(14)?, pair(17)?) else {
            return None;
        };
        let seconds = 3600 * i32::from(hour) + i32::from(60 * minute + second);
        let day = Day::Known(days(100 * pair(0)? + pair(2)?, pair(5)?, pair(8)?)?);
        Some(Self { day, clock: Some(Clock { seconds, ..Clock::default() }) })
    }

    fn parse_any(cell: &[u8]) -> Option<Self> {
        let mut text = Text(cell);
        let day = text.day()?;
        if text.0.is_empty() {
            return Some(Self { day, clock: None });
        }
        (text.any_of(b"Tt_, ").is_some()).then(|| text.spaces())?;
        Some(Self { day, clock: Some(Clock::parse(text.0)?) })
    }
}

impl Clock {
    /// Reads a cell that has no spaces around it.
    pub fn parse(cell: &[u8]) -> Option<Self> {
        let mut text = Text(cell);
        let (mut hour, minute, second) = match text.number()? {
            (packed, 6) => (packed / 10_000, packed / 100 % 100, Some(packed % 100)),
            (hour, 1 | 2) => {
                let separator = text.any_of(b":.")?;
                let minute = text.exactly(2)?;
                (
                    hour,
                    minute,
                    if text.any_of(&[separator]).is_some() { Some(text.exactly(2)?) } else { None },
                )
            }
            _ => return None,
        };
        let (fraction, digits) = match second.and_then(|_| text.any_of(b".,")) {
            Some(_) => text.number()?,
            None => (0, 0),
        };
        text.spaces();
        if let Some(half) = text.word(&["am", "pm", "a.m.", "p.m."]) {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + 12 * (half as u32 % 2);
            text.spaces();
        }
        let mut zone = text.word(&["z", "utc", "gmt"]).map(|_| Zone::Utc);
        if let Some((_, minutes)) = ZONES.iter().find(|(name, _)| name.as_bytes() == text.0) {
            (zone, text.0) = (Some(Zone::Offset(60 * minutes)), &[]);
        }
        if let Some(sign) = text.any_of(b"+-") {
            let (hours, minutes) = match text.number()? {
                (packed, 4) => (packed / 100, packed % 100),
                (hours, 1 | 2) => (hours, if text.any_of(b":").is_some() { text.exactly(2)? } else { 0 }),
                _ => return None,
            };
            let east = (hours < 24 && minutes < 60).then_some((hours * 3600 + minutes * 60) as i32)?;
            zone = Some(Zone::Offset(if sign == b'-' { -east } else { east }));
        }
        let second = second.unwrap_or(0);
        let is_valid = text.0.is_empty()
            && minute < 60
            && second < 60
            && (hour < 24 || (hour, minute, second, fraction) == (24, 0, 0, 0));
        let (seconds, nanoseconds) =
            ((hour * 3600 + minute * 60 + second) as i32, fraction * 10u32.pow(9 - u32::from(digits)));
        is_valid.then_some(Self { seconds, nanoseconds, digits, zone })
    }
}

/// What is left of a cell.
struct Text<'a>(&'a [u8]);

impl Text<'_> {
    fn day(&mut self) -> Option<Day> {
        let known =
            |year: u32, month: u32, day: u32| days(year as u16, month as u16, day as u16).map(Day::Known);
        if self.0.first()?.is_ascii_alphabetic() {
            if self
                .name(&["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"])
                .is_some()
            {
                self.gap();
                return self.0.first().filter(|_| self.0.len() < 48).and_then(|_| self.day());
            }
            let month = self.month()?;
            let (day, _) = self.gap().number().filter(|(_, digits)| *digits <= 2)?;
            return known(self.gap().year()?, month, day);
        }
        let (first, first_digits) = self.number()?;
        if first_digits == 8 && self.0.starts_with(b"T") {
            return known(first / 10_000, first / 100 % 100, first % 100);
        }
        let separator = self.any_of(b"-/. ")?;
        self.spaces();
        if let Some(month) = self.month() {
            return match first_digits {
                4 => known(first, month, self.gap().number().filter(|(_, digits)| *digits <= 2)?.0),
                1 | 2 => known(self.gap().year()?, month, first),
                _ => None,
            };
        }
        let (second, second_digits) =
            self.number().filter(|(_, digits)| *digits <= 2 && separator != b' ')?;
        self.any_of(&[separator])?;
        let (third, third_digits) = self.number()?;
        let is_dotted = separator == b'.';
        match (first_digits, second_digits, third_digits) {
            (4, _, 1 | 2) => known(first, second, third),
            // 1.2.10 is more likely a version than a date.
            (1, _, 2) | (_, 1, 2) if is_dotted => None,
            (1 | 2, _, 2 | 4) => Some(Day::Unordered {
                fields: [first, second, third].map(|field| field as u16),
                has_short_year: third_digits == 2,
                is_dotted,
            }),
            _ => None,
        }
    }

    fn year(&mut self) -> Option<u32> {
        match self.number()? {
            (year, 4) => Some(year),
            (short, 2) => Some(full_year(short as u16).into()),
            _ => None,
        }
    }

    fn month(&mut self) -> Option<u32> {
        const MONTHS: [&str; 12] = [
            "january",
            "february",
            "march",
            "april",
            "may",
            "june",
            "july",
            "august",
            "september",
            "october",
            "november",
            "december",
        ];
        self.name(&MONTHS).map(|index| index as u32 + 1)
    }

    /// One of these names, or at least its first three letters.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        let (word, rest) =
            self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let starts_with_word = |name: &&str| {
            name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        (word.len() >= 3).then(|| names.iter().position(starts_with_word))?.inspect(|_| self.0 = rest)
    }

    fn word(&mut self, words: &[&str]) -> Option<usize> {
        self.0.first()?;
        let is_next = |word: &&str| {
            self.0.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()))
        };
        words.iter().position(is_next).inspect(|&found| self.0 = &self.0[words[found].len()..])
    }

    /// One to nine digits, and how many there were.
    #[inline(always)]
    fn number(&mut self) -> Option<(u32, u8)> {
        let (mut value, mut digits) = (0, 0);
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0
            && digits < 9
        {
            value = 10 * value + u32::from(digit - b'0');
            digits += 1;
            self.0 = rest;
        }
        (digits > 0).then_some((value, digits))
    }

    #[inline(always)]
    fn exactly(&mut self, wanted: u8) -> Option<u32> {
        self.number().filter(|(_, digits)| *digits == wanted).map(|(value, _)| value)
    }

    #[inline(always)]
    fn any_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&next, rest) =
            self.0.split_first().filter(|(next, _)| bytes.iter().any(|byte| byte == *next))?;
        self.0 = rest;
        Some(next)
    }

    fn spaces(&mut self) {
        self.0 = self.0.trim_ascii_start();
        self.0 = self.0.strip_prefix("\u{202f}".as_bytes()).unwrap_or(self.0);
    }

    fn gap(&mut self) -> &mut Self {
        while self.any_of(b" ,-/.").is_some() {}
        self
    }
}
