use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

fn router(kind: &str) -> Router {
    Router::new(kind, TableRef::default()).unwrap().unwrap()
}

fn queue(number: u64) -> Destination {
    Destination::Queue(QueueId(number))
}

fn binding(number: u64, key: &str, arguments: Table) -> Binding {
    Binding { destination: queue(number), key: key.into(), arguments }
}

fn routed(router: &Router, keys: &[&str], headers: &Table) -> BTreeSet<Destination> {
    let keys: Vec<_> = keys.iter().map(|key| key.as_bytes()).collect();
    let mut matches = Vec::new();
    router.route(&keys, &Properties { headers: Some(headers.view()), ..Properties::default() }, &mut matches);
    matches.into_iter().collect()
}

fn matches(kind: &str, bound: Binding, key: &str, headers: &Table) -> bool {
    let mut router = router(kind);
    router.bind(bound);
    !routed(&router, &[key], headers).is_empty()
}

#[test]
fn argument_order_and_integer_width_do_not_make_a_second_binding() {
    let mut router = router("direct");
    router.bind(binding(1, "k", Table::new().with("a", Value::U8(1)).with("b", "x")));
    router.bind(binding(1, "k", Table::new().with("b", "x").with("a", Value::I32(1))));
    assert_eq!(router.len(), 1);
    assert!(!router.unbind(&binding(1, "k", Table::new())));
    assert!(router.unbind(&binding(1, "k", Table::new().with("b", "x").with("a", 1))));
    assert!(router.is_empty());
}

#[test]
fn the_empty_key_has_no_words_but_dots_make_empty_ones() {
    let topic = |pattern, key| matches("topic", binding(1, pattern, Table::new()), key, &Table::new());
    assert!(topic("", "") && topic("#", "") && topic("#.#", "") && !topic("*", "") && !topic("", "."));
    assert!(topic("*.*", ".") && topic("a.*.b", "a..b") && topic("a.*", "a.") && !topic("a", "a."));
    assert!(!topic("a*", "ab") && !topic("a", "*") && !topic("a", "#"));
}

#[test]
fn a_pattern_full_of_hashes_does_not_backtrack() {
    let bound = binding(1, &format!("{}b", "#.a.".repeat(60)), Table::new());
    assert!(!matches("topic", bound.clone(), &format!("{}c", "a.".repeat(127)), &Table::new()));
    assert!(matches("topic", bound, &format!("{}b", "a.".repeat(127)), &Table::new()));
}

#[test]
fn many_keys_with_the_same_matches_do_not_multiply_them() {
    let mut router = router("topic");
    (0..500).for_each(|number| router.bind(binding(number, "#", Table::new())));
    let mut matches = vec![queue(999)];
    router.route(&[b"k".as_slice(); 500], &Properties::default(), &mut matches);
    assert!(matches.len() < 5000 && matches[0] == queue(999));
    assert_eq!(BTreeSet::from_iter(matches).len(), 501);
}

#[test]
fn header_values_are_compared_as_rabbitmq_does() {
    let equal = |bound: Value, sent: Value| {
        matches("headers", binding(1, "", Table::new().with("h", bound)), "", &Table::new().with("h", sent))
    };
    assert!(equal(Value::U8(1), Value::I64(1)) && equal(Value::F32(0.5), Value::F64(0.5)));
    assert!(equal("a".into(), Value::Bytes(b"a")) && equal(Value::Void, 7.into()) && equal(Value::Void, Value::Void));
    assert!(!equal(1.into(), Value::F64(1.0)) && !equal(1.into(), "1".into()) && !equal(1.into(), true.into()));
    assert!(equal(5000.into(), Value::Timestamp(5)) && !equal(Value::Timestamp(5), Value::Timestamp(5)));
}

