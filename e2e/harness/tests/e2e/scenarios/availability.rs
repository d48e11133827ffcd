//! Two replicas, and what the operator may read.
