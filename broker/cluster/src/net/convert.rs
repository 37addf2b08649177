//! Between openraft's types and their wire forms. A message that lacks a required part converts to `None`.

use std::collections::BTreeMap;

use openraft::impls::leader_id_adv::LeaderId;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, TransferLeaderRequest, VoteRequest,
};
use openraft::{EntryPayload, Membership as RaftMembership};
use raft_store::{Member, Proposal, TypeConfig};
use warren_proto as wire;
use warren_proto::appended::{Conflict, Outcome};
use warren_proto::entry::Payload;

use crate::types::{Entry, LogId, Membership, Vote};

pub(crate) fn vote_to_wire(vote: &Vote) -> wire::Vote {
    wire::Vote { term: vote.leader_id.term, node: vote.leader_id.node_id, committed: vote.committed }
}

pub(crate) fn vote_from_wire(vote: wire::Vote) -> Vote {
    Vote { leader_id: LeaderId { term: vote.term, node_id: vote.node }, committed: vote.committed }
}

pub(crate) fn log_id_to_wire(id: LogId) -> wire::LogId {
    wire::LogId { term: id.leader_id.term, node: id.leader_id.node_id, index: id.index }
}

pub(crate) fn log_id_from_wire(id: wire::LogId) -> LogId {
    LogId::new(LeaderId { term: id.term, node_id: id.node }, id.index)
}

pub(crate) fn member_to_wire(id: u64, member: &Member) -> wire::Member {
    wire::Member { id, seat: member.seat, address: member.address.clone() }
}

pub(crate) fn membership_to_wire(membership: &Membership) -> wire::Membership {
    let configs = membership.get_joint_config().iter();
    wire::Membership {
        configs: configs.map(|ids| wire::membership::Voters { ids: ids.iter().copied().collect() }).collect(),
        members: membership.nodes().map(|(&id, member)| member_to_wire(id, member)).collect(),
    }
}

pub(crate) fn membership_from_wire(membership: wire::Membership) -> Option<Membership> {
    let configs = membership.configs.into_iter().map(|voters| voters.ids.into_iter().collect()).collect();
    let members = membership.members.into_iter().map(|m| (m.id, Member { seat: m.seat, address: m.address }));
    RaftMembership::new(configs, members.collect::<BTreeMap<_, _>>()).ok()
}

fn entry_to_wire(entry: Entry) -> wire::Entry {
    let payload = match entry.payload {
        EntryPayload::Blank => None,
        EntryPayload::Normal(Proposal { lease, sequence, time_ms, payload }) => {
            Some(Payload::Batch(wire::Batch { lease, sequence, time_ms, commands: payload, is_first_try: false }))
        }
        EntryPayload::Membership(membership) => Some(Payload::Membership(membership_to_wire(&membership))),
    };
    wire::Entry { log_id: Some(log_id_to_wire(entry.log_id)), payload }
}

fn entry_from_wire(entry: wire::Entry) -> Option<Entry> {
    let payload = match entry.payload {
        None => EntryPayload::Blank,
        Some(Payload::Batch(wire::Batch { lease, sequence, time_ms, commands, .. })) => {
            EntryPayload::Normal(Proposal { lease, sequence, time_ms, payload: commands })
        }
        Some(Payload::Membership(membership)) => EntryPayload::Membership(membership_from_wire(membership)?),
        Some(Payload::Echo(_)) => return None,
    };
    Some(Entry { log_id: log_id_from_wire(entry.log_id?), payload })
}

pub(super) fn append_to_wire(request: AppendEntriesRequest<TypeConfig>) -> wire::Append {
    wire::Append {
        vote: Some(vote_to_wire(&request.vote)),
        previous: request.prev_log_id.map(log_id_to_wire),
        entries: request.entries.into_iter().map(entry_to_wire).collect(),
        committed: request.leader_commit.map(log_id_to_wire),
    }
}

pub(super) fn append_from_wire(append: wire::Append) -> Option<AppendEntriesRequest<TypeConfig>> {
    Some(AppendEntriesRequest {
        vote: vote_from_wire(append.vote?),
        prev_log_id: append.previous.map(log_id_from_wire),
        entries: append.entries.into_iter().map(entry_from_wire).collect::<Option<_>>()?,
        leader_commit: append.committed.map(log_id_from_wire),
    })
}

pub(super) fn appended_to_wire(result: AppendResult<TypeConfig>) -> wire::Appended {
    let outcome = match result {
        Ok(matched) => matched.map(|id| Outcome::Matched(log_id_to_wire(id))),
        Err(AppendError::HigherVote(vote)) => Some(Outcome::HigherVote(vote_to_wire(&vote))),
        Err(AppendError::Conflict { log_id, hint }) => Some(Outcome::Conflict(Conflict {
            at: Some(log_id_to_wire(log_id)),
            hints: hint.into_iter().flat_map(|hint| hint.log_ids).map(log_id_to_wire).collect(),
        })),
    };
    wire::Appended { outcome }
}

pub(super) fn appended_from_wire(appended: wire::Appended) -> Option<AppendResult<TypeConfig>> {
    Some(match appended.outcome {
        None => Ok(None),
        Some(Outcome::Matched(id)) => Ok(Some(log_id_from_wire(id))),
        Some(Outcome::HigherVote(vote)) => Err(AppendError::HigherVote(vote_from_wire(vote))),
        Some(Outcome::Conflict(Conflict { at, hints })) => Err(AppendError::Conflict {
            log_id: log_id_from_wire(at?),
            hint: (!hints.is_empty()).then(|| ConflictHint::new(hints.into_iter().map(log_id_from_wire).collect())),
        }),
    })
}

pub(super) fn vote_request_to_wire(request: &VoteRequest<TypeConfig>) -> wire::VoteRequest {
    wire::VoteRequest {
        vote: Some(vote_to_wire(&request.vote)),
        last: request.last_log_id.map(log_id_to_wire),
        transferred_from: request.leadership_transfer_from.as_ref().map(vote_to_wire),
    }
}

pub(super) fn vote_request_from_wire(request: wire::VoteRequest) -> Option<VoteRequest<TypeConfig>> {
    Some(VoteRequest {
        vote: vote_from_wire(request.vote?),
        last_log_id: request.last.map(log_id_from_wire),
        leadership_transfer_from: request.transferred_from.map(vote_from_wire),
    })
}

pub(super) fn transfer_to_wire(request: &TransferLeaderRequest<TypeConfig>) -> wire::TransferLeader {
    wire::TransferLeader {
        from: Some(vote_to_wire(request.from_leader())),
        to: *request.to_node_id(),
        last: request.last_log_id().copied().map(log_id_to_wire),
    }
}

pub(super) fn transfer_from_wire(request: wire::TransferLeader) -> Option<TransferLeaderRequest<TypeConfig>> {
    Some(TransferLeaderRequest::new(vote_from_wire(request.from?), request.to, request.last.map(log_id_from_wire)))
}
