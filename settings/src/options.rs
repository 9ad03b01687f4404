use std::any::Any;

use serde::de::{Deserialize, Deserializer, Error};

use crate::{Given, Result, Value};

/// A struct of options. Derive it; the macro's page lists the attributes.
pub trait Options: Any {
    /// Each option, with those of the structs that are flattened into this one.
    fn declarations(&self) -> Vec<Declaration>;

    /// Sets an option in each struct that has it. Returns whether any has.
    fn set(&mut self, key: &str, given: Given) -> Result<bool>;

    /// The structs that are flattened into this one.
    fn groups(&self) -> Vec<&dyn Options>;
}

impl dyn Options {
    /// The struct of this type among these options. It is how a kind of stream finds its own.
    pub fn find<T: Options>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref().or_else(|| self.groups().into_iter().find_map(Self::find))
    }

    /// A copy of what [`find`](Self::find) gives, or else the defaults.
    pub fn get<T: Options + Clone + Default>(&self) -> T {
        self.find().cloned().unwrap_or_default()
    }
}

/// One option.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    /// Its name in Python and in TOML.
    pub key: &'static str,
    /// Another name that its flag has.
    pub alias: Option<&'static str>,
    /// The first paragraph of its field's documentation.
    pub help: &'static str,
    /// The title under which the command's help lists it.
    pub heading: Option<&'static str>,
    /// What stands for its value in the help.
    pub value: &'static str,
    /// How many values it takes.
    pub arity: Arity,
    /// Whether a value may start with a minus sign.
    pub is_signed: bool,
    /// Whether it is now a switch that is on, an `Option` with a value, or a list that is not empty.
    pub is_set: bool,
}

/// How many values an option takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    /// It is true or false.
    Switch,
    /// One value.
    One,
    /// One value, or a list. Its flag may be repeated.
    Many,
}

impl Declaration {
    /// Its flag, without the leading dashes.
    pub fn flag(&self) -> String {
        self.key.replace('_', "-")
    }
}

/// Reads options from a map in any self-describing format. The derived `Deserialize` calls it.
pub fn deserialize<'de, T, D>(deserializer: D) -> std::result::Result<T, D::Error>
where
    T: Options + Default,
    D: Deserializer<'de>,
{
    let Value::Map(entries) = Value::deserialize(deserializer)? else {
        return Err(D::Error::custom("options are a map"));
    };
    let mut options = T::default();
    for (key, value) in entries {
        match options.set(&key, value.given()) {
            Ok(true) => {}
            Ok(false) => return Err(D::Error::custom(format!("there is no option `{key}`"))),
            Err(fault) => return Err(D::Error::custom(format!("`{key}`: {fault}"))),
        }
    }
    Ok(options)
}
