//! Paths of labels that lead to destinations. The nodes lie in one flat map, so nothing recurses, however long a path.

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Destination, Targets};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeId(u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub children: usize,
    pub targets: Targets,
}

/// A node's parent, and the label that leads on from there.
type Edge<Label> = (NodeId, Label);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trie<Label: Copy + Ord> {
    root: Node,
    nodes: OrdMap<Edge<Label>, Node>,
    nodes_made: u64,
}

impl<Label: Copy + Ord> Default for Trie<Label> {
    fn default() -> Self {
        Self { root: Node::default(), nodes: OrdMap::new(), nodes_made: 0 }
    }
}

impl<Label: Copy + Ord> Trie<Label> {
    pub fn root(&self) -> &Node {
        &self.root
    }

    pub fn child(&self, parent: &Node, label: Label) -> Option<&Node> {
        if parent.children == 0 { None } else { self.nodes.get(&(parent.id, label)) }
    }

    pub fn insert(&mut self, path: &[Label], destination: Destination) {
        let mut at = None;
        for &label in path {
            let edge = (self.node_mut(at).id, label);
            if !self.nodes.contains_key(&edge) {
                self.node_mut(at).children += 1;
                self.nodes_made += 1;
                self.nodes.insert(edge, Node { id: NodeId(self.nodes_made), ..Node::default() });
            }
            at = Some(edge);
        }
        self.node_mut(at).targets.add(destination);
    }

    /// Undoes an [`Self::insert`], and prunes the nodes that then lead nowhere.
    pub fn remove(&mut self, path: &[Label], destination: Destination) {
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
            self.node_mut(edges.last().copied()).children -= 1;
        }
    }

    /// The node at the end of an edge, or the root.
    fn node_mut(&mut self, edge: Option<Edge<Label>>) -> &mut Node {
        edge.and_then(|edge| self.nodes.get_mut(&edge)).unwrap_or(&mut self.root)
    }
}
