//! Runs the real agent in bubblewrap guests. Needs `bwrap`, `git`, `ssh`, `ssh-keygen` and `sshd`.

mod agent;
mod boot;
mod checkout;
mod config;
mod credentials;
mod gate;
mod guest;
mod launch;
mod seal;
mod steps;
