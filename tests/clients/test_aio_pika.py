"""aio-pika's robust connection, behind one address that stands for the whole cluster."""

import asyncio
from contextlib import suppress

import aio_pika

from support import PATIENCE


async def pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


async def balancer(nodes):
    """Passes each connection to the first of the nodes that is running."""

    async def forward(client_reader, client_writer):
        node = next(node for node in nodes if node.running)
        node_reader, node_writer = await asyncio.open_connection("127.0.0.1", node.amqp.number)
        await asyncio.gather(pipe(client_reader, node_writer), pipe(node_reader, client_writer))

    return await asyncio.start_server(forward, "127.0.0.1", 0)


async def across_the_death_of_the_first(nodes):
    server, inbox, reconnected = await balancer(nodes), asyncio.Queue(), asyncio.Event()
    port = server.sockets[0].getsockname()[1]
    async with await aio_pika.connect_robust(f"amqp://127.0.0.1:{port}/?reconnect_interval=0.2") as connection:
        connection.reconnect_callbacks.add(lambda _: reconnected.set())
        channel = await connection.channel()
        await channel.set_qos(prefetch_count=10)
        exchange = await channel.declare_exchange("events", "topic", durable=True)
        # The dead node's connection owns the exclusive queue until that node's lease ends.
        for name, options in [("work", {"durable": True}), ("private", {"exclusive": True})]:
            queue = await channel.declare_queue(name, **options)
            await queue.bind(exchange, f"{name}.*")
            await queue.consume(inbox.put)

        await exchange.publish(aio_pika.Message(b"held"), "work.new")
        assert (await inbox.get()).body == b"held"
        nodes[0].kill()
        await reconnected.wait()

        again = await inbox.get()
        assert (again.body, again.redelivered) == (b"held", True)
        await again.ack()
        for key in ("work.new", "private.new"):
            await exchange.publish(aio_pika.Message(key.encode()), key)
            assert (await inbox.get()).body == key.encode()
    server.close()


def test_robust_connection_restores_its_queues_and_consumers_on_another_node(cluster):
    asyncio.run(asyncio.wait_for(across_the_death_of_the_first(cluster.roles()), 3 * PATIENCE))
