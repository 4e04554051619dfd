//! The lists of a spec, which may be too long to hold.

use super::table::Read;
use crate::spec::fault::Fault;
use crate::spec::render::{Render, Renderer};
use crate::spec::syntax::{Mark, Reader, Source, Value};
use crate::spec::{Format, pipeline};

/// A list is held in memory if its text is at most this long. Its elements can take thirty times
/// the room of their text.
const LONGEST_HELD: usize = 16 << 10;

#[derive(Clone, Debug)]
pub(crate) enum List<'a, T> {
    Held(Vec<T>),
    /// The elements are parsed one by one, each time that the list is visited.
    InText(Box<(Source<'a>, Mark)>),
}

/// Where an element is in its list, so that it can be visited again by itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub position: usize,
    /// `None` in a list that is held.
    mark: Option<Mark>,
}

impl Place {
    /// The place of an element that is in no text.
    pub fn at(position: usize) -> Self {
        Self { position, mark: None }
    }

    /// Makes `fault` one of this element of the list under `key`.
    #[cold]
    pub fn blame(self, key: &'static str, fault: Fault) -> Fault {
        fault.anchored_at(self.mark).in_list(key, self.position)
    }
}

impl<T> Default for List<'_, T> {
    fn default() -> Self {
        Self::Held(Vec::new())
    }
}

impl<T> From<Vec<T>> for List<'_, T> {
    fn from(elements: Vec<T>) -> Self {
        Self::Held(elements)
    }
}

impl<'a, T: Read<'a>> List<'a, T> {
    /// Appends to a list that is being made, as opposed to one that was read.
    pub fn push(&mut self, element: T) {
        match self {
            Self::Held(elements) => elements.push(element),
            Self::InText(_) => unreachable!("a list in a text is never changed"),
        }
    }

    /// Visits each element. `key` is the list's, and goes in the path of any fault.
    ///
    /// Returns whether the list turned out to be the last value of the whole spec.
    #[inline]
    pub fn visit(
        &self,
        key: &'static str,
        mut visit: impl FnMut(Place, &T) -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        match self {
            Self::Held(elements) => {
                for (position, element) in elements.iter().enumerate() {
                    let place = Place::at(position);
                    visit(place, element).map_err(|fault| place.blame(key, fault))?;
                }
                Ok(false)
            }
            Self::InText(start) => {
                parse_each(start.0.reader(start.1), key, |place, element| visit(place, &element))
            }
        }
    }

    /// Like `visit`, but if the spec may use threads, another one parses ahead.
    pub fn visit_ahead(
        &self,
        key: &'static str,
        mut visit: impl FnMut(Place, &T) -> Result<(), Fault>,
    ) -> Result<bool, Fault>
    where
        T: Send,
    {
        let Self::InText(start) = self else { return self.visit(key, visit) };
        let (source, start) = **start;
        // In a spec of many objects the list may be short all the same, but a thread costs little.
        let is_long = source.text.len() - start.offset >= pipeline::LEAST_BYTES;
        let may_spawn = source.reads_ahead && is_long;
        // TOML's syntax is half of all the work, so the other thread does nothing else.
        if may_spawn && source.format == Format::Toml {
            return source.with_events_ahead(start, |reader| {
                parse_each(reader, key, |place, element| visit(place, &element))
            });
        }
        let parse = |hand_over: &mut pipeline::Yield<(Place, T)>| {
            let mut previous = start.offset;
            parse_each(source.reader(start), key, |place, element| {
                let offset = place.mark.map_or(previous, |mark| mark.offset);
                Ok(hand_over((place, element), offset - std::mem::replace(&mut previous, offset))?)
            })
        };
        pipeline::run(may_spawn, parse, |(place, element)| {
            visit(*place, element).map_err(|fault| place.blame(key, fault))
        })
    }

    /// Visits one element again.
    pub fn revisit<R>(
        &self,
        key: &'static str,
        place: Place,
        visit: impl FnOnce(&T) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        match (self, place.mark) {
            (Self::InText(start), Some(mark)) => {
                let mut reader = start.0.reader(mark);
                T::read(reader.value()?, &mut reader).and_then(|element| visit(&element))
            }
            (Self::Held(elements), _) => visit(&elements[place.position]),
            (Self::InText(_), None) => unreachable!("the place is of another list"),
        }
        .map_err(|fault| place.blame(key, fault))
    }
}

/// Hands each element of the list that `reader` starts at to `take`. Returns whether the list ends
/// the spec.
fn parse_each<'a, T: Read<'a>>(
    mut reader: Reader<'a>,
    key: &'static str,
    mut take: impl FnMut(Place, T) -> Result<(), Fault>,
) -> Result<bool, Fault> {
    reader.value()?;
    let mut position = 0;
    while reader.has_element()? {
        let value = reader.value()?;
        let place = Place { position, mark: Some(reader.mark()) };
        let taken = T::read(value, &mut reader).and_then(|element| take(place, element));
        taken.map_err(|fault| place.blame(key, fault))?;
        position += 1;
    }
    Ok(reader.has_read_last_value())
}

/// Visits each element of an optional list, with its position. An absent list counts as empty.
#[inline]
pub(crate) fn each<'a, T: Read<'a>>(
    list: &Option<List<'a, T>>,
    key: &'static str,
    mut visit: impl FnMut(usize, &T) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let Some(list) = list else { return Ok(()) };
    list.visit(key, |place, element| visit(place.position, element)).map(drop)
}

impl<'a, T: Read<'a>> Read<'a> for List<'a, T> {
    #[inline]
    fn read(value: Value<'a>, reader: &mut Reader<'a>) -> Result<Self, Fault> {
        if !matches!(value, Value::List) {
            return Err(value.instead_of("a list"));
        }
        let (start, mut elements) = (reader.mark(), Vec::new());
        while reader.has_element()? {
            let value = reader.value()?;
            if reader.mark().offset - start.offset > LONGEST_HELD {
                reader.skip(&value)?;
                reader.skip(&Value::List)?;
                return Ok(Self::InText(Box::new((reader.source(), start))));
            }
            let position = elements.len();
            elements.push(T::read(value, reader).map_err(|fault| fault.at_index(position))?);
        }
        Ok(Self::Held(elements))
    }
}

impl<T: Render> Render for List<'_, T> {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        match self {
            Self::Held(elements) => out.list(elements),
            Self::InText(_) => unreachable!("only lifted specs are written"),
        }
    }
}
