//! The one way from a vendor's refusal to an [`Error`]. Each vendor supplies its form and its meanings.

use std::borrow::Cow;

use crate::http::{Answer, Api};
use crate::{Error, ErrorKind, Result};

/// The body of an error that the vendor's API itself wrote, as opposed to a gateway before it.
pub(crate) trait Refusal: Sized {
    /// What a request was for, since the same refusal means different things on different routes.
    type Intent: Copy;

    fn parse(answer: &Answer) -> Option<Self>;

    /// What a user should read of it.
    fn words(&self, status: u16, intent: Self::Intent) -> Cow<'_, str>;

    /// Whether a 404 is about the thing asked for, and not about the route or the account.
    fn means_absent(&self) -> bool;

    /// `None` where the status says it all.
    fn kind(&self, status: u16, intent: Self::Intent) -> Option<ErrorKind>;

    /// A successful answer, or the error that any other means.
    fn accept(api: &Api, intent: Self::Intent, answer: Answer) -> Result<Answer> {
        if answer.status.is_success() { Ok(answer) } else { Err(Self::error(api, intent, &answer)) }
    }

    /// Like [`accept`](Self::accept), but `None` if the vendor says that there is no such thing.
    fn find(api: &Api, intent: Self::Intent, answer: Answer) -> Result<Option<Answer>> {
        if answer.status == 404 && Self::parse(&answer).is_some_and(|it| it.means_absent()) {
            return Ok(None);
        }
        Self::accept(api, intent, answer).map(Some)
    }

    fn error(api: &Api, intent: Self::Intent, answer: &Answer) -> Error {
        let (vendor, status) = (answer.vendor, answer.status.as_u16());
        let Some(refusal) = Self::parse(answer) else {
            let message = format!("the endpoint answered {status}, but not as {vendor}'s API does");
            return answer.error(message);
        };
        let words = api.quote(&refusal.words(status, intent));
        let message = format!("{vendor} answered {status}: {words}");
        match refusal.kind(status, intent) {
            Some(kind) => Error::new(kind, message),
            None => answer.error(message),
        }
    }
}
