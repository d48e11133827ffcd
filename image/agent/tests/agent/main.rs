//! Runs the real agent in bubblewrap guests. Needs `bwrap`, `git`, `rsync` and OpenSSH.

mod access;
mod agent;
mod boot;
mod checkout;
mod config;
mod credentials;
mod exec;
mod gate;
mod guest;
mod launch;
mod seal;
mod ssh;
mod steps;
mod stream;
mod tasks;
mod terminal;
mod user;
