//! A lean AMQP 0-9-1 client for the load generator and for migration.
