//! The names of the columns and fields that hold times.

/// The names of a row's own time, with the most telling first.
const NAMES: [&str; 7] = ["time", "timestamp", "ts", "datetime", "unixtime", "epoch", "date"];
/// This many of those mean nothing else. An epoch may be a round of training, and a date may lack its time of day.
const SURE: usize = 4;

/// Which of an object's top-level fields is its time, unless the user names another.
///
/// It is `time`, `timestamp`, `ts` or `datetime`, in that order and in any case. Failing those, it is one of them with
/// punctuation, such as `@timestamp`, or else `unix_time`, `epoch` or `date`.
pub fn time_field<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let ranked = names.enumerate().filter_map(|(place, name)| Some((rank(name)?, place, name)));
    let best = ranked.min_by_key(|&(rank, _, name)| (!is_surely_the_time(name), rank));
    best.map(|(_, place, _)| place)
}

/// Whether a field of this name must hold a time. Any other that [`time_field`] picks may hold something else.
pub fn is_surely_the_time(name: &str) -> bool {
    NAMES[..SURE].iter().any(|sure| sure.eq_ignore_ascii_case(name))
}

/// Whether a name says that this is the row's time, and not just a time.
pub fn is_the_time_name(name: &str) -> bool {
    rank(name).is_some()
}

/// Whether a name suggests a time of any sort, as `created_at` does.
pub fn is_time_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let mut words = name.split(|c: char| !c.is_alphabetic());
    ["time", "stamp", "epoch"].iter().any(|part| name.contains(part))
        || words.any(|word| ["t", "ts", "date", "unix", "utc"].contains(&word))
        || name.rsplit(|c: char| !c.is_alphabetic()).next() == Some("at")
}

/// Whether a column's name says that it has the time of day for a column of dates, as "Start time" does for "Start date".
/// "Moving time" does not.
pub fn is_clock_name(name: &str, date: &str) -> bool {
    const CLOCKS: [&str; 14] = [
        "time",
        "clock",
        "hour",
        "tod",
        "zeit",
        "uhrzeit",
        "heure",
        "hora",
        "ora",
        "tijd",
        "tijdstip",
        "tid",
        "czas",
        "timeofday",
    ];
    const FILLERS: [&str; 10] = ["of", "day", "local", "utc", "gmt", "hh", "h", "mm", "ss", "stamp"];
    let (name, date) = (name.to_lowercase(), date.to_lowercase());
    let Some(clock) = CLOCKS.iter().filter(|clock| name.contains(**clock)).max_by_key(|clock| clock.len())
    else {
        return false;
    };
    let rest = name.replacen(clock, " ", 1);
    rest.split(|c: char| !c.is_alphabetic()).all(|word| FILLERS.contains(&word) || date.contains(word))
}

fn rank(name: &str) -> Option<usize> {
    let letters = name.chars().flat_map(char::to_lowercase).filter(char::is_ascii_alphanumeric);
    NAMES.iter().position(|known| known.chars().eq(letters.clone()))
}
