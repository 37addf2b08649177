//! AMQP 0-9-1 frames, methods and field tables, with no I/O.
