//! Measures routing at 10 and at 100,000 bindings: `cargo run --release -p warren-state --example routing_speed`.
//!
//! Each message matches one binding, and the messages are spread over all of them.

use std::hint::black_box;
use std::time::Instant;

use warren_state::QueueId;
use warren_state::routing::{Binding, Destination, Router};
use warren_wire::{Properties, Table, TableRef};

const ROUTES: u64 = 1_000_000;
const DISTINCT_MESSAGES: u64 = 10_000;

/// The key and the arguments of the n-th binding.
fn binding(kind: &str, n: u64) -> (String, Table) {
    match (kind, n % 3) {
        ("topic", 0) => (format!("orders.{n}.*"), Table::new()),
        ("topic", 1) => (format!("#.{n}.#"), Table::new()),
        ("x-consistent-hash", _) => ("1".into(), Table::new()),
        _ => message(kind, n),
    }
}

/// The key and the headers of a message for the n-th binding.
fn message(kind: &str, n: u64) -> (String, Table) {
    match kind {
        "headers" => {
            let (shop, item) = ((n / 300).cast_signed(), format!("item-{}", n % 300));
            (String::new(), Table::new().with("kind", "order").with("shop", shop).with("item", &*item))
        }
        _ => (format!("orders.{n}.created"), Table::new()),
    }
}

fn nanoseconds_per_route(kind: &str, bindings: u64) -> u128 {
    let mut router = Router::new(kind, TableRef::default()).expect("a known kind").expect("no arguments");
    for n in 0..bindings {
        let (key, arguments) = binding(kind, n);
        router.bind(Binding { destination: Destination::Queue(QueueId(n)), key: key.into(), arguments });
    }
    let messages: Vec<_> = (0..DISTINCT_MESSAGES).map(|n| message(kind, n * 7919 % bindings)).collect();
    let (started, mut matches) = (Instant::now(), Vec::new());
    for (key, headers) in messages.iter().cycle().take(ROUTES as usize) {
        matches.clear();
        let properties = Properties { headers: Some(headers.view()), ..Properties::default() };
        router.route(black_box(&[key.as_bytes()]), &properties, &mut matches);
        assert_eq!(matches.len(), 1);
    }
    started.elapsed().as_nanos() / u128::from(ROUTES)
}

fn main() {
    println!("{:<20}{:>14}{:>20}", "ns a message", "10 bindings", "100,000 bindings");
    for kind in ["direct", "topic", "headers", "x-consistent-hash"] {
        println!("{kind:<20}{:>14}{:>20}", nanoseconds_per_route(kind, 10), nanoseconds_per_route(kind, 100_000));
    }
}
