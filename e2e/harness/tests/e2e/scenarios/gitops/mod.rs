//! What Flux and Argo CD make of our objects.

mod drift;
mod health;
mod judges;
mod layouts;
mod manifests;
