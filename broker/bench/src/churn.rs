//! Publishers that make and discard a connection, or a queue, for every message.

use warren_client::{Connection, Error};
use warren_wire::method::{BasicPublish, ConfirmSelect, QueueDelete};
use warren_wire::{Method, Properties};

use crate::options::Churn;
use crate::run::{self, Run};
use crate::topology;

pub async fn churn(run: &Run, what: Churn, number: usize) -> Result<(), Error> {
    let mut queues = topology::share(&run.topology.queues, number, run.options.publishers).cycle();
    let mut lasting = match what {
        Churn::Queues => Some(open(run, number).await?),
        Churn::Connections => None,
    };
    for cycle in (0..run.options.quota(number)).take_while(|_| !run.is_time_up.get()) {
        let start_ns = run.clock.now_ns();
        if let Some(connection) = &mut lasting {
            let queue = format!("{}-churn-{number}-{cycle}", run.topology.name);
            declare_and_publish(run, connection, &queue).await?;
            connection.call(QueueDelete { queue: queue.as_bytes(), ..Default::default() }).await?;
        } else {
            let mut connection = open(run, number).await?;
            declare_and_publish(run, &mut connection, queues.next().expect("a publisher has a queue")).await?;
            connection.close().await?;
        }
        let mut tally = run.tally.borrow_mut();
        tally.counts.cycles += 1;
        tally.cycle.record(run.clock.now_ns() - start_ns);
    }
    match lasting {
        Some(connection) => connection.close().await,
        None => Ok(()),
    }
}

async fn open(run: &Run, number: usize) -> Result<Connection, Error> {
    let mut connection = run::connect(run.options.publisher_address(number)).await?;
    if !run.options.no_confirms {
        connection.call(ConfirmSelect::default()).await?;
    }
    Ok(connection)
}

async fn declare_and_publish(run: &Run, connection: &mut Connection, queue: &str) -> Result<(), Error> {
    connection.call(run.topology.queue_declare(queue)).await?;
    let properties = Properties { delivery_mode: Some(run.options.delivery_mode()), ..Default::default() };
    let publish = BasicPublish { routing_key: queue.as_bytes(), ..Default::default() };
    let sent_ns = run.clock.now_ns();
    connection.outbox.publish(publish, &properties.to_vec(), run.bodies.borrow_mut().stamped(sent_ns));
    run.tally.borrow_mut().counts.published += 1;
    if !run.options.no_confirms {
        match connection.event().await?.method {
            Method::BasicAck(_) => run.tally.borrow_mut().count_confirm(run.clock.now_ns() - sent_ns),
            Method::BasicNack(_) => run.tally.borrow_mut().counts.nacked += 1,
            other => return Err(Error::Unexpected(other.name())),
        }
    }
    Ok(())
}
