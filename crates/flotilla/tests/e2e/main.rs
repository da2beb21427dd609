//! End-to-end tests: the real `flotilla` binary, against real API servers and etcd.
//!
//! They are one binary, so that they link once and share one fleet. [`harness`] shows how to write one.
//!
//! Tests start in the order of their names. One that takes minutes needs an early name, or the run ends with it alone.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod admission;
mod architecture;
mod backup;
mod certificates;
mod commands;
mod demo;
mod docs;
mod doctor;
mod examples;
mod external_etcd;
mod faults;
mod fleet;
mod guarantees;
mod harness;
mod helm;
mod hosted;
mod image;
mod init;
mod insight;
mod interpreters;
mod isolation;
mod karmadactl;
mod kubeconfigs;
mod latecomers;
mod ledger;
mod local;
mod m3db;
mod membership;
mod migration;
mod monitoring;
mod nodes;
mod operator;
mod programs;
mod propagation;
mod proxy;
mod pull;
mod rollouts;
mod scaling;
mod search;
mod services;
mod third_party;
mod upgrade;
mod webhook;
