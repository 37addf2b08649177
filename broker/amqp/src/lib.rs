//! AMQP connections and channels.
