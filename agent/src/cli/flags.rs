//! The flags of a struct of options.

use std::ffi::OsString;
use std::marker::PhantomData;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use ripplestream_errors::{Error, Result};
use ripplestream_settings::{Arity, Declaration, Options, Value};

/// What was given of a struct's options. They are read only later, since clap would quote a password in its message.
pub(super) struct Flags<T> {
    given: Vec<(Declaration, Value)>,
    options: PhantomData<T>,
}

impl<T: Options + Default> Flags<T> {
    pub fn options(&self) -> Result<T> {
        self.over(T::default())
    }

    /// These options, with those that were given in place of their own.
    pub fn over(&self, mut options: T) -> Result<T> {
        for (option, value) in &self.given {
            let named = |fault| Error::Usage(format!("--{}: {fault}", option.flag()));
            options.set(option.key, value.given()).map_err(named)?;
        }
        Ok(options)
    }
}

fn flag(option: Declaration) -> Arg {
    let help = option.help.replace('`', "");
    let help = help.strip_suffix('.').unwrap_or(&help);
    let flag = Arg::new(option.key).long(option.flag()).visible_aliases(option.alias).help(help.to_owned());
    let flag = flag.help_heading(option.heading.filter(|heading| *heading != "Options"));
    let action = match option.arity {
        // A switch that is on by default can only be turned off.
        Arity::Switch if option.is_set => {
            let help = format!("Do not {}{}", help[..1].to_lowercase(), &help[1..]);
            return flag.long(format!("no-{}", option.flag())).help(help).action(ArgAction::SetTrue);
        }
        Arity::Switch => return flag.action(ArgAction::SetTrue),
        Arity::One => ArgAction::Set,
        Arity::Many => ArgAction::Append,
    };
    flag.action(action)
        .value_name(option.value)
        .value_parser(value_parser!(OsString))
        .allow_hyphen_values(option.is_signed)
}

fn value(option: Declaration, matches: &ArgMatches) -> Option<Value> {
    match option.arity {
        Arity::Switch => matches.get_flag(option.key).then_some(Value::Switch(!option.is_set)),
        Arity::One => matches.get_one(option.key).cloned().map(Value::Text),
        Arity::Many => Some(Value::List(matches.get_many(option.key)?.cloned().map(Value::Text).collect())),
    }
}

impl<T: Options + Default> Args for Flags<T> {
    fn augment_args(command: Command) -> Command {
        command.args(T::default().declarations().into_iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Options + Default> FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let options = T::default().declarations().into_iter();
        Ok(Self {
            given: options.filter_map(|option| Some((option, value(option, matches)?))).collect(),
            options: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
