//! From a Workspace to a golden.
