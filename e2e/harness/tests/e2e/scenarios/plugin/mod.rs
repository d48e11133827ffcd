//! The kubectl plugin's binary, as a person and a coding agent use it.

mod goldens;
pub mod laptop;
mod mcp;
mod objects;
pub mod ports;
mod work;
