//! The file of a spec that is exact or has overrides, which no calls to the builder would give.

use std::borrow::Cow;

use crate::format::target::Target;
use crate::write::{Cause, Error, Finisher, Object};

#[derive(Debug)]
pub(super) struct FinishedFile(pub Vec<u8>);

impl FinishedFile {
    /// Wraps it in an empty object, since that is what every spec builds.
    pub fn into_object(self, target: Target) -> Object {
        let mut object = Object::new(target);
        object.set_finisher(Some(Box::new(self)));
        object
    }
}

impl Finisher for FinishedFile {
    fn file(&self, object: &Object) -> Result<Cow<'_, [u8]>, Error> {
        match object.is_empty() {
            true => Ok(Cow::Borrowed(&self.0)),
            false => Err(Error::in_object(Cause::Finished)),
        }
    }
}
