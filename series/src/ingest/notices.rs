//! Notices about tables, with those that many files share said once.

use std::collections::HashMap;
use std::path::Path;

use ripplestream_store::Observer;

#[derive(Default)]
pub(super) struct Notices<'a> {
    /// Each message's place in `said`.
    places: HashMap<String, usize>,
    said: Vec<(String, Vec<&'a Path>)>,
}

impl<'a> Notices<'a> {
    pub fn add(&mut self, path: &'a Path, message: &str) {
        let place = *self.places.entry(message.into()).or_insert(self.said.len());
        if place == self.said.len() {
            self.said.push((message.into(), Vec::new()));
        }
        self.said[place].1.push(path);
    }

    pub fn tell(self, observer: &dyn Observer) {
        for (message, paths) in self.said {
            observer.tell(&match paths[..] {
                [only] => format!("{}: {message}", only.display()),
                // What is left out is always listed.
                _ if message.starts_with("skipped") => {
                    paths.iter().fold(format!("each of these is {message}:"), |list, path| {
                        format!("{list}\n  {}", path.display())
                    })
                }
                _ => format!("{} and {} more: {message}", paths[0].display(), paths.len() - 1),
            });
        }
    }
}
