//! Things that are found by name or by id. Ids are never reused, so an old one cannot reach a namesake.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::Name;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Directory<Id: Clone + Ord, T> {
    ids: OrdMap<Name, Id>,
    items: OrdMap<Id, Arc<T>>,
}

impl<Id: Copy + Ord, T: Clone> Directory<Id, T> {
    pub fn new() -> Self {
        Self { ids: OrdMap::new(), items: OrdMap::new() }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline]
    pub fn id_of(&self, name: &str) -> Option<Id> {
        self.ids.get(name).copied()
    }

    pub fn named(&self, name: &str) -> Option<&T> {
        self.get(self.id_of(name)?)
    }

    #[inline]
    pub fn get(&self, id: Id) -> Option<&T> {
        self.items.get(&id).map(Arc::as_ref)
    }

    #[inline]
    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        self.items.get_mut(&id).map(Arc::make_mut)
    }

    pub fn insert(&mut self, id: Id, name: Name, item: T) {
        self.ids.insert(name, id);
        self.items.insert(id, Arc::new(item));
    }

    pub fn remove(&mut self, id: Id, name_of: impl Fn(&T) -> &Name) -> Option<Arc<T>> {
        let item = self.items.remove(&id)?;
        self.ids.remove(name_of(&item));
        Some(item)
    }

    /// Oldest first, which is quicker than by name.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items.values().map(Arc::as_ref)
    }

    pub fn by_name(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.ids.values().filter_map(|id| self.get(*id))
    }
}