#[test]
fn senseless_bindings_and_arguments_are_refused_with_the_reason() {
    let refused = |kind, key, arguments| router(kind).check(&binding(1, key, arguments)).unwrap_err().reason;
    assert!(refused("headers", "", Table::new().with("x-match", "some")).starts_with("Invalid x-match field value"));
    assert!(refused("headers", "", Table::new().with("x-match", 1)).contains("type long (value 1)"));
    for (key, reason) in [("", "an integer"), ("0", "greater than 0"), ("99999999999999999999", "not exceed 10000")] {
        assert!(refused("x-consistent-hash", key, Table::new()).contains(reason));
    }
    let declared = |arguments: Table| Router::new("x-consistent-hash", arguments.view()).unwrap().unwrap_err().reason;
    assert_eq!(declared(Table::new().with("hash-property", "type")), "Unsupported property: type");
    assert!(declared(Table::new().with("hash-property", "timestamp").with("hash-header", "h")).contains("exclusive"));
    assert!(Router::new("x-random", TableRef::default()).is_none());
}

fn owners(router: &Router, keys: usize) -> Vec<Option<Destination>> {
    (0..keys).map(|key| routed(router, &[&key.to_string()], &Table::new()).pop_first()).collect()
}

#[test]
fn hashed_shares_follow_the_weights_also_after_removals() {
    let mut router = router("x-consistent-hash");
    for (number, weight) in [(9, "500"), (1, "1"), (8, "7"), (2, "2"), (7, "40"), (3, "3")] {
        router.bind(binding(number, weight, Table::new()));
    }
    [8, 9, 7].into_iter().for_each(|number| router.unbind_all(queue(number)));
    router.bind(binding(4, "4", Table::new()));
    router.bind(binding(4, "100", Table::new()));
    let owners = owners(&router, 10_000);
    for number in 1..=4 {
        let share = owners.iter().filter(|owner| **owner == Some(queue(number))).count() as u64;
        assert!(share.abs_diff(number * 1000) < 150, "queue {number} got {share}");
    }
}

#[test]
fn a_header_or_a_property_can_be_hashed_instead_of_the_key() {
    for (argument, name) in [("hash-header", "h"), ("hash-property", "message_id"), ("hash-property", "timestamp")] {
        let mut router = Router::new("x-consistent-hash", Table::new().with(argument, name).view()).unwrap().unwrap();
        (0..4).for_each(|number| router.bind(binding(number, "1", Table::new())));
        let reached = |vary_value: bool| {
            let mut matches = Vec::new();
            for n in 0..100_u8 {
                let (key, value) = if vary_value { ([0], [n]) } else { ([n], [0]) };
                let headers = Table::new().with("h", Value::U8(value[0]));
                let (headers, message_id, timestamp) = (Some(headers.view()), Some(&value[..]), Some(value[0].into()));
                router.route(&[&key], &Properties { headers, message_id, timestamp, ..<_>::default() }, &mut matches);
            }
            BTreeSet::from_iter(matches).len()
        };
        assert_eq!((reached(true), reached(false)), (4, 1));
    }
}

fn naive_topic(pattern: &[&str], key: &[&str]) -> bool {
    match (pattern, key) {
        (["#", rest @ ..], _) => (0..=key.len()).any(|taken| naive_topic(rest, &key[taken..])),
        ([part, rest @ ..], [word, words @ ..]) => (*part == "*" || part == word) && naive_topic(rest, words),
        _ => pattern.is_empty() && key.is_empty(),
    }
}

fn naive_headers(arguments: &Table, headers: &Table) -> bool {
    let mode = arguments.get("x-match").and_then(Value::text).unwrap_or("all");
    let headers: BTreeMap<_, _> = headers.view().iter().collect();
    let mut results = (arguments.view().iter())
        .filter(|(name, _)| *name != b"x-match" && (mode.ends_with("-x") || !name.starts_with(b"x-")))
        .map(|(name, want)| headers.get(name).is_some_and(|got| want == Value::Void || want.is_equivalent(*got)));
    if mode.starts_with("any") { results.any(|met| met) } else { results.all(|met| met) }
}

