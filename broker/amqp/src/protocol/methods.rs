//! Turns the methods of an open channel into requests, apart from publishes and settlements.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use warren_state::{
    Consume, DeclareExchange, DeclareQueue, Name, NamedBinding, REPLY_ADDRESS, REPLY_TO, Request, Topology,
};
use warren_wire::method::*;
use warren_wire::{AmqpError, ReplyCode, TableRef};

use super::channel::{Answer, Channel, Mode, ReplyConsumer, opened_twice};
use super::link::Link;

type Asked = Result<(Request, Answer), AmqpError>;

impl Channel {
    pub fn request(&mut self, link: &mut Link, method: Method) -> Result<(), AmqpError> {
        self.dispatch(link, method).map_err(|error| match error.code {
            ReplyCode::FrameError => error,
            _ => error.blaming(method.id()),
        })
    }

    fn dispatch(&mut self, link: &mut Link, method: Method) -> Result<(), AmqpError> {
        if let Method::BasicConsume(_) | Method::BasicGet(_) = method {
            (self.has_taken_messages, link.has_taken_messages) = (true, true);
        }
        link.has_exclusive_queue |= matches!(method, Method::QueueDeclare(QueueDeclare { exclusive: true, .. }));
        match method {
            Method::ChannelClose(_) => self.close(link),
            Method::TxCommit(_) => {
                let uncommitted = self.end_transaction()?;
                link.commands.commit(self.id, uncommitted);
                self.await_reply(link, plain(TxCommitOk {}, false));
            }
            // Some clients answer the broker's `basic.cancel`.
            Method::BasicCancelOk(_) => {}
            _ => match self.translate(link, method)? {
                (request @ (Request::ConfirmSelect | Request::TxSelect), Answer::Plain(ok)) if self.is_settled() => {
                    link.forestall(self.id, &request);
                    link.output.method(self.id.number, ok);
                }
                (request, answer) => self.ask(link, &request, answer),
            },
        }
        Ok(())
    }

    fn translate(&mut self, link: &Link, method: Method) -> Asked {
        match method {
            Method::ChannelOpen(_) => Err(opened_twice()),
            Method::ChannelFlow(ChannelFlow { active: false }) => not_implemented("active=false"),
            Method::ChannelFlow(_) => Ok((Request::Sync, plain(ChannelFlowOk { active: true }, false))),
            Method::AccessRequest(_) => Ok((Request::Sync, plain(AccessRequestOk { ticket: 1 }, false))),
            Method::ExchangeDeclare(declare) => declare_exchange(declare),
            Method::ExchangeDelete(ExchangeDelete { exchange, if_unused, nowait }) => {
                let delete = Topology::DeleteExchange { name: name(exchange)?, if_unused };
                Ok((Request::Topology(delete), plain(ExchangeDeleteOk {}, nowait)))
            }
            Method::ExchangeBind(ExchangeBind { destination, source, routing_key, nowait, arguments }) => {
                let binding = exchange_binding(source, destination, routing_key, arguments)?;
                Ok((Request::Topology(Topology::Bind(binding)), plain(ExchangeBindOk {}, nowait)))
            }
            Method::ExchangeUnbind(ExchangeUnbind { destination, source, routing_key, nowait, arguments }) => {
                let binding = exchange_binding(source, destination, routing_key, arguments)?;
                Ok((Request::Topology(Topology::Unbind(binding)), plain(ExchangeUnbindOk {}, nowait)))
            }
            Method::QueueDeclare(declare) => self.declare_queue(declare),
            Method::QueueBind(QueueBind { queue, exchange, routing_key, nowait, arguments }) => {
                let binding = self.queue_binding(exchange, queue, routing_key, arguments)?;
                Ok((Request::Topology(Topology::Bind(binding)), plain(QueueBindOk {}, nowait)))
            }
            Method::QueueUnbind(QueueUnbind { queue, exchange, routing_key, arguments }) => {
                let binding = self.queue_binding(exchange, queue, routing_key, arguments)?;
                Ok((Request::Topology(Topology::Unbind(binding)), plain(QueueUnbindOk {}, false)))
            }
            Method::QueuePurge(QueuePurge { queue, nowait }) => {
                Ok((Request::PurgeQueue(self.queue_name(queue)?), unless(nowait, Answer::PurgeOk)))
            }
            Method::QueueDelete(QueueDelete { queue, if_unused, if_empty, nowait }) => {
                let delete = Topology::DeleteQueue { name: self.queue_name(queue)?, if_unused, if_empty };
                Ok((Request::Topology(delete), unless(nowait, Answer::DeleteOk)))
            }
            Method::BasicQos(qos) => {
                self.credit.limit(qos.prefetch_count);
                set_prefetch(qos, link.profile.qos_is_channel_wide)
            }
            Method::BasicConsume(consume) => self.consume(consume),
            Method::BasicCancel(cancel) => self.cancel(cancel),
            Method::BasicGet(BasicGet { queue, no_ack }) => {
                Ok((Request::Get { queue: self.queue_name(queue)?, no_ack }, Answer::Get))
            }
            Method::BasicPublish(_) => not_implemented("immediate=true"),
            Method::BasicRecover(BasicRecover { requeue: false })
            | Method::BasicRecoverAsync(BasicRecoverAsync { requeue: false }) => not_implemented("requeue=false"),
            Method::BasicRecover(_) => Ok((Request::Recover, plain(BasicRecoverOk {}, false))),
            Method::BasicRecoverAsync(_) => Ok((Request::Recover, Answer::Nothing)),
            Method::ConfirmSelect(select) => self.select_confirms(select),
            Method::TxSelect(_) => self.select_transactions(),
            Method::TxRollback(_) => {
                self.end_transaction().map(|_| (Request::TxRollback, plain(TxRollbackOk {}, false)))
            }
            _ => Err(ReplyCode::CommandInvalid.because("unimplemented method")),
        }
    }

