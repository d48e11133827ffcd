//! Runs the real agent in bubblewrap guests. Needs `bwrap`, `git`, `rsync` and OpenSSH.

mod access;
mod agent;
mod archives;
mod boot;
mod checkout;
mod config;
mod credentials;
mod exec;
mod files;
mod gate;
mod guest;
mod launch;
mod previews;
mod scrub;
mod seal;
mod services;
mod ssh;
mod steps;
mod stream;
mod tasks;
mod terminal;
mod transfers;
mod tunnels;
mod user;
