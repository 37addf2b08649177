use warren_state::{Change, Effect, Event};
use warren_wire::frame::PROTOCOL_HEADER;

use super::*;
use crate::protocol::{Beat, Credentials, Denial, Handshake, Heartbeat, Peer, Step};

pub fn peer(certified_user: Option<&str>) -> Peer {
    let address = "192.0.2.1:5672".parse().unwrap();
    Peer { address, local_address: address, tls: false, certified_user: certified_user.map(Into::into) }
}

pub fn whole_handshake() -> Vec<u8> {
    let mut input = PROTOCOL_HEADER.to_vec();
    let response = LongString(b"\0ann\0secret");
    input.put_method(0, ConnectionStartOk { mechanism: b"PLAIN", response, ..Default::default() });
    input.put_method(0, ConnectionTuneOk { channel_max: 1, frame_max: 4096, heartbeat: 0 });
    input.put_method(0, ConnectionOpen { virtual_host: b"/" });
    input
}

#[test]
fn a_pipelined_handshake_stops_for_the_login_and_leaves_what_follows_it() {
    let (mut handshake, mut input) = (Handshake::new(peer(None), "c".into(), 60), whole_handshake());
    input.extend(b"next");
    assert!(matches!(handshake.receive(&mut input), Ok(Step::Authenticate(_))));
    handshake.admit(7);
    let Ok(Step::Open(login)) = handshake.receive(&mut input) else { panic!("it does not open") };
    assert_eq!((&*login.user, login.user_revision, &input[..]), ("ann", 7, &b"next"[..]));
    assert_eq!(story(&handshake.output), ["connection.start", "connection.tune"]);
}

#[test]
fn the_login_cannot_be_skipped() {
    let (mut handshake, mut input) = (Handshake::new(peer(None), "c".into(), 60), PROTOCOL_HEADER.to_vec());
    input.put_method(0, ConnectionOpen { virtual_host: b"/" });
    assert!(handshake.receive(&mut input).is_err());
    assert_eq!(story(&handshake.output), ["connection.start", "connection.close 504"]);
}

#[test]
fn a_login_needs_the_users_password_or_its_certificate() {
    let state = Rig::opening().state;
    let check = |mechanism, response: &[u8], certified_user| {
        let credentials = Credentials::parse(mechanism, response, &peer(certified_user));
        credentials.map(|credentials| credentials.check(&state, false).map(drop)).map_err(|error| error.code.number())
    };
    assert_eq!(check("PLAIN", b"\0ann\0secret", None), Ok(Ok(())));
    assert_eq!(check("PLAIN", b"ann\0ann\0secret", None), Ok(Ok(())));
    assert_eq!(check("EXTERNAL", b"", Some("ann")), Ok(Ok(())));
    for wrong in [&b"\0ann\0"[..], b"\0ann\0secret\0", b"\0bob\0secret", b"\0bob\0"] {
        assert_eq!(check("PLAIN", wrong, Some("ann")), Ok(Err(Denial::Invalid)));
    }
    assert_eq!(check("EXTERNAL", b"ann", Some("bob")), Ok(Err(Denial::Invalid)));
    assert_eq!(check("PLAIN", b"\0guest\0guest", None), Ok(Err(Denial::RemoteGuest)));
    assert_eq!(check("EXTERNAL", b"ann", None), Err(503));
    assert_eq!(check("PLAIN", b"root\0ann\0secret", None), Err(502));
    assert_eq!(check("AMQPLAIN", b"\x05LOGIN", None), Err(502));
}

#[test]
fn a_client_that_was_admitted_ahead_of_the_log_and_is_refused_by_it_gets_320_and_no_confirm() {
    let mut rig = Rig::opening();
    rig.connection.admit(rig.state.user("ann").unwrap().clone());
    rig.send(1, ChannelOpen {});
    rig.send(1, ConfirmSelect::default());
    assert_eq!(rig.settle(), ["connection.open-ok", "channel.open-ok", "confirm.select-ok"]);

    let mut commands = Commands::new();
    commands.admin(ConnectionId { lease: LEASE, serial: 2 }, &Change::DeleteUser("ann".into()).into());
    assert!(matches!(rig.apply(commands.take()).list[..], [(_, Effect { event: Event::Answer(Ok(true)), .. })]));
    rig.send(1, QueueDeclare { queue: QUEUE, nowait: true, ..Default::default() });
    rig.publish(1, b"m");
    assert_eq!(rig.settle(), ["connection.close 320"]);
    assert_eq!(rig.state.vhost("/").unwrap().queue_count(), 0);
}

#[test]
fn a_client_is_silent_after_two_intervals_in_which_it_could_have_been_heard() {
    let ticks_until_silent = |is_listening, is_writing| {
        let mut heartbeat = Heartbeat::default();
        (1..100).find(|_| heartbeat.tick(is_listening, is_writing) == Beat::ClientIsSilent)
    };
    assert_eq!(ticks_until_silent(true, false), Some(5));
    assert_eq!(ticks_until_silent(false, true), Some(5));
    assert_eq!(ticks_until_silent(false, false), None);
}
