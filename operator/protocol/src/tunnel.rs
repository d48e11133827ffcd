//! TCP connections to the guest's loopback.

/// WebSocket, `tunnel` scope: binary messages carry the bytes, and the text message
/// `{"type":"eof"}` ends one direction. The answer is 422 if nothing listens on the port.
pub const TUNNEL: &str = "/.sandyard/v1/tunnels/{port}";
