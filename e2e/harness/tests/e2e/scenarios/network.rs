//! Brokered credentials and egress lists.
