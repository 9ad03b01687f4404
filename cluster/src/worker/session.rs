//! A worker's life on one connection: it describes itself, and serves the queues that mappings give it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, stream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::info;

use super::slot::Post;
use super::state::State;
use crate::connection::{Connection, lost};
use crate::coordinator::Candidate;
use crate::wire::{Assignment, DESCRIBE, DEVICE, Id, LEAVE, MAPPING, PROPERTY, to_json};
use crate::{Result, Task};

/// Returns when the worker has left, or with an error when the connection has failed.
pub async fn serve(connection: &Arc<Connection>, state: &Arc<State>) -> Result<()> {
    let candidate = Candidate::new(connection, &state.worker.name);
    tokio::select! {
        // The mappings are listened for before we are announced.
        biased;
        left = follow_mappings(connection, state) => left?,
        Err(error) = describe(connection, state, &candidate) => return Err(error),
        Err(error) = candidate.stand() => return Err(error),
        error = connection.broken() => return Err(error),
    }
    let _ = timeout(connection.lease, candidate.leave(state.id)).await;
    Ok(())
}

async fn describe(connection: &Connection, state: &State, candidate: &Candidate<'_>) -> Result<Infallible> {
    let own = format!("{PROPERTY}.{}.*", state.id);
    let (mut questions, mut beats) = (
        stream::select(connection.listen(DESCRIBE).await?, connection.listen(own).await?),
        connection.beats(),
    );
    loop {
        let question = tokio::select! {
            _ = beats.tick() => None,
            Some(question) = questions.next() => Some(question),
        };
        let device = state.describe(connection.round_trip(), candidate.is_elected());
        let Some(question) = question else {
            connection.tell(DEVICE, to_json(&device.description())).await?;
            continue;
        };
        let property =
            device.properties.iter().find(|(name, _)| device.subject_of(name) == *question.subject);
        let answer = property.map_or_else(|| to_json(&device.description()), |(_, value)| to_json(value));
        if let Some(inbox) = question.reply {
            let _ = connection.tell(inbox.as_str(), answer).await;
        }
    }
}

/// Returns once the worker is to leave, and has finished what it had begun.
async fn follow_mappings(connection: &Arc<Connection>, state: &Arc<State>) -> Result<()> {
    let mut news =
        stream::select(connection.listen(format!("{MAPPING}.*")).await?, connection.listen(LEAVE).await?);
    // A post is given up when its sender is dropped.
    let mut posts: HashMap<(Id, usize), (watch::Sender<()>, Instant)> = HashMap::new();
    let (mut serving, mut beats) = (JoinSet::new(), connection.beats());
    loop {
        let message = tokio::select! {
            biased;
            () = state.left() => break,
            message = news.next() => message.ok_or_else(lost)?,
            _ = beats.tick() => {
                posts.retain(|_, (_, heard)| heard.elapsed() < connection.patience());
                while serving.try_join_next().is_some() {}
                continue;
            }
        };
        if *message.subject == *LEAVE {
            posts.retain(|(job, _), _| Some(*job) != Id::parse(&message.payload));
        }
        let Ok(Assignment { job, queues, .. }) = serde_json::from_slice(&message.payload) else { continue };
        for (queue, crew) in queues.iter().enumerate().take(crate::wire::MAX_QUEUES) {
            let is_asked = |task: &&Task| task.name == crew.task && task.version == crew.version;
            let is_ours = crew.devices.iter().any(|(id, _)| *id == state.id);
            let Some(task) = state.worker.tasks.iter().find(is_asked).filter(|_| is_ours) else {
                posts.remove(&(job, queue));
                continue;
            };
            let start = || {
                info!(task = task.name, job = %job, "serving");
                let (sender, held) = watch::channel(());
                let post = Post {
                    connection: connection.clone(),
                    state: state.clone(),
                    task: task.clone(),
                    job,
                    queue,
                    held,
                };
                serving.spawn(post.serve());
                (sender, Instant::now())
            };
            posts.entry((job, queue)).or_insert_with(start).1 = Instant::now();
        }
    }
    posts.clear();
    serving.join_all().await;
    Ok(())
}
