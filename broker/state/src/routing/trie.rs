//! Paths of labels that lead to destinations. The nodes lie in one flat map, so nothing recurses, however long a path.

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Destination, Targets};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeId(u64);

pub trait Label: Copy + Ord {
    /// A bit of its own for a label that every walk asks every node for, and 0 for the rest. A node keeps the bits of
    /// its children, which spares most of those searches.
    fn flag(self) -> u8 {
        0
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub children: usize,
    flags: u8,
    pub targets: Targets,
}

impl Node {
    pub fn has_unflagged_children(&self) -> bool {
        self.children > self.flags.count_ones() as usize
    }
}

/// A node's parent, and the label that leads on from there.
type Edge<L> = (NodeId, L);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trie<L: Label> {
    root: Node,
    nodes: OrdMap<Edge<L>, Node>,
    nodes_made: u64,
}

impl<L: Label> Default for Trie<L> {
    fn default() -> Self {
        Self { root: Node::default(), nodes: OrdMap::new(), nodes_made: 0 }
    }
}

impl<L: Label> Trie<L> {
    pub fn root(&self) -> &Node {
        &self.root
    }

    pub fn child(&self, parent: &Node, label: L) -> Option<&Node> {
        let may_exist = match label.flag() {
            0 => parent.has_unflagged_children(),
            flag => parent.flags & flag != 0,
        };
        if may_exist { self.nodes.get(&(parent.id, label)) } else { None }
    }

    pub fn insert(&mut self, path: &[L], destination: Destination) {
        let mut at = None;
        for &label in path {
            let edge = (self.node_mut(at).id, label);
            if !self.nodes.contains_key(&edge) {
                let parent = self.node_mut(at);
                parent.children += 1;
                parent.flags |= label.flag();
                self.nodes_made += 1;
                self.nodes.insert(edge, Node { id: NodeId(self.nodes_made), ..Node::default() });
            }
            at = Some(edge);
        }
        self.node_mut(at).targets.add(destination);
    }

    /// Undoes an [`Self::insert`], and prunes the nodes that then lead nowhere.
    pub fn remove(&mut self, path: &[L], destination: Destination) {
        let (mut edges, mut node) = (Vec::with_capacity(path.len()), &self.root);
        for &label in path {
            edges.push((node.id, label));
            let Some(child) = self.child(node, label) else { return };
            node = child;
        }
        self.node_mut(edges.last().copied()).targets.remove(destination);
        while let Some(edge) = edges.pop()
            && self.nodes.get(&edge).is_some_and(|node| node.children == 0 && node.targets.is_empty())
        {
            self.nodes.remove(&edge);
            let parent = self.node_mut(edges.last().copied());
            parent.children -= 1;
            parent.flags &= !edge.1.flag();
        }
    }

    /// The node at the end of an edge, or the root.
    fn node_mut(&mut self, edge: Option<Edge<L>>) -> &mut Node {
        edge.and_then(|edge| self.nodes.get_mut(&edge)).unwrap_or(&mut self.root)
    }
}
