//! The hidden ways in which rdmactl starts itself.

use super::Exit;
use crate::resources::devices::ReadHardware;
use crate::sys::{child, deletion, libraries, mlx5, verbs};
use crate::workflow;

/// None for an ordinary command line.
pub fn serve() -> Option<Exit> {
    let mut arguments = std::env::args_os().skip(1).map(|argument| argument.into_string().ok());
    let (first, second) = (arguments.next()??, arguments.next()??);
    match first.as_str() {
        child::ARGUMENT => {
            if std::env::var_os(child::LOG_VARIABLE).is_some() {
                super::verbose::start();
            }
            deletion::serve(&second);
            child::serve::<ReadHardware>(&second);
            verbs::serve(&second);
            libraries::serve(&second);
            mlx5::serve(&second);
            Some(Exit::Usage)
        }
        workflow::TIMER_ARGUMENT => {
            workflow::run_timer(second.parse().ok()?);
            Some(Exit::Success)
        }
        _ => None,
    }
}
