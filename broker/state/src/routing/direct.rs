//! Direct exchanges: the routing key equals the binding key.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Binding, Destination, Targets};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Direct(OrdMap<Arc<[u8]>, Targets>);

impl Direct {
    pub fn bind(&mut self, binding: &Binding) {
        self.0.entry(binding.key.clone().into()).or_default().add(binding.destination);
    }

    pub fn unbind(&mut self, binding: &Binding) {
        let key = binding.key.as_bytes();
        let Some(targets) = self.0.get_mut(key) else { return };
        targets.remove(binding.destination);
        if targets.is_empty() {
            self.0.remove(key);
        }
    }

    pub fn route(&self, key: &[u8], matches: &mut Vec<Destination>) {
        if let Some(targets) = self.0.get(key) {
            targets.append_to(matches);
        }
    }
}
