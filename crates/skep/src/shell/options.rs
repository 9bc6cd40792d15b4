//! How results are shown and scripts are run, under beeline's names.

use clap::ArgAction::{Append, Set};
use clap::{Arg, Args, ValueEnum};

use super::ShellError;

/// beeline's options that change no result here. Scripts may go on giving them.
const IGNORED: [&str; 11] = [
    "fastConnect",
    "headerInterval",
    "incremental",
    "incrementalBufferRows",
    "isolation",
    "maxColumnWidth",
    "maxWidth",
    "showDbInPrompt",
    "showElapsedTime",
    "showNestedErrs",
    "showWarnings",
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    Table,
    Vertical,
    Csv2,
    Tsv2,
    Dsv,
    Json,
    Jsonfile,
}

#[derive(Args)]
#[command(next_help_heading = "Output", arg = ignored())]
pub(super) struct Options {
    /// How rows are printed
    #[arg(long, alias = "outputFormat", value_name = "FORMAT", ignore_case = true, default_value = "table")]
    pub outputformat: Format,
    /// Print the names of the columns
    #[arg(long = "showHeader", alias = "showheader", default_value_t = true)]
    #[arg(action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub show_header: bool,
    /// Print NULL as nothing
    #[arg(long, alias = "nullEmptyString", default_value_t = false)]
    #[arg(action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub nullemptystring: bool,
    /// What separates values in the format dsv
    #[arg(long = "delimiterForDSV", value_name = "CHARACTER", default_value_t = '|')]
    pub delimiter: char,
    /// In csv2, tsv2 and dsv, put a value in quotes if it would otherwise be misread
    #[arg(long, default_value_t = true)]
    #[arg(action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub quoting: bool,
    /// Print no row counts, times or progress
    #[arg(long, default_value_t = false)]
    #[arg(action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub silent: bool,
    /// Print each statement before it runs
    #[arg(short, long, default_value_t = false)]
    #[arg(action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub verbose: bool,
    /// Go on after a statement fails. The exit status still tells of it
    #[arg(long, default_value_t = false)]
    #[arg(action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub force: bool,
}

fn ignored() -> Arg {
    let flag = Arg::new("ignored").long("color").aliases(IGNORED).hide(true);
    flag.action(Append).num_args(0..=1).require_equals(true)
}

impl Options {
    /// For `!set`.
    pub(super) fn set(&mut self, name: &str, value: &str) -> Result<(), ShellError> {
        let refused =
            |expected: &str| ShellError::Command(format!("{name} cannot be '{value}'. Use {expected}"));
        let boolean = || value.to_lowercase().parse::<bool>().map_err(|_| refused("true or false"));
        match name.to_lowercase().as_str() {
            "outputformat" => {
                self.outputformat = Format::from_str(value, true)
                    .map_err(|_| refused("table, vertical, csv2, tsv2, dsv, json or jsonfile"))?;
            }
            "delimiterfordsv" => self.delimiter = value.parse().map_err(|_| refused("one character"))?,
            "showheader" => self.show_header = boolean()?,
            "nullemptystring" => self.nullemptystring = boolean()?,
            "quoting" => self.quoting = boolean()?,
            "silent" => self.silent = boolean()?,
            "verbose" => self.verbose = boolean()?,
            "force" => self.force = boolean()?,
            "color" => {}
            _ if IGNORED.iter().any(|known| known.eq_ignore_ascii_case(name)) => {}
            _ => return Err(ShellError::Command(format!("There is no option {name}. !help lists them"))),
        }
        Ok(())
    }
}
