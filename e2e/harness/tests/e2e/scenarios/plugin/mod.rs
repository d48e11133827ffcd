//! The kubectl plugin's binary, as a person and a coding agent use it.

pub mod laptop;
mod mcp;
mod objects;
mod ports;
mod work;
