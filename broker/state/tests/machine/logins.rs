//! A node admits a login by its own copy of the state, and an operator's change reaches the log first.

use warren_state::*;
use warren_wire::Table;

use crate::rig::*;

fn new_password() -> Change {
    Change::PutUser { name: "guest".into(), password: Some(Password::new(b"new", [0; 4])), tags: None }
}

fn permit(permission: Option<Permission>) -> Change {
    Change::Permission { vhost: "/".into(), user: "guest".into(), permission }
}

fn limit(max: u64) -> Change {
    Change::Limit { vhost: "/".into(), limit: Limit::MaxConnections, value: Some(max) }
}

/// Connects and publishes behind the changes. Gives the code of each close, and how many messages were stored.
fn connect_behind(changes: Vec<Change>) -> (Vec<u16>, u64) {
    let mut rig = Rig::new();
    rig.declare("q", Table::new());
    assert!(rig.state.would_admit(&login()).is_some());
    rig.administer(Admin(changes));
    rig.events.clear();

    let late = ConnectionId { serial: 2, ..rig.channel.connection };
    let was_sure = rig.state.would_admit(&login()).is_some();
    rig.submit(|commands, _| {
        commands.connection(late, &ConnectionRequest::Open(login().into()));
        commands.request(late.channel(1), &Request::Open);
        let message = Message { routing_key: b"q", properties: &[0, 0], ..Message::default() };
        commands.publish(late.channel(1), PublishOptions::default(), &message);
    });
    let is_open = rig.state.vhosts().any(|vhost| vhost.connection(late).is_some());
    assert_eq!(is_open, rig.events[0] == Event::Reply(Reply::Done));
    assert!(is_open || !was_sure);
    let code = |event: &Event| if let Event::Closed(error) = event { Some(error.code.number()) } else { None };
    (rig.events.iter().filter_map(code).collect(), rig.state.message_count())
}

#[test]
fn a_login_that_no_longer_holds_is_refused_and_its_commands_are_dropped() {
    let delete = || Change::DeleteUser("guest".into());
    let namesake = Change::PutUser { name: "guest".into(), password: None, tags: None };
    for (changes, code) in [
        (vec![delete()], 403),
        (vec![delete(), namesake, permit(Some(Permission::everything()))], 403),
        (vec![new_password()], 403),
        (vec![permit(None)], 530),
        (vec![Change::Vhost { name: "/".into(), info: None }], 530),
        (vec![limit(1)], 530),
    ] {
        assert_eq!(connect_behind(changes.clone()), (vec![code], 0), "{changes:?}");
    }
}

#[test]
fn a_login_that_still_holds_is_admitted_with_the_rights_of_now() {
    let new_tags = Change::PutUser { name: "guest".into(), password: None, tags: Some(Vec::new()) };
    assert_eq!(connect_behind(vec![new_tags, limit(2)]), (vec![], 1));
    let read_only = Permission { write: Pattern::new("").unwrap(), ..Permission::everything() };
    assert_eq!(connect_behind(vec![permit(Some(read_only))]), (vec![403], 0));
}

#[test]
fn only_the_log_can_admit_to_a_virtual_host_with_a_connection_limit() {
    let mut rig = Rig::new();
    rig.administer(limit(100));
    assert_eq!(rig.state.would_admit(&login()), None);
}

#[test]
fn an_open_connection_outlasts_its_password_but_not_its_rights() {
    let mut rig = Rig::new();
    rig.declare("q", Table::new());
    rig.administer(new_password());
    assert!(rig.publish("q", "m"));
    rig.administer(permit(None));
    assert!(!rig.publish("q", "m"));
    assert!(matches!(&rig.events[..], [Event::Closed(error)] if error.code.number() == 403));
}
