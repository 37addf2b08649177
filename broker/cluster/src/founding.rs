//! How a node with an empty data directory comes to belong to a cluster.
//!
//! It joins any cluster that it hears of. Only the lowest of `--peers` founds one, and only once every peer has
//! answered that it is empty and no member of an existing cluster has called for a while.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::ensure;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use raft_store::{Member, Store};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use warren_proto as wire;

use crate::identity::Identity;
use crate::net::peer::Dialer;
use crate::node::{Phase, Shared};
use crate::{Config, PeerError};

/// Gives the directory's identity, once that includes a cluster. A node that has `contacts` never founds one.
pub(crate) async fn identify(shared: &Shared, store: &Store, contacts: BTreeSet<String>) -> anyhow::Result<Identity> {
    let config = &shared.config;
    let identity = match Identity::load(store)? {
        Some(identity) => identity,
        None => {
            let (seat, id) = (config.seat, config.fresh_id());
            Identity { seat, id, contacts, ..Identity::default() }.saved(config, store).await?
        }
    };
    ensure!(
        identity.seat == config.seat,
        "the data directory {} belongs to node {}, and this is node {} (--node-id)",
        config.data_dir.display(),
        identity.seat,
        config.seat
    );
    if identity.cluster != 0 {
        return Ok(identity);
    }
    let search = Arc::new(Search {
        identity: wire::Identity { id: identity.id, seat: identity.seat, cluster: 0 },
        found: watch::Sender::new(None),
    });
    shared.phase.send_replace(Phase::Searching(search.clone()));
    let identity = tokio::select! {
        biased;
        (cluster, contact) = search.found() => {
            let contacts = identity.contacts.iter().cloned().chain([contact]).collect();
            Identity { cluster, contacts, ..identity.clone() }
        }
        founders = search.canvass(config, &identity) => {
            tracing::info!("founding a new cluster of {}", founders.len());
            Identity { cluster: config.fresh_id(), founders, ..identity.clone() }
        }
    };
    identity.saved(config, store).await
}

pub(crate) struct Search {
    pub identity: wire::Identity,
    /// The first cluster heard of, and the address of one of its nodes.
    found: watch::Sender<Option<(u64, String)>>,
}

impl Search {
    pub fn found_cluster(&self, cluster: u64, address: &str) {
        if cluster != 0 && self.found.borrow().is_none() {
            self.found.send_replace(Some((cluster, address.into())));
        }
    }

    async fn found(&self) -> (u64, String) {
        let mut found = self.found.subscribe();
        found.wait_for(Option::is_some).await.ok().and_then(|found| found.clone()).expect("the sender is alive")
    }

    /// Asks around until this node may found a cluster, which may be never. Returns the first voters.
    async fn canvass(&self, config: &Arc<Config>, own: &Identity) -> BTreeMap<u64, Member> {
        let is_lowest = config.peers.keys().next().is_none_or(|&lowest| lowest == config.seat);
        let may_found = is_lowest && config.join.is_empty() && own.contacts.is_empty();
        let addresses: BTreeSet<_> = config.seeds().chain(&own.contacts).collect();
        let (began, mut said) = (Instant::now(), String::new());
        loop {
            let has_listened = config.address.is_empty() || began.elapsed() > config.timing.founding();
            let answers = self.probe(config, &addresses).await;
            match founders(config, own.id, &answers) {
                Ok(founders) if may_found && has_listened && self.found.borrow().is_none() => return founders,
                Ok(_) if may_found => {}
                outcome => {
                    let awaited = outcome.err().unwrap_or_else(|| describe_wait(config, &answers));
                    if began.elapsed() > config.timing.silence() && awaited != said {
                        tracing::warn!("this node belongs to no cluster yet, and waits for {awaited}");
                        said = awaited;
                    }
                }
            }
            sleep(config.timing.heartbeat()).await;
        }
    }

    async fn probe(&self, config: &Arc<Config>, addresses: &BTreeSet<&String>) -> Answers {
        let (dialer, probes) = (Dialer { config: config.clone(), cluster: 0 }, FuturesUnordered::new());
        for &address in addresses {
            let (peer, address) = (dialer.anyone_at(address), address.clone());
            probes.push(async move {
                let answer = peer.probe().await.inspect(|other| self.found_cluster(other.cluster, &address));
                (address, answer)
            });
        }
        probes.collect().await
    }
}

type Answers = BTreeMap<String, Result<wire::Identity, PeerError>>;

/// The voters of a new cluster, or whom it has to wait for.
fn founders(config: &Config, own_id: u64, answers: &Answers) -> Result<BTreeMap<u64, Member>, String> {
    let mut founders = BTreeMap::from([(own_id, Member { seat: config.seat, address: config.address.clone() })]);
    for (&seat, address) in config.peers.iter().filter(|(seat, _)| **seat != config.seat) {
        let hindrance = match &answers[address] {
            Ok(other) if other.seat != seat => format!("node {} answers there", other.seat),
            Ok(other) if other.cluster != 0 => "it has a cluster".into(),
            Ok(other) => {
                founders.insert(other.id, Member { seat, address: address.clone() });
                continue;
            }
            Err(error) => error.to_string(),
        };
        return Err(format!("node {seat} at {address}: {hindrance}"));
    }
    Ok(founders)
}

fn describe_wait(config: &Config, answers: &Answers) -> String {
    match (
        answers.iter().find_map(|(address, answer)| Some((address, answer.as_ref().err()?))),
        config.peers.keys().next(),
    ) {
        (Some((address, error)), _) => format!("{address}: {error}"),
        (None, Some(lowest)) if *lowest != config.seat => format!("node {lowest} to found one"),
        (None, _) => "a node that has one".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn founders_given(second: Result<wire::Identity, PeerError>) -> Result<Vec<u64>, String> {
        let peers = [(1, "a:1".into()), (2, "b:1".into()), (3, "c:1".into())].into();
        let answers = [("b:1".into(), second), ("c:1".into(), Ok(wire::Identity { id: 30, seat: 3, cluster: 0 }))];
        let founders = founders(&Config { peers, ..Config::single("unused") }, 10, &answers.into())?;
        Ok(founders.into_keys().collect())
    }

    #[test]
    fn a_cluster_is_founded_only_when_every_peer_answers_that_it_is_empty() {
        let empty = wire::Identity { id: 20, seat: 2, cluster: 0 };
        assert_eq!(founders_given(Ok(empty)), Ok(vec![10, 20, 30]));
        assert_eq!(founders_given(Err(PeerError::Refused)), Err("node 2 at b:1: connection refused".into()));
        assert!(founders_given(Ok(wire::Identity { cluster: 7, ..empty })).is_err());
        assert!(founders_given(Ok(wire::Identity { seat: 3, ..empty })).is_err());
    }
}
