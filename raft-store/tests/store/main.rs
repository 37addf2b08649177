//! The store from outside: openraft's suite, short stories, and seeded power cuts and damage.

mod common;
mod damage;
mod model;
mod power_cuts;
mod stories;
mod suite;
mod wrecks;
