//! What Flux and Argo CD make of our objects.
