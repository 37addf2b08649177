//! Replays, moves or deletes chosen messages. Each is taken by its id, so a repeated request takes none twice.

use std::time::Duration;

use serde_json::json;
use warren_state::{Fate, MessageRef, Reply, Request};

use crate::agent::Agent;
use crate::call::{Answer, Call};
use crate::error::Result;

/// In one command, so that no entry takes long to apply.
const BATCH_MESSAGES: usize = 4096;
const POLL_PAUSE: Duration = Duration::from_millis(2);

pub async fn replay(call: Call) -> Answer {
    take(&call, Fate::Replay).await
}

pub async fn move_to(call: Call) -> Answer {
    take(&call, Fate::MoveTo(call.read(|body| body.name("destination"))?)).await
}

pub async fn delete(call: Call) -> Answer {
    take(&call, Fate::Delete).await
}

async fn take(call: &Call, fate: Fate) -> Answer {
    let queue = call.queue()?;
    let chosen = call.read(|body| match (body.flag("all", false)?, body.names("ids")?) {
        (true, None) => Ok(None),
        (false, Some(ids)) => {
            let parse = |id: &str| id.parse::<MessageRef>().map_err(|_| format!("{id:?} is not a message's id"));
            ids.iter().map(|id| parse(id)).collect::<Result<Vec<_>, _>>().map(Some)
        }
        _ => Err("give either 'ids' or 'all': true".into()),
    })?;
    let all = chosen.is_none().then(|| queue.ready_after(None)).into_iter().flatten().map(|queued| queued.message);
    let mut messages = chosen.into_iter().flatten().chain(all).peekable();
    let (mut agent, mut taken, mut left) = (Agent::open(call).await?, 0, 0);
    loop {
        let batch: Vec<_> = messages.by_ref().take(BATCH_MESSAGES).collect();
        let request = Request::Take { queue: queue.name.clone(), messages: batch.clone(), fate: fate.clone() };
        if let Reply::Removed(count @ 1..) = agent.ask(&request).await? {
            await_rerouting(call).await?;
            let is_back = call.server.node.read(|state| {
                let queue = state.vhost(call.part("vhost")).and_then(|vhost| vhost.queue_by_id(queue.id));
                queue.map_or(0, |queue| batch.iter().filter(|message| queue.has_ready(**message)).count())
            });
            (taken, left) = (taken + (count as usize).saturating_sub(is_back), left + is_back);
        }
        if messages.peek().is_none() {
            return call.show(json!({"taken": taken, "left": left}));
        }
    }
}

async fn await_rerouting(call: &Call) -> Result<()> {
    let node = &call.server.node;
    let last = node.read(|state| state.last_ticket());
    while node.read(|state| state.first_parked(1)).first().is_some_and(|(_, it)| it.ticket <= last) {
        node.readiness()?;
        tokio::time::sleep(POLL_PAUSE).await;
    }
    Ok(())
}