fn naive(kind: &str, binding: &Binding, key: &str, headers: &Table) -> bool {
    fn words(key: &str) -> Vec<&str> {
        if key.is_empty() { Vec::new() } else { key.split('.').collect() }
    }
    match kind {
        "direct" => *binding.key == *key,
        "topic" => naive_topic(&words(&binding.key), &words(key)),
        "headers" => naive_headers(&binding.arguments, headers),
        _ => true,
    }
}

fn any_key() -> impl Strategy<Value = String> {
    vec(select(&["a", "b", "", "*", "#"][..]), 0..5).prop_map(|words| words.join("."))
}

fn any_headers() -> impl Strategy<Value = Table> {
    let values = vec![Value::Void, Value::U8(1), Value::I64(1), Value::F64(1.0), "a".into(), "1".into(), true.into()];
    vec((select(&["a", "b", "c", "x-d"][..]), select(values)), 0..4).prop_map(Table::from_iter)
}

fn any_binding() -> impl Strategy<Value = Binding> {
    let mode = proptest::option::of(select(&["all", "any", "all-with-x", "any-with-x"][..]));
    (prop_oneof![0..3_u64, 0..1000_u64], any_key(), any_headers(), mode).prop_map(|(number, key, arguments, mode)| {
        binding(number, &key, mode.into_iter().fold(arguments, |table, mode| table.with("x-match", mode)))
    })
}

fn reloaded(router: &Router) -> Router {
    postcard::from_bytes(&postcard::to_stdvec(router).unwrap()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn the_indexes_agree_with_trying_every_binding(
        kind in select(&["direct", "fanout", "topic", "headers"][..]),
        steps in vec((any_binding(), 0..10, any::<prop::sample::Index>()), 1..300),
        messages in vec((any_key(), any_key(), any_headers()), 30),
    ) {
        let (mut router, mut model) = (router(kind), BTreeSet::new());
        for (binding, action, earlier) in &steps {
            let earlier = &earlier.get(&steps).0;
            match action {
                0 | 1 => prop_assert_eq!(router.unbind(earlier), model.remove(&earlier.normalized())),
                2 => {
                    router.unbind_all(earlier.destination);
                    model.retain(|bound: &Binding| bound.destination != earlier.destination);
                }
                _ => {
                    router.bind(binding.clone());
                    model.insert(binding.normalized());
                }
            }
            prop_assert_eq!(router.binds(earlier.destination), model.iter().any(|b| b.destination == earlier.destination));
        }
        let mut router = reloaded(&router);
        prop_assert!(router.bindings().eq(&model));
        for (key, cc, headers) in &messages {
            let matching = model.iter().filter(|bound| [key, cc].iter().any(|key| naive(kind, bound, key, headers)));
            prop_assert_eq!(routed(&router, &[key, cc], headers), matching.map(|bound| bound.destination).collect());
        }
        model.iter().for_each(|bound| router.unbind_all(bound.destination));
        prop_assert!(postcard::to_stdvec(&router).unwrap().len() < 16, "left behind: {router:?}");
    }

    #[test]
    fn a_hashed_key_moves_only_to_or_from_the_destination_that_changed(steps in vec((0..8_u64, 1..4_u32, 0..3), 1..30)) {
        let mut router = router("x-consistent-hash");
        let mut before = owners(&router, 60);
        for (number, weight, action) in steps {
            let binding = binding(number, &(weight * weight).to_string(), Table::new());
            match action {
                0 => router.unbind_all(queue(number)),
                1 => drop(router.unbind(&binding)),
                _ => router.bind(binding),
            }
            router = reloaded(&router);
            let after = owners(&router, 60);
            for (old, new) in before.iter().zip(&after) {
                prop_assert!(new.map_or(router.is_empty(), |owner| router.binds(owner)));
                prop_assert!(old == new || [old, new].contains(&&Some(queue(number))));
            }
            before = after;
        }
    }
}