    fn declare_queue(&mut self, declare: QueueDeclare) -> Asked {
        let QueueDeclare { queue, passive, durable, exclusive, auto_delete, nowait, arguments } = declare;
        let given = text(queue)?.replace(['\r', '\n'], "");
        let server_named = given.is_empty() && !passive;
        let name = if server_named { unguessable("amq.gen-") } else { given.into() };
        self.last_declared = Some(name.clone());
        let request = if passive {
            Request::InspectQueue(name)
        } else {
            let arguments = arguments.to_table();
            let declare = DeclareQueue { name, server_named, durable, exclusive, auto_delete, arguments };
            Request::Topology(Topology::DeclareQueue(declare))
        };
        Ok((request, unless(nowait, Answer::DeclareOk)))
    }

    fn queue_name(&self, given: &[u8]) -> Result<Name, AmqpError> {
        if !given.is_empty() {
            return name(given);
        }
        self.last_declared.clone().ok_or_else(|| ReplyCode::NotFound.because("no previously declared queue"))
    }

    fn queue_binding(
        &self,
        exchange: &[u8],
        queue: &[u8],
        key: &[u8],
        arguments: TableRef,
    ) -> Result<NamedBinding, AmqpError> {
        let destination = self.queue_name(queue)?;
        let key = if queue.is_empty() && key.is_empty() { destination.clone() } else { name(key)? };
        let arguments = arguments.to_table();
        Ok(NamedBinding { source: name(exchange)?, destination, to_exchange: false, key, arguments })
    }

    fn consume(&mut self, consume: BasicConsume) -> Asked {
        let BasicConsume { queue, consumer_tag, no_local: _, no_ack, exclusive, nowait, arguments } = consume;
        let tag = if consumer_tag.is_empty() { unguessable("amq.ctag-") } else { name(consumer_tag)? };
        let (queue, answer) = (self.queue_name(queue)?, Answer::Consume { tag: tag.clone(), nowait });
        if *queue != *REPLY_TO {
            let consume = Consume { queue, tag, no_ack, exclusive, arguments: arguments.to_table() };
            return Ok((Request::Consume(consume), answer));
        }
        if !no_ack {
            return precondition_failed("reply consumer cannot acknowledge");
        }
        if self.reply_consumer.is_some() {
            return precondition_failed("reply consumer already set");
        }
        let address = unguessable(REPLY_ADDRESS);
        self.reply_consumer = Some(ReplyConsumer { tag: tag.clone(), address: address.clone() });
        Ok((Request::ConsumeReplies { address, tag }, answer))
    }

