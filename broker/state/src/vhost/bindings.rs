//! Binding and unbinding, and what goes when a binding's end goes.

use std::collections::BTreeSet;

use warren_wire::{AmqpError, ReplyCode};

use super::exchanges::not_default;
use super::{Caller, Exchange, Right, Vhost, without_line_breaks};
use crate::routing::{Binding, Destination};
use crate::{ExchangeId, NamedBinding};

impl Vhost {
    /// The bindings that lead to a queue or an exchange, each with its source.
    pub fn bindings_to(&self, destination: Destination) -> impl Iterator<Item = (&Exchange, &Binding)> {
        let sources = match destination {
            Destination::Queue(id) => self.queues.get(id).map(|queue| &queue.sources),
            Destination::Exchange(id) => self.exchanges.get(id).map(|exchange| &exchange.sources),
        };
        let sources = sources.into_iter().flatten().filter_map(|id| self.exchanges.get(*id));
        sources.flat_map(move |source| source.router.bindings_to(destination).map(move |binding| (source, binding)))
    }

    pub(super) fn sources_mut(&mut self, destination: Destination) -> Option<&mut BTreeSet<ExchangeId>> {
        match destination {
            Destination::Queue(id) => self.queues.get_mut(id).map(|queue| &mut queue.sources),
            Destination::Exchange(id) => self.exchanges.get_mut(id).map(|exchange| &mut exchange.sources),
        }
    }

    /// Checks the caller's rights, and then finds both ends.
    fn resolve(&self, caller: &Caller, named: NamedBinding) -> Result<(&Exchange, Binding), AmqpError> {
        let (kind, name) = match named.to_exchange {
            true => ("exchange", not_default(named.destination)?),
            false => ("queue", without_line_breaks(named.destination)),
        };
        self.permit(caller, Right::Write, kind, &name)?;
        let source = not_default(named.source)?;
        self.permit(caller, Right::Read, "exchange", &source)?;
        if named.key.len() > u8::MAX.into() {
            return Err(ReplyCode::PreconditionFailed.because("a binding key may be 255 bytes long"));
        }
        let source = self.reach_exchange(&source)?;
        self.permit_topic(caller, Right::Read, source, named.key.as_bytes())?;
        let destination = match named.to_exchange {
            true => Destination::Exchange(self.reach_exchange(&name)?.id),
            false => Destination::Queue(self.reach_queue(caller, &name)?.id),
        };
        Ok((source, Binding { destination, key: named.key, arguments: named.arguments }))
    }

    /// Whether the binding is new.
    pub(super) fn bind(&mut self, caller: &Caller, named: NamedBinding) -> Result<bool, AmqpError> {
        let (source, binding) = self.resolve(caller, named)?;
        source.router.check(&binding)?;
        let (id, before) = (source.id, source.router.len());
        self.sources_mut(binding.destination).map(|sources| sources.insert(id));
        Ok(self.exchanges.get_mut(id).is_some_and(|source| {
            source.router.bind(binding);
            source.router.len() > before
        }))
    }

    /// Whether the binding was there.
    pub(super) fn unbind(&mut self, caller: &Caller, named: NamedBinding) -> Result<bool, AmqpError> {
        let (id, binding) = match self.resolve(caller, named) {
            Ok((source, binding)) => (source.id, binding),
            Err(error) if error.code == ReplyCode::NotFound => return Ok(false),
            Err(error) => return Err(error),
        };
        let Some(source) = self.exchanges.get_mut(id) else { return Ok(false) };
        let removed = source.router.unbind(&binding);
        if removed && !source.router.binds(binding.destination) {
            self.sources_mut(binding.destination).map(|sources| sources.remove(&id));
            self.sever(binding.destination, BTreeSet::from([id]));
        }
        Ok(removed)
    }

    /// Removes the sources' bindings to a destination, and the auto-delete exchanges that are left with none.
    pub(super) fn sever(&mut self, destination: Destination, sources: BTreeSet<ExchangeId>) {
        let mut pending = vec![(destination, sources)];
        while let Some((destination, sources)) = pending.pop() {
            for id in sources {
                let Some(source) = self.exchanges.get_mut(id) else { continue };
                source.router.unbind_all(destination);
                if source.auto_delete && source.router.is_empty() {
                    pending.push((Destination::Exchange(id), self.remove_exchange(id)));
                }
            }
        }
    }
}
