//! What the user should know of a pipeline's cluster. Each thing is told once.

use std::collections::HashSet;

use crate::task::message;
use crate::wire::{Assignment, Job};
use crate::{Error, Task};

const MAX_NOTICES: usize = 256;

#[derive(Default)]
pub struct Notices {
    unread: Vec<String>,
    /// These are never told again, since a device may be in and out of use at every beat.
    told: HashSet<String>,
    /// Why some work is not offloaded now. One that ends and comes again is news.
    outages: Vec<String>,
}

impl Notices {
    pub fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unread)
    }

    pub fn once(&mut self, notice: &str) {
        let notice = message(notice);
        if self.told.len() < MAX_NOTICES && self.told.insert(notice.clone()) {
            self.add(notice);
        }
    }

    pub fn of_device(&mut self, name: &str, reason: &str) {
        self.once(&format!("{name} is not used: {reason}"));
    }

    pub fn of_lost_link(&mut self, reason: &Error) {
        self.of_outages(vec![format!("carrying on without the cluster: {reason}")]);
    }

    pub fn of_assignment(
        &mut self,
        Assignment { mapping, queues, .. }: &Assignment,
        job: &Job,
        tasks: &[Task],
    ) {
        let is_unmapped = |task: &Task| mapping.tasks.get(&task.name).is_some_and(Vec::is_empty);
        let effect = |task: &Task| if task.is_installed() { "it runs here" } else { "its items wait" };
        let infeasible = mapping.infeasible.as_ref().zip(tasks.iter().find(|task| is_unmapped(task)));
        let infeasible = infeasible.map(|(cause, task)| format!("{cause}, so {}", effect(task)));
        let unmatched = job.queues.iter().zip(queues).filter_map(|(queue, crew)| {
            let (task, attributes) = (&tasks[queue.stage], serde_json::json!(queue.attributes));
            let effect = if task.is_installed() { "are done here" } else { "wait" };
            (crew.devices.is_empty() && !is_unmapped(task))
                .then(|| format!("no device of {:?} has {attributes}, so such items {effect}", task.name))
        });
        self.of_outages(infeasible.into_iter().chain(unmatched).collect());
        for (name, reason) in mapping.unused.iter().filter(|(_, reason)| reason != crate::mapping::BARRED) {
            self.of_device(name, reason);
        }
    }

    fn of_outages(&mut self, outages: Vec<String>) {
        let old = std::mem::replace(&mut self.outages, outages.clone());
        outages.iter().filter(|it| !old.contains(it)).for_each(|it| self.add(message(it)));
    }

    fn add(&mut self, notice: String) {
        if self.unread.len() < MAX_NOTICES && !self.unread.contains(&notice) {
            self.unread.push(notice);
        }
    }
}
