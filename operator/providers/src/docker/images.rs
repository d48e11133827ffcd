//! Getting the image for a new container, and refusing one that is not fit for it.

use std::sync::Arc;

use bollard::models::ImageInspect;
use bollard::query_parameters::CreateImageOptions;
use futures::TryStreamExt;

use super::container::Base;
use super::engine::{Engine, Intent};
use super::snapshots::is_snapshot;
use super::{Docker, PullPolicy};
use crate::text::quote;
use crate::{Error, ErrorKind, Result, Role};

/// Small, and has git.
pub const DEFAULT_IMAGE: &str = "buildpack-deps:stable-scm";

impl Docker {
    /// Succeeds once the image is on the engine, if a VM in this role may start from it.
    pub(super) async fn prepare_image(&self, reference: &str, role: Role) -> Result<Base> {
        let image = self.local_image(reference).await?;
        let pinned = pin(reference, &image);
        let config = image.config.unwrap_or_default();
        // Judged by its labels, so that no spelling of its tag or id gets past.
        if is_snapshot(&config.labels.unwrap_or_default()) {
            return Err(Error::not_an_image(reference));
        }
        // A volume outlives a stop, so it harms only a VM that is to be committed.
        match config.volumes.iter().flatten().min() {
            Some(volume) if role == Role::Golden => Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "the image {reference} declares VOLUME {}, whose files Docker would leave out \
                     of a snapshot: use an image without one",
                    quote(volume)
                ),
            )),
            _ => Ok(Base { image: reference.to_owned(), pinned, ..Base::default() }),
        }
    }

    async fn local_image(&self, reference: &str) -> Result<ImageInspect> {
        if let Some(image) = self.engine.image(reference).await? {
            return Ok(image);
        }
        if self.pull_policy == PullPolicy::Never {
            let message = format!("Docker has no image {reference}, and pullPolicy is Never");
            return Err(Error::new(ErrorKind::ImageNotFound, message));
        }
        let pull = pull(self.engine.clone(), reference.to_owned());
        let pulled = match self.pulls.join(reference, pull).await? {
            Some(()) => self.engine.image(reference).await?,
            None => None,
        };
        pulled.ok_or_else(|| {
            Error::new(ErrorKind::ImagePreparing, format!("Docker is pulling {reference}"))
        })
    }
}

async fn pull(engine: Arc<Engine>, reference: String) -> Result<()> {
    let options =
        CreateImageOptions { from_image: Some(with_tag(&reference)), ..Default::default() };
    let pull = |docker: bollard::Docker| async move {
        docker.create_image(Some(options), None, None).try_for_each(|_| async { Ok(()) }).await
    };
    match engine.ask(Intent::Transfer, pull).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(refusal)) => {
            let message = format!("Docker cannot pull {reference}: {}", quote(&refusal.message));
            Err(Error::new(ErrorKind::ImageNotFound, message))
        }
        // Whatever became of the pull, no container was made.
        Err(error) => Err(Error { kind: ErrorKind::Transient, ..error }),
    }
}

/// Adds the digest by which the image was pulled or, if it never was, its id.
fn pin(reference: &str, image: &ImageInspect) -> Option<String> {
    if reference.contains('@') {
        return Some(reference.to_owned());
    }
    let pulled = image.repo_digests.iter().flatten().filter_map(|it| it.split_once('@'));
    // An image that several repositories hold can have another digest in each.
    let pulled = pulled.min_by_key(|(repository, _)| !reference.contains(repository));
    Some(format!("{reference}@{}", pulled.map(|(_, digest)| digest).or(image.id.as_deref())?))
}

/// Given neither a tag nor a digest, the engine would pull every tag.
fn with_tag(reference: &str) -> String {
    match reference.rsplit('/').next() {
        Some(name) if name.contains(':') => reference.to_owned(),
        _ => format!("{reference}:latest"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pull_names_one_image() {
        assert_eq!(with_tag("host:5000/dev"), "host:5000/dev:latest");
        for reference in ["dev:7", "host:5000/dev:7", "team/dev@sha256:0a1b"] {
            assert_eq!(with_tag(reference), reference);
        }
    }
}
