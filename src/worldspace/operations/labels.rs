//! Showing labels, giving them, and finding what has one.
//!
//! Every way to give a label takes the right `label`, even together with a write. A label can get its subject erased or
//! held, and a write can label what others wrote: an append labels the whole stream, and a repeated save the old ROM.

use wip_interface::{Entry, OperationResult, WipType, interface};

use super::Target;
use crate::archive::Filter;
use crate::base::error::Result;
use crate::base::stream_id::AnyId;
use crate::run::Host;
use crate::worldspace::Right;
use crate::worldspace::browse::parse_labels;
use crate::worldspace::paging::Row;
use crate::worldspace::tree::entry_of;
use crate::worldspace::values::{Outcome, attempt};

/// Finding by label. A label is a `key=value`, such as `customer=4711`, on a ROM, a run or a stream.
#[interface]
pub trait Finding {
    /// Lists the ROMs, runs and streams that have a label, erased or not, in the order of their ids. While a page has
    /// `next`, pass that as `after` to get more.
    fn labelled(
        &self,
        /// `key=value`. It must match exactly, in case too.
        label: String,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<LabelledPage>>;
}

/// Something that can have labels.
#[interface]
pub trait Labels {
    /// Gives its labels, each `key=value`.
    fn labels(&self) -> OperationResult<Outcome<Vec<String>>>;
}

/// Adding labels.
#[interface]
pub trait Labelling {
    /// Adds a label, and gives false if it had that one already. A label cannot be taken off, and a later erasure by
    /// that label erases this too. It outlasts the erasure, so it should hold an opaque id and no personal data.
    fn label(
        &self,
        /// `key=value`, such as `customer=4711`.
        label: String,
    ) -> OperationResult<Outcome<bool>>;
}

#[derive(WipType)]
pub struct LabelledPage {
    items: Vec<Labelled>,
    next: Option<String>,
}

#[derive(WipType)]
pub struct Labelled {
    entry: Entry,
    id: String,
}

/// A filter that keeps what has all of `labels`.
pub(super) fn filter_of(labels: Option<Vec<String>>) -> Result<Filter> {
    Ok(parse_labels(labels)?.into_iter().fold(Filter::new(), Filter::label))
}

impl Target {
    /// The subject's host, which also gives `labels` to what it saves, appends to or starts.
    pub(super) fn labelling(&self, labels: Option<Vec<String>>) -> Result<Host> {
        let labels = parse_labels(labels)?;
        if !labels.is_empty() && !self.view.subject.may(Right::Label) {
            return Err(self.view.forbidden("give labels without the right `label`").with_help("leave out `labels`"));
        }
        Ok(self.view.host.labelling(labels))
    }
}

impl Finding for Target {
    fn labelled(
        &self,
        label: String,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<LabelledPage>> {
        attempt(|| {
            let (view, after) = (&self.view, self.view.position::<AnyId>(after)?);
            let filter = Filter::new().label(label.parse()?);
            let ids = filter.labelled_ids(view.archive(), "").map_err(|error| view.redacted(error))?;
            let is_new = |id: &AnyId| after.as_ref().is_none_or(|after| id.as_str() > after.as_str());
            let rows = ids.into_iter().flatten().filter(is_new).map(|id| {
                if !view.has(&id)? {
                    return Ok(Row::hidden(id));
                }
                Ok(Row::shown(&id, Some(Labelled { entry: entry_of(&id)?, id: id.to_string() })))
            });
            view.filtered_page(&filter, limit, rows).map(|(items, next)| LabelledPage { items, next })
        })
    }
}

impl Labels for Target {
    fn labels(&self) -> OperationResult<Outcome<Vec<String>>> {
        attempt(|| {
            let labels = self.view.archive().labels(self.any_id()?).map_err(|error| self.view.redacted(error))?;
            Ok(labels.iter().map(ToString::to_string).collect())
        })
    }
}

impl Labelling for Target {
    fn label(&self, label: String) -> OperationResult<Outcome<bool>> {
        attempt(|| {
            let is_new = self.view.archive().label(self.any_id()?, &label.parse()?);
            is_new.map_err(|error| self.view.redacted_if_damage(error))
        })
    }
}
