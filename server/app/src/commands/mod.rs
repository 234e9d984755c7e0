//! One module per subcommand.

pub mod check;
pub mod diff;
pub mod explain;
pub mod inspect;
pub mod rules;
pub mod run;
pub mod watch;