    fn cancel(&mut self, BasicCancel { consumer_tag, nowait }: BasicCancel) -> Asked {
        let tag = name(consumer_tag)?;
        self.reply_consumer.take_if(|consumer| consumer.tag == tag);
        Ok((Request::Cancel { tag: tag.clone() }, Answer::Cancel { tag, nowait }))
    }

    fn select_confirms(&mut self, ConfirmSelect { nowait }: ConfirmSelect) -> Asked {
        if self.is_transactional() {
            return precondition_failed("cannot switch from tx to confirm mode");
        }
        self.mode = Mode::Confirming;
        Ok((Request::ConfirmSelect, plain(ConfirmSelectOk {}, nowait)))
    }

    fn select_transactions(&mut self) -> Asked {
        match self.mode {
            Mode::Confirming => return precondition_failed("cannot switch from confirm to tx mode"),
            Mode::Plain => self.mode = Mode::Transactional(Box::default()),
            Mode::Transactional(_) => {}
        }
        Ok((Request::TxSelect, plain(TxSelectOk {}, false)))
    }

    /// Starts the next transaction, and returns the publishes of this one.
    fn end_transaction(&mut self) -> Result<warren_state::Transaction, AmqpError> {
        match &mut self.mode {
            Mode::Transactional(uncommitted) => Ok(std::mem::take(&mut **uncommitted).publishes),
            _ => precondition_failed("channel is not transactional"),
        }
    }
}

fn declare_exchange(declare: ExchangeDeclare) -> Asked {
    let ExchangeDeclare { exchange, kind, passive, durable, auto_delete, internal, nowait, arguments } = declare;
    let request = if passive {
        Request::InspectExchange(name(exchange)?)
    } else {
        let (name, kind, arguments) = (name(exchange)?, name(kind)?, arguments.to_table());
        let declare = DeclareExchange { name, kind, durable, auto_delete, internal, arguments };
        Request::Topology(Topology::DeclareExchange(declare))
    };
    Ok((request, plain(ExchangeDeclareOk {}, nowait)))
}

fn exchange_binding(
    source: &[u8],
    destination: &[u8],
    key: &[u8],
    arguments: TableRef,
) -> Result<NamedBinding, AmqpError> {
    let (source, destination, key) = (name(source)?, name(destination)?, name(key)?);
    Ok(NamedBinding { source, destination, to_exchange: true, key, arguments: arguments.to_table() })
}

fn set_prefetch(BasicQos { prefetch_size, prefetch_count, global }: BasicQos, always_global: bool) -> Asked {
    if prefetch_size != 0 {
        return not_implemented(format!("prefetch_size!=0 ({prefetch_size})"));
    }
    Ok((Request::Qos { prefetch: prefetch_count, whole_channel: global || always_global }, plain(BasicQosOk {}, false)))
}

fn plain(ok: impl Into<Method<'static>>, nowait: bool) -> Answer {
    unless(nowait, Answer::Plain(ok.into()))
}

fn unless(nowait: bool, answer: Answer) -> Answer {
    if nowait { Answer::Nothing } else { answer }
}

fn not_implemented(what: impl Into<String>) -> Asked {
    Err(ReplyCode::NotImplemented.because(what))
}

fn precondition_failed<T>(reason: &str) -> Result<T, AmqpError> {
    Err(ReplyCode::PreconditionFailed.because(reason))
}

fn text(bytes: &[u8]) -> Result<&str, AmqpError> {
    warren_wire::read::text(bytes).map_err(|cause| ReplyCode::FrameError.because(cause.to_string()))
}

pub fn name(bytes: &[u8]) -> Result<Name, AmqpError> {
    text(bytes).map(Name::from)
}

fn unguessable(prefix: &str) -> Name {
    format!("{prefix}{}", URL_SAFE_NO_PAD.encode(rand::random::<[u8; 16]>())).into()
}
