//! Runs a channel's commands, each by the rule that it belongs to.

use std::sync::Arc;

use warren_wire::AmqpError;
use warren_wire::method::{BasicPublish, TxCommit};

use super::publish::Entrance;
use super::{Blame, Caller, Channel, Right, Vhost};
use crate::batch::ChannelRecord;
use crate::step::Step;
use crate::{ChannelId, Reply, Request, Topology};

impl Vhost {
    pub(crate) fn run_channel<'a>(
        &mut self,
        step: &mut Step,
        id: ChannelId,
        records: impl Iterator<Item = ChannelRecord<'a>>,
    ) {
        let Some(caller) = self.caller(id.connection) else { return };
        let mut entrance = Entrance::default();
        let mut is_open = self.channels.contains_key(&id);
        for record in records {
            let result = match record {
                ChannelRecord::Request(request) if matches!(*request, Request::Open) => {
                    self.open_channel(id);
                    is_open = true;
                    Ok(())
                }
                _ if !is_open => Ok(()),
                ChannelRecord::Publish(options, carried) => self
                    .publish(step, &caller, id, &mut entrance, options, carried)
                    .map(drop)
                    .map_err(|error| error.blaming(BasicPublish::ID)),
                ChannelRecord::Settle(tags, outcome) => {
                    self.settle(step, id, tags, outcome).map_err(|error| error.blaming(outcome.method()))
                }
                ChannelRecord::Commit(publishes) => {
                    self.commit(step, &caller, id, publishes).map_err(|error| error.blaming(TxCommit::ID))
                }
                ChannelRecord::Request(request) => {
                    self.leave(id, &mut entrance);
                    let method = request.method();
                    let reply = self.run_request(step, &caller, id, *request);
                    is_open = self.channels.contains_key(&id);
                    reply
                        .map(|reply| reply.into_iter().for_each(|reply| step.reply(id, reply)))
                        .map_err(|error| error.blaming(method))
                }
            };
            if let Err(error) = result {
                self.fail_channel(step, id, error, Blame::All);
                is_open = false;
            }
            if step.work_left == 0 {
                break;
            }
        }
        self.leave(id, &mut entrance);
    }

    fn run_request(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        id: ChannelId,
        request: Request,
    ) -> Result<Option<Reply>, AmqpError> {
        // An answer must show all that came before it. But nothing should be delivered to a channel that is closing.
        if !matches!(request, Request::Written { .. } | Request::Close | Request::Fail(_)) {
            self.serve_stirred(step);
        }
        match request {
            Request::Open => return Ok(None),
            Request::Fail(error) => {
                self.fail_channel(step, id, error, Blame::Written);
                return Ok(None);
            }
            Request::Written { tag, window_bytes } => {
                self.mark_written(step, id, tag, window_bytes);
                return Ok(None);
            }
            Request::CheckPublish { exchange, routing_key } => {
                let exchange = self.open_exchange(caller, exchange.as_bytes())?;
                return self.permit_topic(caller, Right::Write, exchange, &routing_key).map(|()| None);
            }
            Request::Topology(change) => return self.change_topology(step, caller, change).map(Some),
            Request::InspectQueue(name) => return self.inspect_queue(step, caller, name).map(Some),
            Request::PurgeQueue(name) => return self.purge_queue(step, caller, name).map(Some),
            Request::Consume(consume) => return self.consume(step, caller, id, consume).map(Some),
            Request::ConsumeReplies { address, tag } => return self.consume_replies(step, id, address, tag).map(Some),
            Request::Get { queue, no_ack } => return self.get(step, caller, id, &queue, no_ack).map(Some),
            Request::Take { queue, messages, fate } => {
                return self.take(step, caller, &queue, messages, fate).map(Some);
            }
            Request::InspectExchange(name) => self.inspect_exchange(name)?,
            Request::Close => self.close_channel(step, id, Blame::Written),
            Request::Qos { prefetch, whole_channel } => self.set_prefetch(step, id, prefetch, whole_channel),
            Request::Cancel { tag } => self.cancel(step, id, &tag),
            Request::Recover => self.recover(step, id),
            Request::ConfirmSelect => self.channel_mut(id).into_iter().for_each(|channel| channel.confirms = true),
            Request::TxSelect => self.channel_mut(id).into_iter().for_each(|channel| channel.transactional = true),
            Request::TxRollback => self.roll_back(id)?,
            Request::Sync => {}
        }
        Ok(Some(Reply::Done))
    }

    pub(crate) fn change_topology(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        change: Topology,
    ) -> Result<Reply, AmqpError> {
        let changed = match change {
            Topology::DeclareQueue(declare) => return self.declare_queue(step, caller, declare),
            Topology::DeleteQueue { name, if_unused, if_empty } => {
                return self.delete_queue(step, caller, name, if_unused, if_empty);
            }
            Topology::DeclareExchange(declare) => self.declare_exchange(caller, declare)?,
            Topology::DeleteExchange { name, if_unused } => self.delete_exchange(caller, name, if_unused)?,
            Topology::Bind(named) => self.bind(caller, named)?,
            Topology::Unbind(named) => self.unbind(caller, named)?,
        };
        Ok(if changed { Reply::Changed } else { Reply::Done })
    }

    pub(super) fn channel_mut(&mut self, id: ChannelId) -> Option<&mut Channel> {
        self.channels.get_mut(&id).map(Arc::make_mut)
    }
}
